//go:build unix

package supervisor_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// isRunning counts a zombie as gone: an orphan's is for init to reap.
func isRunning(pid int) bool {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	return syscall.Kill(pid, 0) == nil
}

// survivors returns those of a script's processes that still run.
func survivors(s testserver.Script) (pids []int) {
	for _, line := range slices.Concat(s.Noted("start "), s.Noted("helper ")) {
		if pid, _ := strconv.Atoi(line); isRunning(pid) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// underLauncher runs the entry below a shell that stays, as npx does.
func underLauncher(entry config.Server) config.Server {
	entry.Command, entry.Args = "sh", []string{"-c", `"$0"; exit`, entry.Command}
	return entry
}

func TestStubbornTreeIsGoneAfterRestartRemovalAndClose(t *testing.T) {
	s := script(t, testserver.Stubborn, testserver.Helper)
	entry := underLauncher(testserver.Entry("s", s))
	entry.Timeouts.Stop = 50 * time.Millisecond
	rt := spawnServers(t, entry)

	first := survivors(s)
	if _, err := rt.Restart(t.Context(), "s"); err != nil {
		t.Fatal(err)
	}
	if len(first) != 2 || slices.ContainsFunc(first, isRunning) {
		t.Errorf("of the first processes %v, some outlived the restart: %v", first, survivors(s))
	}
	if _, err := rt.Remove(t.Context(), "s"); err != nil || survivors(s) != nil {
		t.Errorf("Remove = %v, and left %v", err, survivors(s))
	}
	if _, err := rt.Add(t.Context(), entry); err != nil {
		t.Fatal(err)
	}
	rt.Close()
	if left := survivors(s); left != nil {
		t.Errorf("Close left %v", left)
	}
}

func TestServersAreStoppedAtOnce(t *testing.T) {
	// Each notes that its stdin closed and then stays for the whole grace. If they
	// were stopped in turn, only one note would come before any of them is gone.
	s := script(t, testserver.Stubborn, testserver.SavesState)
	var servers []config.Server
	for i := range 10 {
		servers = append(servers, underLauncher(testserver.Entry(fmt.Sprint("s", i), s)))
	}
	rt := spawnServers(t, servers...)
	go rt.Close()
	eventually(t, "all have seen EOF", func() bool { return len(s.Noted("saved")) == 10 })
	if n := len(survivors(s)); n != 10 {
		t.Errorf("%d servers were still running when the last saw EOF, want 10", n)
	}
	if rt.Close(); survivors(s) != nil {
		t.Errorf("Close left %v", survivors(s))
	}
}

func init() {
	roles["host"] = func() {
		s := testserver.Script{Modes: []testserver.Mode{testserver.Stubborn, testserver.Helper}, Journal: os.Args[1]}
		if _, err := supervisor.MCP().WithServers(underLauncher(testserver.Entry("s", s))).RequireAll().Spawn(context.Background()); err != nil {
			panic(err)
		}
		time.Sleep(patience)
	}
}

func TestNoProcessOutlivesAKilledHost(t *testing.T) {
	s := script(t)
	host := exec.Command(os.Args[0], s.Journal)
	host.Env = append(os.Environ(), roleVariable+"=host")
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the server is up", func() bool { return len(s.Noted("tools/list")) > 0 })
	if n := len(survivors(s)); n != 2 {
		t.Errorf("%d processes before the kill, want 2", n)
	}
	if err := host.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = host.Wait()
	eventually(t, "the tree is gone", func() bool { return survivors(s) == nil })
}

func TestDeathIsSeenThoughAHelperHoldsThePipes(t *testing.T) {
	s := script(t, testserver.Helper)
	rt := spawnServers(t, testserver.Entry("s", s))
	defer killServer(t, rt, "s") // spares the wait for the next helper
	helper, _ := strconv.Atoi(s.Noted("helper ")[0])
	_, err := rt.Call(t.Context(), "s__crash", nil)
	wantFailure(t, err, commands.ErrOutcomeUnknown)
	if isRunning(helper) {
		t.Error("the helper outlived its server")
	}
	mustEcho(t, rt, "s")
}

func TestServerMaySaveItsStateAfterEOF(t *testing.T) {
	s := script(t, testserver.SavesState)
	spawnServers(t, underLauncher(testserver.Entry("s", s))).Close()
	if len(s.Noted("saved")) != 1 {
		t.Error("the server was killed before it had saved")
	}
}

func TestCommandIsSoughtOnTheServersOwnPath(t *testing.T) {
	dir := t.TempDir()
	found := testserver.Entry("found", script(t))
	if err := os.Symlink(found.Command, filepath.Join(dir, "my-server")); err != nil {
		t.Fatal(err)
	}
	found.Command, found.Env["PATH"] = "my-server", dir
	rt := spawnServers(t, found, config.Server{Name: "missing", Command: "no-such-server", Env: map[string]string{"PATH": dir}})

	mustEcho(t, rt, "found")
	status := statusOf(t, rt, "missing")
	if cause := fmt.Sprint(status.Cause); status.State != commands.Failed || !strings.Contains(cause, "no-such-server") || !strings.Contains(cause, dir) {
		t.Errorf("status = %s: %s", status.State, cause)
	}
	if !status.NextAttempt.IsZero() {
		t.Error("a missing command is retried")
	}
}

func TestCallStraightAfterAKillSucceeds(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	entry.Restart.MaxDelay, entry.Restart.MinDelay = time.Millisecond, time.Millisecond
	entry.Stateless = true
	rt := spawnServers(t, entry)
	for range 20 {
		pid := statusOf(t, rt, "s").PID
		time.Sleep(time.Millisecond) // between calls, and not within microseconds of a reply
		if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if got := mustCall(t, rt, "s__pid", nil); got == strconv.Itoa(pid) {
			t.Fatal("a killed process answered")
		}
	}
}

func TestFrozenServerIsReplaced(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		entry.Timeouts.Probe = 600 * time.Millisecond
		rt := spawnServers(t, entry)
		pid := statusOf(t, rt, "s").PID
		if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		status := waitStatus(t, rt, "s", func(s commands.Status) bool { return s.State != commands.Connected })
		if !strings.Contains(fmt.Sprint(status.Cause), "hangs") {
			t.Errorf("cause = %v", status.Cause)
		}
		mustCall(t, rt, "s__write", args(`{"key":"k"}`))
		if isRunning(pid) || len(s.Noted("write k")) != 1 {
			t.Errorf("frozen process running: %v; writes: %d", isRunning(pid), len(s.Noted("write k")))
		}
	})
}

func TestFrozenServerIsReplacedAfterACallTimesOut(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	entry.Timeouts.Probe, entry.Timeouts.Call = 6*time.Second, 200*time.Millisecond
	rt := spawnServers(t, entry)
	pid := statusOf(t, rt, "s").PID
	freeze(t, pid)
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrTimeout, context.DeadlineExceeded)
	waitStatus(t, rt, "s", func(s commands.Status) bool { return s.State == commands.Connected && s.PID != pid })
}

func TestGuaranteeNothingLeft(t *testing.T) {
	descriptors := func() int {
		open, _ := os.ReadDir("/dev/fd")
		return len(open)
	}
	spawnServers(t, testserver.Entry("warm", script(t))).Close() // the poller keeps its own descriptors
	before := descriptors()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	s := script(t, testserver.Stubborn, testserver.Helper)
	stubborn, starting := underLauncher(testserver.Entry("stubborn", s)), testserver.Entry("starting", script(t, testserver.HangsAtStart))
	stubborn.Timeouts.Stop = 50 * time.Millisecond
	web := serveHTTP(t, &testserver.HTTP{Script: legacyScript(t)})
	rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("memory", testserver.Factory).WithStartWait(0).
		WithServers(stubborn, starting, testserver.Entry("dead", script(t)), config.Server{Name: "web", URL: web.URL}))
	if err := rt.Wait(t.Context(), "stubborn", "dead", "web", "memory"); err != nil {
		t.Fatal(err)
	}
	rt.WatchStatus(context.Background())
	questions := rt.Elicitations()
	startCall(context.Background(), rt, "memory__sleep", args(`{"ms":600000}`))
	startCall(context.Background(), rt, "starting__echo", nil)
	startCall(context.Background(), rt, "web__ask", nil)
	open := receive(t, questions)
	leader := statusOf(t, rt, "stubborn").PID
	killServer(t, rt, "dead")

	rt.Close()
	receive(t, open.Done())
	web.Close()
	if left := survivors(s); left != nil {
		t.Errorf("Close left %v", left)
	}
	if syscall.Kill(leader, 0) == nil {
		t.Error("the child was not reaped")
	}
	eventually(t, "the descriptors are closed", func() bool { return descriptors() <= before })
}
