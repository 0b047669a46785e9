package proc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cannotStage is the exit code of a host that the system does not let play its role.
const cannotStage = 77

func init() {
	systemModes["orphan"] = func(args []string) { must(helper(args).Start()) }
	systemModes["adopting-host"] = playAdoptingHost
	systemModes["negligent-init"] = func(args []string) {
		must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
		must(helper(args).Run())
	}
	systemModes["patient-host"] = func(args []string) {
		p, server := hostChild("launch-and-leave", "save", args[0])
		p.Stop(patient)
		if running(server) || sessionOf(server) != p.PID() {
			panic("the server is no zombie")
		}
		p.Close()
	}
}

// playAdoptingHost panics if it is left with a zombie, or robbed of a status.
func playAdoptingHost(args []string) {
	role, saved := args[0], args[1]
	switch role {
	case "subreaper":
		must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	case "subreaper without pidfd":
		must(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
		if losePidfd() != nil {
			os.Exit(cannotStage)
		}
	case "init":
		if unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") != nil || unix.Mount("proc", "/proc", "proc", 0, "") != nil {
			os.Exit(cannotStage)
		}
	}
	other := helper([]string{"exit", "7"})
	must(other.Start())
	must(peekChild(other.Process.Pid, 0))

	p, _ := hostChild("launch", "launch", "stubborn")
	kill(p.PID())
	<-p.Done()
	p.Close()

	p, _ = hostChild("launch-and-leave", "save", saved)
	p.Stop(patient)
	p.Close()
	_, err := os.Stat(saved)
	must(err)

	// An orphan that ends while its server lives on.
	p, orphan := hostChild("launch", "orphan", "deaf")
	for !isChild(orphan) {
		time.Sleep(time.Millisecond)
	}
	kill(orphan)
	for hasProcfs() && isChild(orphan) {
		time.Sleep(time.Millisecond)
	}
	p.Close()

	if err := other.Wait(); other.ProcessState.ExitCode() != 7 {
		panic(fmt.Sprint("another child's status was taken: ", err))
	}
	if err := anyChild(); !errors.Is(err, unix.ECHILD) {
		panic("a child or a zombie remains")
	}
}

// losePidfd makes pidfd_open fail in this process, as it does on an old kernel.
func losePidfd() error {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PIDFD_OPEN, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

func TestHostThatAdoptsOrphansIsLeftNoZombie(t *testing.T) {
	namespace := func() *syscall.SysProcAttr {
		return &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
	}
	for role, attr := range map[string]*syscall.SysProcAttr{
		"subreaper": nil, "subreaper without pidfd": nil, "init": namespace(), "init without procfs": namespace(),
	} {
		t.Run(role, func(t *testing.T) {
			host := helper([]string{"adopting-host", role, filepath.Join(t.TempDir(), "saved")})
			host.SysProcAttr = attr
			if err := host.Start(); err != nil && attr != nil {
				t.Skip("cannot make a PID namespace:", err)
			}
			defer func() { _ = host.Process.Kill() }()
			var err error
			promptly(t, func() { err = host.Wait() })
			if host.ProcessState.ExitCode() == cannotStage {
				t.Skip("mounting /proc or filtering system calls is not permitted")
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestZombiesThatNobodyReapsDoNotDelayStop(t *testing.T) {
	host := helper([]string{"negligent-init", "patient-host", filepath.Join(t.TempDir(), "saved")})
	promptly(t, func() {
		if err := host.Run(); err != nil {
			t.Error(err)
		}
	})
}
