package proc

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

//nolint:unused // only Linux keeps any
type (
	meterState struct{}
	gaugeState struct{}
)

// rusageInfo is rusage_info_v1 of <sys/resource.h>. Its times are in ticks of the machine's timebase.
type rusageInfo struct {
	_                      [16]byte
	user, system           uint64
	_                      [5]uint64
	footprint              uint64
	_                      [2]uint64
	childUser, childSystem uint64
	_                      [4]uint64
}

var ticksPerSecond = sync.OnceValues(func() (uint64, error) { return unix.SysctlUint64("hw.tbfrequency") })

func (*Meter) measure(gauges []*Gauge, _ bool) {
	for _, g := range gauges {
		g.record(measureGroup(g.process.PID()))
	}
}

// measureGroup takes for memory the physical footprint, which Activity Monitor shows.
func measureGroup(leader int) (Usage, error) {
	frequency, err := ticksPerSecond()
	if err != nil {
		return Usage{}, fmt.Errorf("reading the timebase: %w", err)
	}
	members, known := listMembers(leader)
	if !known {
		return Usage{}, errors.New("the system does not list a process group")
	}
	var usage Usage
	for _, pid := range append(members, leader) {
		if !running(pid) {
			continue
		}
		info, err := rusageOf(pid)
		if errors.Is(err, unix.ESRCH) {
			continue
		} else if err != nil {
			return Usage{}, fmt.Errorf("proc_pid_rusage: %w", err)
		}
		ticks := info.user + info.system + info.childUser + info.childSystem
		usage.CPU += time.Duration(float64(ticks) / float64(frequency) * float64(time.Second))
		usage.Memory += int64(info.footprint)
		usage.Processes++
	}
	return usage, nil
}

// rusageOf makes the system call behind proc_pid_rusage(3), which Go cannot reach without cgo.
func rusageOf(pid int) (info rusageInfo, err error) {
	const callRusage, version = 9, 1 // PROC_INFO_CALL_PIDRUSAGE, RUSAGE_INFO_V1
	_, _, errno := syscall.Syscall6(syscall.SYS_PROC_INFO, callRusage, uintptr(pid), version, 0, uintptr(unsafe.Pointer(&info)), 0)
	if errno != 0 {
		return info, errno
	}
	return info, nil
}
