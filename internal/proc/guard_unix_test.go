//go:build linux || darwin

package proc

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// watcherPID returns 0 while there is no watcher.
func watcherPID() int {
	hostGuard.mu.Lock()
	defer hostGuard.mu.Unlock()
	if hostGuard.watcher == nil {
		return 0
	}
	return hostGuard.watcher.cmd.Process.Pid
}

func TestOneWatcherLastsUntilTheLastClose(t *testing.T) {
	first := start(t, child("echo"))
	pid := watcherPID()
	second := start(t, child("echo"))
	first.Close()
	if watcherPID() != pid || !running(pid) {
		t.Fatal("the watcher is not shared")
	}
	second.Close()
	if err := unix.Kill(pid, 0); !errors.Is(err, unix.ESRCH) {
		t.Errorf("the watcher remains: %v", err)
	}
}

func TestReplacementWatcherKnowsEveryTree(t *testing.T) {
	first, _ := startReady(t, "stubborn")
	second, _ := startReady(t, "stubborn")
	old := watcherPID()
	kill(old)
	eventually(t, "a new watcher", func() bool { return watcherPID() != old })
	// To the watcher, this is the host's death: EOF, and nothing more.
	hostGuard.mu.Lock()
	closeFiles(hostGuard.watcher.input)
	hostGuard.watcher = nil
	hostGuard.mu.Unlock()
	wantExit(t, first, -1, "SIGKILL")
	wantExit(t, second, -1, "SIGKILL")
}

func TestWatcherSparesWhatIsNotItsOwn(t *testing.T) {
	watched, _ := startReady(t, "deaf")
	dropped, _ := startReady(t, "deaf")
	reused, _ := startReady(t, "deaf")
	w := startWatcher(context.Background(), hostGuard.shell)
	w.tell(0, ward{pid: dropped.PID()})
	w.tell(2, ward{pid: watched.PID()})
	w.tell(0, ward{})
	if birth := birthOf(reused.PID()); birth != 0 {
		w.tell(1, ward{pid: reused.PID(), birth: birth - 1})
	}
	closeFiles(w.input)
	promptly(t, w.wait)
	wantExit(t, watched, -1, "SIGTERM")
	if dropped.Dying() || reused.Dying() {
		t.Errorf("killed: the dropped tree %v, the new owner of an id %v", dropped.Dying(), reused.Dying())
	}
}

func TestServersRunWithoutAShell(t *testing.T) {
	shell := hostGuard.shell
	t.Cleanup(func() { hostGuard.shell = shell })
	hostGuard.shell = filepath.Join(t.TempDir(), "missing")
	p, server := startReady(t, "launch", "stubborn")
	if watcherPID() != 0 {
		t.Error("a watcher runs")
	}
	p.Close()
	wantGone(t, server)
}
