//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkStart also reports CPU time, which a busy machine distorts less than the clock.
func BenchmarkStart(b *testing.B) {
	b.Setenv("XDG_CACHE_HOME", b.TempDir())
	program := Program{Path: must(exec.LookPath("true")), Lookup: os.LookupEnv}
	measure := func(name string, run func(*exec.Cmd)) {
		b.Run(name, func(b *testing.B) {
			before := cpuTime()
			for b.Loop() {
				run(exec.Command(program.Path))
			}
			b.ReportMetric(float64(cpuTime()-before)/float64(b.N), "cpu-ns/op")
		})
	}
	measure("free", func(cmd *exec.Cmd) { must(0, cmd.Run()) })
	measure("confined", func(cmd *exec.Cmd) {
		box := must(New(Rules{}, program))
		defer box.Close()
		must(0, box.Run(cmd.Start))
		must(0, cmd.Wait())
	})
}

func cpuTime() (sum time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		must(0, unix.Getrusage(who, &usage))
		sum += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return sum
}
