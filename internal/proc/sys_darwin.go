package proc

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// From <sys/filio.h> and <sys/proc.h>.
const (
	ioctlBuffered = 0x4004667f // FIONREAD
	stateZombie   = 5          // SZOMB
	flagExiting   = 0x2000     // P_WEXIT
)

// awaitChild waits for a child to exit and leaves it unreaped.
func awaitChild(pid int) {
	if awaitExitEvent(pid) != nil {
		for running(pid) {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// awaitExitEvent fails if pid has already exited.
func awaitExitEvent(pid int) error {
	queue, err := unix.Kqueue()
	if err != nil {
		return err
	}
	defer unix.Close(queue)
	events := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	if _, err := unix.Kevent(queue, events, nil, nil); err != nil {
		return err
	}
	for {
		if _, err := unix.Kevent(queue, nil, events, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// isChild reports whether pid is an unreaped child of the host.
func isChild(pid int) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return unix.Kill(pid, 0) == nil // a sandbox may refuse the sysctl
	}
	return int(info.Eproc.Ppid) == os.Getpid()
}

// running reports whether pid exists and has not begun to exit.
func running(pid int) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return sessionOf(pid) != 0
	}
	return info.Proc.P_stat != stateZombie && info.Proc.P_flag&flagExiting == 0
}

func pauseFor(ctx context.Context, _ int) { sleep(ctx, pollEvery) }

// listMembers keeps to the leader's group: macOS has no handle on a process,
// so one in another group could not be signalled safely.
func listMembers(leader int) (pids []int, known bool) {
	group, err := unix.SysctlKinfoProcSlice("kern.proc.pgrp", leader)
	for i := range group {
		if pid := int(group[i].Proc.P_pid); pid != leader {
			pids = append(pids, pid)
		}
	}
	return pids, err == nil
}

// Orphans always pass to launchd, so the host has none to look for.
func adoptsOrphans() bool                 { return false }
func eachProcess(func(pid, sid int)) bool { return false }

// Listing a group needs no descriptor, so none is kept spare.
var spareProcDir procDir

type procDir struct{}

func (procDir) open()  {}
func (procDir) close() {}

func birthOf(int) uint64 { return 0 }

// deathCheck is the leader's pid.
type deathCheck int

func openDeathCheck(pid int) deathCheck { return deathCheck(pid) }
func (c deathCheck) dying() bool        { return !running(int(c)) }
func (deathCheck) close()               {}

// readers watches nothing: macOS does not show which process holds a pipe without cgo.
type readers struct{}

func newReaders(int, mark, *os.File) *readers { return nil }
func (*readers) awaitDying(func() bool)       {}
func (*readers) leaderExited()                {}
func (*readers) close()                       {}
