//go:build linux && (amd64 || arm64)

package sandbox

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A filter is a piece of a seccomp program. Jumps stay within their piece, so pieces can be joined.
type filter = []unix.SockFilter

// Offsets in the kernel's struct seccomp_data.
const (
	numberAt = 0
	archAt   = 4
	argsAt   = 16
)

const (
	x32Bit       = 0x40000000 // marks amd64's second set of numbers
	sysOpenAMD64 = 2          // arm64 has only openat
	socketType   = 0xf        // the rest of that argument is flags
)

var (
	allow = verdict(unix.SECCOMP_RET_ALLOW)
	deny  = verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES))
	// absent makes programs fall back as they do on an old kernel.
	absent = verdict(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
)

// sharedWithTheAccount are calls that reach what the account's other processes hold, and that no path names.
var sharedWithTheAccount = []uint32{
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
	unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
	unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
	unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_SYSLOG,
}

func callFilter(abi int, network bool) filter {
	arch := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		arch = unix.AUDIT_ARCH_AARCH64
	}
	f := slices.Concat(
		// Under another architecture's numbers, the rules below would miss their calls.
		load(archAt), filter{jump(unix.BPF_JEQ, arch, 1, 0)}, absent,
		load(numberAt), filter{jump(unix.BPF_JGE, x32Bit, 0, 1)}, absent,
		// A ring makes sockets without a system call.
		when(unix.SYS_IO_URING_SETUP, absent), when(unix.SYS_IO_URING_ENTER, absent), when(unix.SYS_IO_URING_REGISTER, absent),
		when(unix.SYS_SOCKET, socketFilter(abi, network)),
		when(unix.SYS_SOCKETPAIR, socketPairFilter(abi)),
		when(unix.SYS_PRLIMIT64, loadArg(0), when(0, allow), deny), // only its own limits
	)
	for _, number := range sharedWithTheAccount {
		f = append(f, when(number, deny)...)
	}
	if abi < abiTruncate {
		f = append(f, truncateFilter()...)
	}
	return append(f, allow...)
}

func socketFilter(abi int, network bool) filter {
	f := loadArg(0)
	// Before this version, a Unix socket could reach the daemon, D-Bus or Docker.
	if abi >= abiSocketPaths {
		f = append(f, when(unix.AF_UNIX, allow)...)
	}
	if network {
		f = slices.Concat(f, when(unix.AF_INET, allow), when(unix.AF_INET6, allow),
			when(unix.AF_NETLINK, loadArg(2), when(unix.NETLINK_ROUTE, allow), deny)) // lists the machine's addresses
	}
	return append(f, deny...)
}

// socketPairFilter leaves Node the pairs that are its pipes. One of datagrams could send to any path.
func socketPairFilter(abi int) filter {
	onUnix := allow
	if abi < abiSocketPaths {
		onUnix = slices.Concat(loadArg(1), mask(socketType), when(unix.SOCK_STREAM, allow), when(unix.SOCK_SEQPACKET, allow), deny)
	}
	return slices.Concat(loadArg(0), when(unix.AF_UNIX, onUnix), deny)
}

// truncateFilter shuts the ways to empty a file without opening it for writing, which early Landlock does not see.
func truncateFilter() filter {
	byFlags := slices.Concat(mask(unix.O_ACCMODE|unix.O_TRUNC),
		when(unix.O_RDONLY|unix.O_TRUNC, deny), when(unix.O_ACCMODE|unix.O_TRUNC, deny), allow)
	f := slices.Concat(
		when(unix.SYS_TRUNCATE, deny),
		when(unix.SYS_OPENAT2, absent), // its flags are out of a filter's sight
		when(unix.SYS_OPENAT, loadArg(2), byFlags),
	)
	if runtime.GOARCH == "amd64" {
		f = append(f, when(sysOpenAMD64, loadArg(1), byFlags)...)
	}
	return f
}

// when runs then if the loaded value is equal, and else skips it. Each way through then must end in a verdict.
func when(value uint32, then ...filter) filter {
	body := slices.Concat(then...)
	return append(filter{jump(unix.BPF_JEQ, value, 0, uint8(len(body)))}, body...)
}

func jump(test uint16, value uint32, ifTrue, ifFalse uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: ifTrue, Jf: ifFalse}
}

func load(offset uint32) filter {
	return filter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// loadArg loads an argument's low half, which is all that the kernel reads of an int.
func loadArg(index uint32) filter { return load(argsAt + 8*index) }

func mask(bits uint32) filter {
	return filter{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

func verdict(action uint32) filter { return filter{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

// restrictCalls binds the calling thread to f.
func restrictCalls(f filter) error {
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
