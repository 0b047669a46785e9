package proc

import (
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkIdleServers reports what 500 cost to start, to keep and to stop.
func BenchmarkIdleServers(b *testing.B) {
	const servers = 500
	usage := func() (memory float64, cpu time.Duration) {
		var m runtime.MemStats
		var r unix.Rusage
		runtime.ReadMemStats(&m)
		must(unix.Getrusage(unix.RUSAGE_SELF, &r))
		return float64(m.HeapInuse + m.StackInuse), time.Duration(r.Utime.Nano() + r.Stime.Nano())
	}
	for b.Loop() {
		runtime.GC()
		empty, _ := usage()
		began := time.Now()
		var all []*Process
		for range servers {
			all = append(all, start(b, Spec{Command: "cat"}))
		}
		b.ReportMetric(time.Since(began).Seconds()*1e3, "ms-to-start")
		runtime.GC()
		full, before := usage()
		time.Sleep(time.Second)
		_, after := usage()
		b.ReportMetric((full-empty)/servers/1024, "KiB/server")
		b.ReportMetric((after-before).Seconds()*1e3, "cpu-ms/idle-s")
		began = time.Now()
		var stops sync.WaitGroup
		for _, p := range all {
			stops.Go(func() {
				p.Stop(patient)
				p.Close()
			})
		}
		stops.Wait()
		b.ReportMetric(time.Since(began).Seconds()*1e3, "ms-to-stop")
	}
}

func BenchmarkDying(b *testing.B) {
	for name, modes := range map[string][]string{"alone": {"deaf"}, "two launchers": {"launch", "launch", "deaf"}} {
		b.Run(name, func(b *testing.B) {
			p, _ := startReady(b, modes...)
			for b.Loop() {
				p.Dying()
			}
		})
	}
}

// BenchmarkKillToDone has a bare kill and wait beside it: the kernel's share.
func BenchmarkKillToDone(b *testing.B) {
	const settle = 2 * time.Millisecond
	start(b, Spec{Command: "cat"})
	measure := func(b *testing.B, begin func() (pid int, wait, clean func())) {
		var times []time.Duration
		for b.Loop() {
			pid, wait, clean := begin()
			time.Sleep(settle)
			began := time.Now()
			must(unix.Kill(pid, unix.SIGKILL))
			wait()
			times = append(times, time.Since(began))
			clean()
		}
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2]), "median-ns")
	}
	b.Run("bare", func(b *testing.B) {
		measure(b, func() (int, func(), func()) {
			cmd := exec.Command("sleep", "60")
			must(cmd.Start())
			return cmd.Process.Pid, func() { _ = cmd.Wait() }, func() {}
		})
	})
	for name, script := range map[string]string{"alone": "exec sleep 60", "launcher": "sleep 60; exit"} {
		b.Run(name, func(b *testing.B) {
			measure(b, func() (int, func(), func()) {
				p := start(b, Spec{Command: "sh", Args: []string{"-c", script}})
				return p.PID(), func() { <-p.Done() }, p.Close
			})
		})
	}
}
