package supervisor_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// TestGuaranteesHoldUnderRandomHistories plays random commands and faults, and
// ends each history in a random way. The bubble fails a history that leaves a
// goroutine behind. To explore further: -rapid.seed=N -rapid.checks=10000.
func TestGuaranteesHoldUnderRandomHistories(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	if info, _ := debug.ReadBuildInfo(); info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		// Go 1.26 runs a bubble's timers on one race context, which two threads must
		// not use at once. The detector finds races without running them in parallel.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	file := filepath.Join(t.TempDir(), "mcp.json")
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, file)
			defer w.abandon()
			t.Repeat(map[string]func(*rapid.T){
				"call": w.call, "calls": w.calls, "control": w.control, "reload": w.reload,
				"fault": w.fault, "cancel": w.cancel, "wait": w.wait, "": w.check,
			})
			w.end(t)
		})
	})
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func (w *world) call(t *rapid.T) { w.callServer(t, pick(t, "server", worldServers...)) }

func (w *world) calls(t *rapid.T) {
	server := pick(t, "server", worldServers...)
	for range rapid.IntRange(2, 6).Draw(t, "calls") {
		w.callServer(t, server)
	}
}

func (w *world) callServer(t *rapid.T, server string) {
	o := w.newOrder(t)
	o.tool = pick(t, "tool", "write", "write", "read", "ask", "missing")
	lasts := pick(t, "lasts", 0, 0, time.Millisecond, time.Second, time.Minute, 10*time.Minute)
	submit(w, o, commands.NewCallTool(o.ctx, server+"__"+o.tool, args(`{"key":%q,"lasts":%d}`, o.key, lasts),
		commands.OnElicitation(func(e *commands.Elicitation) { w.asked(o, e, lasts) })))
}

func (w *world) control(t *rapid.T) {
	o, server := w.newOrder(t), pick(t, "server", worldServers...)
	switch pick(t, "command", "restart", "enable", "disable", "remove", "add", "login", "resources") {
	case "restart":
		submit(w, o, commands.NewRestart(o.ctx, server))
	case "enable":
		submit(w, o, commands.NewEnable(o.ctx, server))
	case "disable":
		submit(w, o, commands.NewDisable(o.ctx, server))
	case "remove":
		submit(w, o, commands.NewRemove(o.ctx, server))
	case "add":
		submit(w, o, commands.NewAdd(o.ctx, w.entry(t, server)))
	case "login":
		submit(w, o, commands.NewAuthenticate(o.ctx, server))
	case "resources":
		submit(w, o, commands.NewListResources(o.ctx, server))
	}
}

func (w *world) reload(t *rapid.T) {
	o := w.newOrder(t)
	if rapid.Bool().Draw(t, "from values") {
		submit(w, o, commands.NewSetServers(o.ctx, w.entries(t)...))
		return
	}
	synctest.Wait() // no earlier reload is reading the file
	w.save(t, pick(t, "file", `{"mcpServers":{}}`, `{"mcpServers":{"mem":{"lazy":true},"web":{"disabled":true}}}`,
		`{"mcpServers":{"old":{"callTimeout":"2s"},"web":{"idleTimeout":"1s"}}}`, `{"mcpServers":{"mem":`))
	submit(w, o, commands.NewReload(o.ctx))
}

func (w *world) save(t *rapid.T, content string) {
	if err := os.WriteFile(w.file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func (w *world) entries(t *rapid.T) (servers []config.Server) {
	for _, name := range worldServers {
		if rapid.IntRange(0, 3).Draw(t, name) < 3 {
			servers = append(servers, w.entry(t, name))
		}
	}
	return servers
}

func (w *world) entry(t *rapid.T, name string) config.Server {
	s := w.plainEntry(name)
	switch pick(t, "settings", "default", "default", "lazy", "narrow", "retry", "never", "limit", "disabled") {
	case "lazy":
		s.Lazy, s.Timeouts.Idle = true, time.Second
	case "narrow":
		s.Limits = config.Limits{Concurrent: 1, Queued: 2}
	case "retry":
		s.RetryIdempotent, w.mayRetry = true, true
	case "never":
		s.Restart.Policy = config.RestartNever
	case "limit":
		s.Restart.Limit = 1
	case "disabled":
		s.Disabled = true
	}
	return s
}

func (w *world) fault(t *rapid.T) {
	server := w.servers[pick(t, "server", worldServers...)]
	pick(t, "fault", faultyServer.Crash, faultyServer.Crash, faultyServer.CrashInNextCall,
		faultyServer.Hang, faultyServer.Resume, faultyServer.Resume, faultyServer.RequireLogin)(server)
}

func (w *world) cancel(t *rapid.T) {
	if len(w.orders) == 0 {
		t.Skip("there is no command yet")
	}
	back := rapid.IntRange(1, min(8, len(w.orders))).Draw(t, "commands back")
	w.orders[len(w.orders)-back].cancel()
}

// wait lets the runtime come to rest. Between waits, the steps race with it.
func (w *world) wait(t *rapid.T) {
	time.Sleep(pick(t, "time", 0, time.Millisecond, 150*time.Millisecond, 3*time.Second, 45*time.Second, 6*time.Minute))
	synctest.Wait()
	for _, o := range w.orders {
		if o.ctx.Err() != nil && !o.answered() {
			t.Fatalf("%v has no reply, though its context has ended", o)
		}
	}
}

// check holds at any moment.
func (w *world) check(t *rapid.T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.breaches) > 0 {
		t.Fatal(w.breaches)
	}
	for _, o := range w.orders {
		runs, most := w.runs[o.key], 1
		if o.tool == "read" && w.mayRetry {
			most = 2
		}
		if runs > most {
			t.Fatalf("%v ran %d times", o, runs)
		}
		if o.tool == "" || !o.answered() {
			continue
		}
		_, own := errors.AsType[*commands.ServerError](o.err)
		switch unsent, unknown := errors.Is(o.err, commands.ErrNotSent), errors.Is(o.err, commands.ErrOutcomeUnknown); {
		case o.err == nil && (runs == 0 || o.text != o.key):
			t.Fatalf("%v ran %d times and returned %q", o, runs, o.text)
		case o.err != nil && len(slices.DeleteFunc([]bool{own, unsent, unknown}, func(is bool) bool { return !is })) != 1:
			t.Fatalf("%v has not exactly one outcome: %v", o, o.err)
		case unsent && runs > 0:
			t.Fatalf("%v ran, but: %v", o, o.err)
		}
	}
	if names := toolNames(w.rt); !slices.IsSorted(names) || len(slices.Compact(names)) != len(names) {
		t.Fatalf("the catalogue is %v", names)
	}
}

// end closes the runtime with whatever is in flight, or after it has recovered.
func (w *world) end(t *rapid.T) {
	start, limit := time.Now(), 10*time.Second
	switch pick(t, "end", "close", "close channel", "shutdown", "hurried shutdown", "recover") {
	case "close channel":
		close(w.rt.Commands())
	case "shutdown":
		limit = longEnough
		w.shutDown(t, limit, true)
	case "hurried shutdown":
		w.shutDown(t, time.Second, false)
	case "recover":
		w.recover(t)
		start = time.Now()
		fallthrough
	default:
		go w.rt.Close()
	}
	select {
	case <-w.rt.Done():
	case <-time.After(limit - time.Since(start)):
		t.Fatalf("the runtime is not closed after %v", limit)
	}

	_, err := w.rt.Call(context.Background(), "mem__write", nil)
	if !errors.Is(err, commands.ErrClosed) || !errors.Is(err, commands.ErrNotSent) {
		t.Fatalf("a call after the end: %v", err)
	}
	w.wantAllEnded(t)
	for _, status := range w.rt.Statuses() {
		if status.State != commands.Stopped {
			t.Fatalf("server %q ends as %s", status.Server, status.State)
		}
	}
	if alive := w.alive.Load(); alive != 0 {
		t.Fatalf("%d servers or handlers are left", alive)
	}
	for name, state := range <-w.lastSeen {
		if state != commands.Stopped {
			t.Fatalf("a watcher last saw server %q as %s", name, state)
		}
	}
}

// longEnough outlasts the queue of any history, under the default timeouts.
const longEnough = 12 * time.Hour

func (w *world) shutDown(t *rapid.T, limit time.Duration, mustDrain bool) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	returned := make(chan error, 1)
	go func() { returned <- w.rt.Shutdown(ctx) }()
	select {
	case err := <-returned:
		if err != nil && mustDrain {
			t.Fatalf("Shutdown: %v", err)
		}
	case <-time.After(limit + 10*time.Second):
		t.Fatal("Shutdown outlasts its context")
	}
}

// recover ends the faults. Each command must then end with no help from Close,
// and each server must take as many calls as a new one would.
func (w *world) recover(t *rapid.T) {
	for _, server := range w.servers {
		server.Resume()
	}
	for start := time.Now(); time.Since(start) < longEnough && slices.ContainsFunc(w.orders, func(o *order) bool { return !o.answered() }); {
		time.Sleep(time.Minute)
	}
	w.wantAllEnded(t)

	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	for _, name := range worldServers {
		entry := w.plainEntry(name)
		entry.Limits = config.Limits{Concurrent: 1, Queued: -1} // one place that was never given back makes it busy
		_, err := w.rt.SetServers(ctx, entry)
		_, _ = w.rt.Enable(ctx, name)
		if entry.URL != "" {
			_, _ = w.rt.Authenticate(ctx, name)
		}
		_, _ = w.rt.Call(ctx, name+"__read", nil) // takes a crash that is still staged
		time.Sleep(time.Minute)
		res, callErr := w.rt.Call(ctx, name+"__read", args(`{"key":"last"}`))
		if err != nil || callErr != nil || res.Text() != "last" {
			t.Fatalf("server %q did not recover: %v", name, errors.Join(err, callErr))
		}
		if tools := slices.DeleteFunc(toolNames(w.rt), func(s string) bool { return !strings.HasPrefix(s, name) }); len(tools) != len(worldTools) {
			t.Fatalf("server %q lists %v", name, tools)
		}
	}
}

func (w *world) wantAllEnded(t *rapid.T) {
	synctest.Wait()
	for _, o := range w.orders {
		if !o.answered() {
			t.Fatalf("%v has no reply", o)
		}
	}
	w.check(t)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.questions {
		select {
		case <-e.Done():
		default:
			t.Fatalf("question %q is still open", e.Message)
		}
	}
}
