package supervisor_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// BenchmarkMeasuringIdleServers reports all that a host spends on 500 idle servers that
// it does not probe. One is called twice a second, so that no search for processes is skipped.
func BenchmarkMeasuringIdleServers(b *testing.B) {
	const servers, watched = 500, 15 * time.Second
	hostCPU := func() time.Duration {
		var usage unix.Rusage
		if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	entries := func(memory int64) (all []config.Server) {
		for i := range servers {
			server := testserver.Entry(fmt.Sprint("s", i), testserver.Script{})
			server.Limits.Memory, server.Timeouts.Probe = memory, time.Hour
			all = append(all, server)
		}
		return all
	}
	rt := spawnServers(b, entries(0)...)
	for name, memory := range map[string]int64{"no limits": 0, "each with a limit": 1 << 30} {
		b.Run(name, func(b *testing.B) {
			if _, err := rt.SetServers(b.Context(), entries(memory)...); err != nil {
				b.Fatal(err)
			}
			time.Sleep(5 * time.Second) // until the starts are over
			before := hostCPU()
			for b.Loop() {
				for end := time.Now().Add(watched); time.Now().Before(end); time.Sleep(500 * time.Millisecond) {
					mustEcho(b, rt, "s0")
				}
			}
			b.ReportMetric(100*float64(hostCPU()-before)/float64(b.Elapsed()), "%core")
			for _, status := range rt.Statuses() {
				if status.Usage == nil {
					b.Fatalf("%s is %s, and not measured", status.Server, status.State)
				}
			}
		})
	}
}
