package filewatch

import (
	"errors"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// findWriter asks for a read lease, which the kernel refuses while the file is
// open for writing. Only a file's owner, or a process with CAP_LEASE, may ask.
func findWriter(path string) writerState {
	var info unix.Stat_t
	if unix.Stat(path, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return unknownWriter
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return unknownWriter
	}
	defer unix.Close(fd)
	if !isLocal(fd) {
		return unknownWriter
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return hasWriter
	}
	if err != nil {
		return unknownWriter
	}
	// A lease holds up writers. Closing would not end it if a child that is being
	// started has a copy of the descriptor.
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return noWriter
}

// isLocal reports whether this kernel sees all of the file's writers. A network
// file system hides some, and refuses leases for reasons of its own.
func isLocal(fd int) bool {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return false
	}
	switch uint32(fs.Type) { //nolint:gosec // the numbers have 32 bits, whatever the field has
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return true
	}
	return false
}
