//go:build linux

package main

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// contender is one way to do a workload's job.
type contender struct {
	name string
	peer bool
	// pid is the process whose CPU time counts; 0 is this one.
	pid  int
	call func()
	stop func()
}

// sample is the cost of one call, averaged over a turn.
type sample struct{ seconds, cpu, allocs, allocated float64 }

func seconds(s sample) float64 { return s.seconds }
func cpu(s sample) float64     { return s.cpu }
func allocs(s sample) float64  { return s.allocs }

func allocated(s sample) float64 { return s.allocated }

func cpuTime(pid int) time.Duration {
	var ts unix.Timespec
	check(unix.ClockGettime(int32(^pid<<3|2), &ts)) // the process's scheduler clock
	return time.Duration(ts.Nano())
}

func (c contender) take(callers int, length time.Duration) sample {
	runtime.GC() // nobody pays for another's garbage
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var calls atomic.Int64
	var over atomic.Bool
	var running sync.WaitGroup
	start, cpuStart := time.Now(), cpuTime(c.pid)
	time.AfterFunc(length, func() { over.Store(true) })
	for range callers {
		running.Go(func() {
			var n int64
			for ; n == 0 || !over.Load(); n++ {
				c.call()
			}
			calls.Add(n)
		})
	}
	running.Wait()
	elapsed, used, n := time.Since(start), cpuTime(c.pid)-cpuStart, float64(calls.Load())
	runtime.ReadMemStats(&after)
	return sample{elapsed.Seconds() / n, used.Seconds() / n, float64(after.Mallocs-before.Mallocs) / n, float64(after.TotalAlloc-before.TotalAlloc) / n}
}

// results holds each contender's turns.
type results struct {
	contenders []contender
	turns      map[string][]sample
}

// race gives the contenders their turns in rotation, after one to warm up, and stops them.
func race(callers int, length time.Duration, contenders ...contender) results {
	r := results{contenders, map[string][]sample{}}
	wanted := regexp.MustCompile(*who)
	for round := range *rounds + 1 {
		for i := range contenders {
			if c := contenders[(i+round)%len(contenders)]; wanted.MatchString(c.name) {
				if s := c.take(callers, length); round > 0 {
					r.turns[c.name] = append(r.turns[c.name], s)
				}
			}
		}
	}
	for _, c := range contenders {
		if c.stop != nil {
			c.stop()
		}
	}
	return r
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func (r results) median(name string, measure func(sample) float64) float64 {
	var values []float64
	for _, s := range r.turns[name] {
		values = append(values, measure(s))
	}
	return median(values)
}

// over returns the median, round by round, of a's cost over b's.
func (r results) over(a, b string, measure func(sample) float64) float64 {
	var ratios []float64
	for i := range min(len(r.turns[a]), len(r.turns[b])) {
		ratios = append(ratios, measure(r.turns[a][i])/measure(r.turns[b][i]))
	}
	return median(ratios)
}

// lead returns how many times better name is than the best peer at this measure.
func (r results) lead(name string, measure func(sample) float64) string {
	var leads []float64
	for _, c := range r.contenders {
		if c.peer {
			leads = append(leads, r.over(c.name, name, measure))
		}
	}
	return fmt.Sprintf("%.2fx", slices.Min(leads))
}

func (r results) time(name string) string { return duration(r.median(name, seconds)) }

func duration(s float64) string {
	switch {
	case s == 0:
		return "-"
	case s < 100e-6:
		return fmt.Sprintf("%.1f µs", s*1e6)
	case s < 1e-3:
		return fmt.Sprintf("%.0f µs", s*1e6)
	case s < 0.1:
		return fmt.Sprintf("%.2f ms", s*1e3)
	}
	return fmt.Sprintf("%.0f ms", s*1e3)
}

func size(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprint(bytes>>20, " MiB")
	case bytes >= 1<<10:
		return fmt.Sprint(bytes>>10, " KiB")
	}
	return fmt.Sprint(bytes, " B")
}
