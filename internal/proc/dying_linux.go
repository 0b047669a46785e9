package proc

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// deathCheck tells whether a process has been dealt a fatal signal or has
// exited. It holds a pidfd where process_mrelease(2) works, since that is many
// times quicker than reading /proc, and else a probe.
type deathCheck struct {
	pidfd *os.File
	probe probe
}

// hasMrelease needs Linux 5.15. It does not try the call under a seccomp
// filter, because systemd's filters kill a process for a call that they do not list.
var hasMrelease = sync.OnceValue(func() bool {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil || mode != 0 {
		return false
	}
	return mrelease(-1) == unix.EBADF
})

// mrelease frees the memory of a dying process early. It leaves a living one
// alone, with EINVAL, and gives ESRCH for one that has exited.
func mrelease(pidfd int) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_PROCESS_MRELEASE, uintptr(pidfd), 0, 0)
	return errno
}

func openDeathCheck(pid int) deathCheck {
	if hasMrelease() {
		if fd, err := unix.PidfdOpen(pid, 0); err == nil {
			return deathCheck{pidfd: os.NewFile(uintptr(fd), "pidfd")}
		}
	}
	return deathCheck{probe: openProbe(pid)}
}

func (c deathCheck) dying() (dying bool) {
	if c.pidfd == nil {
		return c.probe.dying()
	}
	control(c.pidfd, func(fd int) {
		errno := mrelease(fd)
		// EAGAIN says that only a part of the memory could be freed.
		dying = errno == 0 || errno == unix.EAGAIN || errno == unix.ESRCH
	})
	return dying
}

func (c deathCheck) close() { closeFiles(c.pidfd, c.probe.file) }
