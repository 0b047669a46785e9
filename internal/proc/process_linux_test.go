package proc

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	systemModes["tty"] = func([]string) {
		if _, err := os.Open("/dev/tty"); err == nil {
			os.Exit(1)
		}
		play("deaf", nil)
	}
	// It fails unless it has a terminal, and its server outlives a Ctrl-C there.
	systemModes["interrupted-host"] = func([]string) {
		_, err := os.Open("/dev/tty")
		must(err)
		interrupt := make(chan os.Signal, 1)
		signal.Notify(interrupt, os.Interrupt)
		p, pid := hostChild("tty")
		fmt.Println(p.PID(), pid)
		<-interrupt
		p.Stop(500 * time.Millisecond)
		if _, signal := p.Exit(); signal != "SIGTERM" && signal != "SIGKILL" {
			os.Exit(1)
		}
	}
}

func TestOtherGroupsOfTheSessionBelongToTheTree(t *testing.T) {
	t.Run("leader dies", func(t *testing.T) {
		p, server := startReady(t, "regroup", "stubborn")
		kill(p.PID())
		wantExit(t, p, -1, "SIGKILL")
		wantGone(t, server)
	})
	t.Run("stop", func(t *testing.T) {
		saved := filepath.Join(t.TempDir(), "saved")
		p, _ := startReady(t, "regroup", "save-on-term", saved)
		p.Stop(time.Second)
		if _, err := os.Stat(saved); err != nil {
			t.Error(err)
		}
	})
	t.Run("host dies", func(t *testing.T) {
		host := helper([]string{"host", "regroup", "stubborn"})
		_, server := startHost(t, host)
		must(host.Process.Kill())
		eventually(t, "the server ends", func() bool { return !running(server) })
	})
}

func TestHostsTerminalIsOutOfReach(t *testing.T) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip("no pseudo-terminal:", err)
	}
	defer keyboard.Close()
	must(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer terminal.Close()

	host := helper([]string{"interrupted-host"})
	host.Stderr = terminal
	host.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2}
	startHost(t, host)
	_, err = keyboard.WriteString("\x03")
	must(err)
	promptly(t, func() { err = host.Wait() })
	if err != nil {
		t.Error("the server felt Ctrl-C:", err)
	}
}

func TestDyingRightAfterSIGKILL(t *testing.T) {
	for range 100 {
		p := start(t, Spec{Command: "cat"})
		if p.Dying() {
			t.Fatal("Dying while healthy")
		}
		must(unix.Kill(p.PID(), unix.SIGKILL))
		if !p.Dying() {
			t.Fatal("not Dying after SIGKILL")
		}
		p.Close()
	}
}

func TestBothDeathChecksFollowAKillToItsEnd(t *testing.T) {
	for range 20 {
		p, pid := startReady(t, "deaf")
		checks := []deathCheck{openDeathCheck(pid), {probe: openProbe(pid)}}
		want := func(dying bool, when string) {
			for i, check := range checks {
				if check.dying() != dying {
					t.Errorf("check %d gives %v %s", i, !dying, when)
				}
			}
		}
		want(false, "while the process lives")
		must(unix.Kill(pid, unix.SIGKILL))
		want(true, "after SIGKILL")
		p.Close()
		want(true, "once the process is reaped")
		for _, check := range checks {
			check.close()
		}
	}
}

func TestFrozenIsNotDying(t *testing.T) {
	p, pid := startReady(t, "deaf")
	must(unix.Kill(pid, unix.SIGSTOP))
	probe := openProbe(pid)
	defer probe.close()
	eventually(t, "it stops", func() bool {
		s, _ := probe.read()
		return s.state == 'T'
	})
	if p.Dying() {
		t.Error("Dying while only stopped")
	}
}

func TestLeaderReapedByOtherCode(t *testing.T) {
	// The leader exits unseen, as it can when the host waits for any child.
	pipes, err := openPipes()
	must(err)
	defer pipes.close()
	tree, err := startTree(command{path: self, args: child("launch", "stubborn").Args}, pipes, nil)
	must(err)
	defer tree.close()
	var server int
	_, err = fmt.Fscanln(pipes.stdout, &server)
	must(err)
	kill(tree.pid)
	<-tree.exited
	tree.reap()
	if code, signal := tree.destroy(t.Context()); code != -1 || signal != "" {
		t.Errorf("invented the status %d, %q", code, signal)
	}
	wantGone(t, server)
}

func descriptors() int {
	open, err := os.ReadDir("/proc/self/fd")
	must(err)
	return len(open)
}

func TestIdleChildrenHoldNoThreadsAndLeaveNothing(t *testing.T) {
	const children = 100
	start(t, child("echo")).Close() // the runtime opens its poller once
	fds, threads := descriptors(), pprof.Lookup("threadcreate").Count()
	var all []*Process
	for range children {
		all = append(all, start(t, Spec{Command: "cat"}))
	}
	if fd, err := unix.PidfdOpen(os.Getpid(), 0); err == nil {
		must(unix.Close(fd))
		if more := pprof.Lookup("threadcreate").Count() - threads; more > children/2+runtime.GOMAXPROCS(0) {
			t.Errorf("%d more threads for %d children", more, children)
		}
	}
	for _, p := range all {
		p.Close()
	}
	if _, err := Start(Spec{Command: "/"}); err == nil {
		t.Error("started a directory")
	}
	if now := descriptors(); now > fds {
		t.Errorf("%d descriptors, up from %d", now, fds)
	}
	if err := anyChild(); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a child remains: %v", err)
	}
}

// anyChild gives ECHILD if this process has no child, living or zombie.
func anyChild() error {
	return unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
}
