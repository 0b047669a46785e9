//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// Run calls fork on a thread that is inside the sandbox, and returns once that thread is gone.
func (b *Box) Run(fork func() error) error {
	// The thread is in the child's sandbox and has the host's memory, so Landlock would let the child read that.
	if err := hostMemory.hide(); err != nil {
		return refuse("hiding the host's memory: %w", err)
	}
	defer hostMemory.reveal()

	var err error
	onDisposableThread(func() {
		if err = b.confineThread(); err == nil {
			err = fork()
		}
	})
	return err
}

// onDisposableThread runs f on a thread that runs nothing afterwards, and waits for the thread's end.
func onDisposableThread(f func()) {
	used := make(chan int)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread cannot end. While it is held here, the next try gets another.
			onDisposableThread(f)
			runtime.UnlockOSThread()
			close(used)
			return
		}
		f()
		used <- unix.Gettid() // the runtime ends a thread whose goroutine returns while locked
	}()
	thread, ran := <-used
	for ran && unix.Tgkill(unix.Getpid(), thread, 0) == nil {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
	}
}

func (b *Box) confineThread() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return refuse("giving up new privileges: %w", err)
	}
	if err := restrictFiles(b.abi, b.grants); err != nil {
		return refuse("Landlock: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return refuse("giving up capabilities: %w", err)
	}
	if err := restrictCalls(callFilter(b.abi, b.network)); err != nil {
		return refuse("it needs seccomp filters: %w", err)
	}
	return nil
}

// dropCapabilities leaves the program none, even as root. Where it can, it lets
// the thread keep its own until the exec, for a change of user that the host asks for.
func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0 // which also empties the ambient set
	if !emptyBoundingSet() {
		sets = [2]unix.CapUserData{} // with no new privileges, an exec gains none that the thread lacks
	}
	return unix.Capset(&header, &sets[0])
}

func emptyBoundingSet() bool {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return capability > 0 && errors.Is(err, unix.EINVAL) // past the kernel's last
		}
	}
}

// hostMemory is shared because the flag that it sets is the whole process's.
var hostMemory memoryGuard

// memoryGuard keeps other processes from reading the host's memory, environment and open files while any start is under way.
type memoryGuard struct {
	mu          sync.Mutex
	starts      int
	wasDumpable bool
}

func (g *memoryGuard) hide() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.starts == 0 {
		dumpable, err := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0)
		if err != nil {
			return err
		}
		g.wasDumpable = dumpable == 1
		if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
			return err
		}
	}
	g.starts++
	return nil
}

func (g *memoryGuard) reveal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.starts--
	if g.starts == 0 && g.wasDumpable {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
	}
}
