package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// patience bounds each wait of a test. It is long because only a failure waits it out.
const patience = time.Minute

// spawn starts a runtime that is closed when the test ends.
func spawn(t testing.TB, b *supervisor.Builder) *supervisor.Runtime {
	t.Helper()
	rt, err := b.Spawn(t.Context())
	if err != nil {
		t.Fatalf("Spawn: %v", err)
	}
	t.Cleanup(func() { rt.Close() })
	return rt
}

func spawnServers(t testing.TB, servers ...config.Server) *supervisor.Runtime {
	t.Helper()
	return spawn(t, supervisor.MCP().WithServers(servers...))
}

// script returns a script with a journal.
func script(t testing.TB, modes ...testserver.Mode) testserver.Script {
	return testserver.Script{Modes: modes, Journal: filepath.Join(t.TempDir(), "journal")}
}

func legacyScript(t testing.TB, modes ...testserver.Mode) testserver.Script {
	s := script(t, modes...)
	s.Legacy = true
	return s
}

// inBothEras runs a test for a legacy and a modern server.
func inBothEras(t *testing.T, modes []testserver.Mode, test func(*testing.T, testserver.Script)) {
	t.Run("legacy", func(t *testing.T) { test(t, legacyScript(t, modes...)) })
	t.Run("modern", func(t *testing.T) { test(t, script(t, modes...)) })
}

// args formats a call's arguments.
func args(format string, values ...any) json.RawMessage { return fmt.Appendf(nil, format, values...) }

// mustCall returns the text of a call that has to succeed.
func mustCall(t testing.TB, rt *supervisor.Runtime, tool string, arguments json.RawMessage, opts ...commands.CallOption) string {
	t.Helper()
	res, err := rt.Call(t.Context(), tool, arguments, opts...)
	if err != nil {
		t.Fatalf("Call: %v", err)
	}
	return res.Text()
}

// mustEcho checks that a server takes calls.
func mustEcho(t testing.TB, rt *supervisor.Runtime, server string) {
	t.Helper()
	if got := mustCall(t, rt, server+"__echo", args(`{"text":"hi"}`)); got != "hi" {
		t.Fatalf("echo = %q", got)
	}
}

// takeLoss makes a harmless write, which is refused if the server has kept state and has restarted.
func takeLoss(t testing.TB, rt *supervisor.Runtime, tool string) {
	t.Helper()
	if _, err := rt.Call(t.Context(), tool, nil); err != nil {
		wantFailure(t, err, commands.ErrNotSent, commands.ErrStateLost)
	}
}

// startCall sends a call and returns without its reply.
func startCall(ctx context.Context, rt *supervisor.Runtime, tool string, arguments json.RawMessage, opts ...commands.CallOption) *commands.CallTool {
	call := commands.NewCallTool(ctx, tool, arguments, opts...)
	rt.Commands() <- call
	return call
}

// wantFailure checks that err matches all of want, and exactly one of the three outcomes.
func wantFailure(t testing.TB, err error, want ...error) {
	t.Helper()
	_, own := errors.AsType[*commands.ServerError](err)
	outcomes := 0
	for _, is := range []bool{own, errors.Is(err, commands.ErrNotSent), errors.Is(err, commands.ErrOutcomeUnknown)} {
		if is {
			outcomes++
		}
	}
	if outcomes != 1 {
		t.Errorf("error %q matches %d outcomes, want 1", err, outcomes)
	}
	for _, target := range want {
		if !errors.Is(err, target) {
			t.Errorf("error %q does not match %q", err, target)
		}
	}
}

func statusOf(t testing.TB, rt *supervisor.Runtime, server string) commands.Status {
	t.Helper()
	status, ok := rt.Status(server)
	if !ok {
		t.Fatalf("there is no server %q", server)
	}
	return status
}

// waitStatus returns the first status of a server, from now on, that ok accepts.
func waitStatus(t testing.TB, rt *supervisor.Runtime, server string, ok func(commands.Status) bool) commands.Status {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var last commands.Status
	for change := range rt.WatchStatus(ctx) {
		if change.Server == server {
			if last = change.Status; ok(last) {
				return last
			}
		}
	}
	t.Fatalf("the awaited status did not come; the last was %+v", last)
	return last
}

func waitState(t testing.TB, rt *supervisor.Runtime, server string, state commands.State) commands.Status {
	t.Helper()
	return waitStatus(t, rt, server, func(s commands.Status) bool { return s.State == state })
}

// eventually polls for something that happens outside the runtime.
func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !ok(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// receive returns a channel's next value.
func receive[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(patience):
		t.Fatal("nothing came on the channel")
		panic("unreachable")
	}
}

func toolNames(rt *supervisor.Runtime) []string {
	var names []string
	for _, tool := range rt.Tools() {
		names = append(names, tool.Name)
	}
	return names
}

// killServer kills a server's process, and returns when the runtime has noticed.
func killServer(t testing.TB, rt *supervisor.Runtime, server string) {
	t.Helper()
	pid := statusOf(t, rt, server).PID
	if pid == 0 {
		t.Fatalf("server %q has no process", server)
	}
	process, err := os.FindProcess(pid)
	if err == nil {
		defer process.Release() //nolint:errcheck // it only frees a handle
		err = process.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
	waitStatus(t, rt, server, func(s commands.Status) bool { return s.PID != pid })
}
