//go:build linux || darwin

package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// systemModes are the modes that only one system can play.
var systemModes = map[string]func(args []string){}

func playOnThisSystem(mode string, args []string) {
	switch mode {
	case "regroup", "detach": // a launcher whose child leaves its group, or its session
		cmd := helper(args)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: mode == "regroup", Setsid: mode == "detach"}
		must(cmd.Start())
		time.Sleep(2 * patient)
	case "save-on-term":
		term := make(chan os.Signal, 1)
		signal.Notify(term, unix.SIGTERM)
		fmt.Println(os.Getpid())
		<-term
		must(os.WriteFile(args[0], nil, 0o600))
	case "chatter":
		fmt.Println(os.Getpid())
		for end := time.Now().Add(patient); time.Now().Before(end); time.Sleep(time.Millisecond) {
			fmt.Println("out")
			fmt.Fprintln(os.Stderr, "err")
		}
	default:
		systemModes[mode](args)
	}
}

func TestFrozenServerGetsSIGTERM(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "saved")
	p, pid := startReady(t, "save-on-term", saved)
	must(unix.Kill(pid, unix.SIGSTOP))
	p.Stop(time.Second)
	wantExit(t, p, 0, "")
	if _, err := os.Stat(saved); err != nil {
		t.Error(err)
	}
}

func TestHostsWholeGroupKilled(t *testing.T) {
	host := helper([]string{"host", "launch", "stubborn"})
	host.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	leader, server := startHost(t, host)
	must(unix.Kill(-host.Process.Pid, unix.SIGKILL))
	eventually(t, "the tree ends", func() bool { return !running(leader) && !running(server) })
}

func TestServerMaySaveAfterTheHostIsKilled(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "saved")
	host := helper([]string{"host", "launch", "save", saved})
	leader, _ := startHost(t, host)
	must(host.Process.Kill())
	eventually(t, "the tree ends", func() bool { return !running(leader) })
	if _, err := os.Stat(saved); err != nil {
		t.Error(err)
	}
}

func TestDetachedProcessDoesNotHoldUpThePipes(t *testing.T) {
	for _, mode := range []string{"deaf", "chatter"} {
		t.Run(mode, func(t *testing.T) {
			p, pid := startReady(t, "detach", mode)
			detached, err := os.FindProcess(pid)
			must(err)
			defer func() { _, _ = detached.Kill(), detached.Release() }()
			written := make(chan error, 1)
			go func() {
				_, err := p.Stdin.Write(make([]byte, 5<<20))
				written <- err
			}()
			kill(p.PID())
			promptly(t, func() {
				if _, err := io.Copy(io.Discard, p.Stdout); err != nil {
					t.Error("stdout:", err)
				}
				if <-written == nil {
					t.Error("a write that nobody read succeeded")
				}
				<-p.Done()
			})
		})
	}
}

func TestUnreadBytesAreOutOfADetachedReadersReach(t *testing.T) {
	p, pid := startReady(t, "detach", "deaf")
	defer kill(pid)
	_, err := io.WriteString(p.Stdin, "call")
	must(err)
	p.Stop(0)
	if n, left := p.Unread(), buffered(p.pipes.childIn); n != 4 || left != 0 {
		t.Errorf("Unread() = %d, with %d bytes still in the pipe", n, left)
	}
}

func TestFilesThatCannotRun(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		mode    os.FileMode
		want    string
	}{
		"no permission":  {"#!/bin/sh\n", 0o600, "permission denied"},
		"no interpreter": {"#!/no/such/interpreter\n", 0o700, "interpreter"},
		"no program":     {"text\n", 0o700, "#!"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(os.WriteFile(filepath.Join(dir, "server"), []byte(c.content), c.mode))
			_, err := Start(Spec{Command: "server", Env: map[string]string{"PATH": dir}})
			if !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want ErrNotFound with %q", err, c.want)
			}
			if hostGuard.users != 0 {
				t.Error("the failed start holds on to the watcher")
			}
		})
	}
}
