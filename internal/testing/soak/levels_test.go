//go:build soak && linux

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// levels is what the process holds at one moment.
type levels struct{ goroutines, descriptors, processes, heap int }

func (l levels) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d processes, %d KiB of heap", l.goroutines, l.descriptors, l.processes, l.heap>>10)
}

// measure returns the least of several readings, since probes come and go.
func measure(t *testing.T) levels {
	least := read(t)
	for range 4 {
		time.Sleep(20 * time.Millisecond)
		l := read(t)
		least = levels{min(least.goroutines, l.goroutines), min(least.descriptors, l.descriptors), min(least.processes, l.processes), min(least.heap, l.heap)}
	}
	return least
}

func read(t *testing.T) levels {
	// Descriptors come first: a collection would close those that were merely dropped.
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return levels{runtime.NumGoroutine(), len(descriptors), countProcesses(t), int(memory.HeapAlloc)}
}

// settle waits for the levels to come back to start, with some slack for the heap only.
func settle(t *testing.T, when string, start levels, slack int) levels {
	for end := time.Now().Add(10 * time.Second); ; {
		l := measure(t)
		if l.goroutines <= start.goroutines && l.descriptors <= start.descriptors && l.processes <= start.processes && l.heap <= start.heap+slack {
			return l
		}
		if time.Now().After(end) {
			t.Errorf("%s: %v; at the start: %v", when, l, start)
			_ = pprof.Lookup("goroutine").WriteTo(t.Output(), 1)
			return l
		}
	}
}

// countProcesses counts our children, zombies included, and whatever else runs
// this binary, as a server's orphaned helper would.
func countProcesses(t *testing.T) (count int) {
	self, err := os.Readlink("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		exe, _ := os.Readlink(dir + "/exe")
		if _, child := stateOfChild(pid); child || (exe == self && pid != os.Getpid()) {
			count++
		}
	}
	return count
}

func stateOfChild(pid int) (state string, isChild bool) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) < 2 {
		return "", false
	}
	return fields[0], fields[1] == strconv.Itoa(os.Getpid())
}

// signalChild signals pid if it is a child of ours that is neither dead nor
// frozen: those are for the runtime to replace. The handle is taken before the
// check, so a pid that is used again in between is not hit.
func signalChild(pid int, signal syscall.Signal) bool {
	if pid <= 0 {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only frees a handle
	state, child := stateOfChild(pid)
	return child && state != "Z" && state != "T" && process.Signal(signal) == nil
}
