package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// The tests of "nothing left" and of questions lie with the faults that they share helpers with.

func TestGuaranteeIsolation(t *testing.T) {
	stuck := make(chan struct{})
	defer close(stuck)
	deaf := testserver.Entry("deaf", script(t))
	deaf.Timeouts.Stop = 10 * time.Millisecond
	rt := spawn(t, supervisor.MCP().WithStartWait(0).
		RegisterInMemoryServer("memory", testserver.Factory).
		RegisterInMemoryServer("panics", func(context.Context, config.Server) (*mcp.Server, error) { panic("in the factory") }).
		RegisterInMemoryServer("blocks", func(context.Context, config.Server) (*mcp.Server, error) { <-stuck; return nil, nil }).
		OnElicitation(func(*commands.Elicitation) { panic("in the handler") }).
		WithServers(deaf, testserver.Entry("good", script(t)), testserver.Entry("hung", script(t, testserver.HangsAtStart)),
			testserver.Entry("flaps", script(t, testserver.ExitsAfterList)), testserver.Entry("loud", script(t, testserver.Noise))))
	rt.WatchStatus(t.Context()) // and never read

	mustCall(t, rt, "deaf__deafen", nil)
	for range 8 {
		startCall(t.Context(), rt, "deaf__echo", args(`{"text":"%s"}`, strings.Repeat("x", 1<<20)))
		startCall(t.Context(), rt, "hung__echo", nil)
		startCall(t.Context(), rt, "loud__progress", args(`{"steps":500}`))
	}

	_, err := rt.Call(t.Context(), "memory__panic", nil)
	if _, own := errors.AsType[*commands.ServerError](err); !own || !strings.Contains(err.Error(), "staged panic") {
		t.Errorf("a panicking handler gave %v", err)
	}
	mustEcho(t, rt, "memory")
	wantAnswer(t, startCall(t.Context(), rt, "good__ask", nil), commands.Cancelled)
	mustCall(t, rt, "good__progress", args(`{"steps":3}`), commands.OnProgress(func(commands.Progress) { panic("in the callback") }))
	mustCall(t, rt, "good__progress", args(`{"steps":500}`), commands.OnProgress(func(commands.Progress) { <-stuck }))
	_, err = rt.Call(t.Context(), "good__echo", nil, bridge.Admit(func(commands.Tool) error { panic("in Admit") }))
	wantFailure(t, err, commands.ErrNotSent)

	for range 100 {
		mustEcho(t, rt, "good")
	}
	if status := waitState(t, rt, "panics", commands.Failed); !strings.Contains(status.Cause.Error(), "in the factory") {
		t.Errorf("cause = %v", status.Cause)
	}
	if status := statusOf(t, rt, "good"); status.Restarts != 0 {
		t.Errorf("status = %+v", status)
	}
}

func TestGuaranteeOneReply(t *testing.T) {
	for name, end := range map[string]func(*supervisor.Runtime){
		"Close":    func(rt *supervisor.Runtime) { rt.Close() },
		"Shutdown": func(rt *supervisor.Runtime) { _ = rt.Shutdown(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			entries := []config.Server{testserver.Entry("a", script(t)), testserver.Entry("b", legacyScript(t))}
			for i := range entries {
				entries[i].Restart.MinDelay, entries[i].Restart.MaxDelay = time.Millisecond, time.Millisecond
			}
			rt := spawnServers(t, entries...)
			var callers sync.WaitGroup
			for caller := range 8 {
				callers.Go(func() {
					for i := range 1_000_000 {
						text := fmt.Sprint(caller, "-", i)
						call := commands.NewCallTool(context.Background(), entries[i%2].Name+"__echo", args(`{"text":%q}`, text))
						select {
						case rt.Commands() <- call:
						case <-rt.Done():
							return
						}
						if reply := receive(t, call.Reply()); reply.Err != nil {
							wantFailure(t, reply.Err)
						} else if reply.Value.Text() != text {
							t.Errorf("call %s got the reply to %s", text, reply.Value.Text())
						}
					}
				})
			}
			for range 3 {
				killServer(t, rt, "a")
				waitState(t, rt, "a", commands.Connected)
				_, err := rt.Remove(t.Context(), "b")
				if _, other := rt.Add(t.Context(), entries[1]); err != nil || other != nil {
					t.Error(err, other)
				}
			}
			end(rt)
			callers.Wait()
		})
	}
}

func TestGuaranteeAtMostOnce(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		_, err := rt.Call(t.Context(), "s__crash", args(`{"key":"k"}`))
		wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrUnavailable)
		mustEcho(t, rt, "s")
		if n := len(s.Noted("write k")); n != 1 {
			t.Errorf("the write ran %d times", n)
		}
	})
	t.Run("an unread call is sent after the restart", func(t *testing.T) {
		s := script(t)
		entry := testserver.Entry("s", s)
		entry.Stateless = true
		rt := spawnServers(t, entry)
		mustCall(t, rt, "s__deafen", nil)
		call := startCall(t.Context(), rt, "s__write", args(`{"key":"k"}`))
		time.Sleep(50 * time.Millisecond) // into the pipe
		killServer(t, rt, "s")
		if _, err := call.Wait(); err != nil || len(s.Noted("write k")) != 1 {
			t.Errorf("%v, after %d runs", err, len(s.Noted("write k")))
		}
	})
	t.Run("config can ask for one repeat of a harmless tool", func(t *testing.T) {
		for tool, runs := range map[string]int{"s__sleep": 2, "s__write": 1} {
			s := script(t)
			entry := testserver.Entry("s", s)
			entry.RetryIdempotent = true
			rt := spawnServers(t, entry)
			call := startCall(t.Context(), rt, tool, args(`{"ms":600000}`))
			for run := range runs {
				eventually(t, "the call has arrived", func() bool { return len(s.Noted("tools/call")) == run+1 })
				killServer(t, rt, "s")
			}
			_, err := call.Wait()
			wantFailure(t, err, commands.ErrOutcomeUnknown)
			if mustEcho(t, rt, "s"); len(s.Noted("tools/call")) != runs+1 {
				t.Errorf("%s ran %d times, want %d", tool, len(s.Noted("tools/call"))-1, runs)
			}
		}
	})
}

func TestGuaranteeBounded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("s", testserver.Factory).RegisterInMemoryServer("other", testserver.Factory))
		unread := rt.WatchStatus(t.Context())
		const restarts = 400
		for range restarts {
			if _, err := rt.Restart(t.Context(), "s"); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := rt.Disable(t.Context(), "other"); err != nil {
			t.Fatal(err)
		}
		latest, read, missed := map[string]commands.State{}, 0, 0
		for synctest.Wait(); len(unread) > 0; synctest.Wait() {
			change := <-unread
			latest[change.Server], read, missed = change.State, read+1, missed+change.Missed
		}
		if read > 300 || read+missed != 2+2*restarts+1 || latest["s"] != commands.Connected || latest["other"] != commands.Disabled {
			t.Errorf("read %d and missed %d changes, ending in %v", read, missed, latest)
		}

		for range 256 + 1024 {
			startCall(t.Context(), rt, "s__sleep", args(`{"ms":1000}`))
		}
		_, err := rt.Call(t.Context(), "s__echo", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
		time.Sleep(6 * time.Second)
		mustEcho(t, rt, "s")
	})
}

func TestGuaranteeStableCatalogue(t *testing.T) {
	start := func(late string) *supervisor.Runtime {
		var servers []config.Server
		for _, name := range []string{"a", "b", "x", "y"} {
			s := script(t)
			if name == late || name == map[string]string{"a": "x", "b": "y"}[late] {
				s.StartDelay = 200 * time.Millisecond
			}
			entry := testserver.Entry(name, s)
			entry.NoPrefix = name >= "x" // so x and y clash
			servers = append(servers, entry)
		}
		return spawnServers(t, servers...)
	}
	encode := func(rt *supervisor.Runtime) string {
		encoded, _ := json.Marshal(rt.Tools())
		return string(encoded)
	}
	rt := start("a")
	want := encode(rt)
	if got := encode(start("b")); got != want {
		t.Errorf("the start order changed the catalogue:\n%s\n%s", got, want)
	}
	if warnings := statusOf(t, rt, "y").Warnings; len(warnings) == 0 || !strings.Contains(warnings[0], `server "x" has that name`) {
		t.Errorf("the clash is reported as %q", warnings)
	}

	changes := rt.WatchTools(t.Context())
	for range 3 {
		receive(t, changes)
	}
	for _, server := range []string{"a", "a", "x"} {
		waitState(t, rt, server, commands.Connected)
		if killServer(t, rt, server); encode(rt) != want {
			t.Errorf("a restart of %s changed the catalogue", server)
		}
	}
	if got, x := mustCall(t, rt, "pid", nil), statusOf(t, rt, "x").PID; got != fmt.Sprint(x) {
		t.Errorf("pid was answered by %s, and x is %d", got, x)
	}
	if _, err := rt.Disable(t.Context(), "x"); err != nil {
		t.Fatal(err)
	}
	if change := receive(t, changes); change.Server != "x" || len(change.Tools) != 0 {
		t.Errorf("the first change since the start is %+v", change)
	}
	_, err := rt.Call(t.Context(), "pid", nil)
	wantFailure(t, err, commands.ErrDisabled)

	if _, err := rt.Remove(t.Context(), "x"); err != nil {
		t.Fatal(err)
	}
	if tool, _ := rt.Tool("pid"); tool.Server != "y" || len(statusOf(t, rt, "y").Warnings) != 0 {
		t.Errorf("once x is removed, pid is %+v", tool)
	}
}

func TestGuaranteeSecretsStayHome(t *testing.T) {
	t.Setenv("CLOUD_TOKEN", "secret-of-the-host")
	t.Setenv("WANTED", "secret-by-name")
	t.Setenv("LANG", "C.UTF-8")
	entry := testserver.Entry("s", script(t))
	entry.Env["KEY"], entry.Args, entry.InheritEnv = "secret-in-env", []string{"--key=secret-in-args"}, []string{"WANTED"}
	echoes := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"bad key %s at %s for %s"}}`, r.Header.Get("X-Key"), r.URL, r.Header.Get("X-User"))
	}))
	down := serveHTTP(t, http.NotFoundHandler())
	down.Close()
	core, logs := observer.New(zap.DebugLevel)
	servers := []config.Server{
		entry,
		{Name: "echoes", URL: echoes.URL + "?key=secret-in-query", Headers: map[string]string{"X-Key": "secret-in-header"}},
		{Name: "down", URL: strings.Replace(down.URL, "//", "//secret:secret@", 1) + "?k=secret"},
	}
	rt := spawn(t, supervisor.MCP().WithLogger(zap.New(core)).WithServers(servers...).
		WithHeaders(func(context.Context, string) (http.Header, error) {
			return http.Header{"X-User": {"secret-from-the-hook"}}, nil
		}))

	env := strings.Split(mustCall(t, rt, "s__env", nil), "\n")
	for variable, want := range map[string]bool{
		"KEY=secret-in-env": true, "WANTED=secret-by-name": true, "LANG=C.UTF-8": true, "CLOUD_TOKEN=secret-of-the-host": false,
	} {
		if slices.Contains(env, variable) != want {
			t.Errorf("the child has %s: %v", variable, !want)
		}
	}

	const leak = "with secret-in-env, secret-by-name and secret-in-args"
	mustCall(t, rt, "s__stderr", args(`{"text":%q}`, leak))
	eventually(t, "stderr is read", func() bool { return slices.Equal(statusOf(t, rt, "s").Stderr, []string{"with ***, *** and ***"}) })
	_, refused := rt.Call(t.Context(), "s__refuse", args(`{"code":1,"text":%q}`, leak))
	own, _ := errors.AsType[*commands.ServerError](refused)
	killServer(t, rt, "s")
	shown := fmt.Sprintf("%v %+v %+v %#v", refused, own, rt.Statuses(), servers)
	rt.Close() // which waits for the log
	for _, line := range logs.All() {
		shown += fmt.Sprintln(line.Message, line.ContextMap())
	}
	if i := strings.Index(shown, "secret"); i >= 0 || !strings.Contains(shown, "bad key ***") {
		t.Errorf("a secret shows at %d in: %s", i, shown)
	}
}
