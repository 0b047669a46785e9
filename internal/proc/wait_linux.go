package proc

import (
	"context"
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const ioctlBuffered = unix.TIOCINQ

// awaitChild waits for a child to exit and leaves it unreaped. It holds a
// thread only where there is no pidfd: before Linux 5.3, or in a sandbox.
func awaitChild(pid int) {
	if !awaitPidfd(context.Background(), pid) {
		_ = peekChild(pid, 0)
	}
}

// isChild reports whether pid is an unreaped child of the host.
func isChild(pid int) bool { return peekChild(pid, unix.WNOHANG) == nil }

func peekChild(pid, options int) error {
	for {
		err := unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT|options, nil)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// pauseFor waits a short while, or less if pid exits. The while is short
// because a process that leaves the session causes no event.
func pauseFor(ctx context.Context, pid int) {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if !awaitPidfd(ctx, pid) && running(pid) {
		sleep(ctx, pollEvery)
	}
}

// awaitPidfd waits in the runtime's poller, and reports whether it saw pid exit.
func awaitPidfd(ctx context.Context, pid int) bool {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return false
	}
	_ = unix.SetNonblock(fd, true) // on failure, Read reports it as not pollable
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Unix(1, 0)) })()
	raw, err := file.SyscallConn()
	return err == nil && raw.Read(readable) == nil
}

func readable(fd uintptr) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// adoptsOrphans reports whether orphans become the host's children.
func adoptsOrphans() bool {
	var subreaper int32
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0)
	return subreaper != 0 || os.Getpid() == 1
}
