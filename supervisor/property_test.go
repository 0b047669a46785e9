package supervisor_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
)

// TestGuaranteesHoldUnderRandomHistories plays random commands and faults, and
// ends each history in a random way. The bubble fails a history that leaves a
// goroutine behind. To explore further: -rapid.seed=N -rapid.checks=10000.
func TestGuaranteesHoldUnderRandomHistories(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	defer bubble.OneThread()()
	file := filepath.Join(t.TempDir(), "mcp.json")
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld(t, file)
			defer w.abandon()
			t.Repeat(map[string]func(*rapid.T){
				"call": w.call, "calls": w.calls, "calls in turn": w.callsInTurn, "session": w.session, "control": w.control,
				"reload": w.reload, "fault": w.fault, "cancel": w.cancel, "wait": w.wait, "": w.check,
			})
			w.end(t)
		})
	})
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func (w *world) call(t *rapid.T) { w.callServer(t, pick(t, "server", w.inPlay...)) }

func (w *world) calls(t *rapid.T) {
	server := pick(t, "server", w.inPlay...)
	for range rapid.IntRange(2, 6).Draw(t, "calls") {
		w.callServer(t, server)
	}
}

// callsInTurn gives each call time to end, so that sessions have state to lose and instances are idle.
func (w *world) callsInTurn(t *rapid.T) {
	server := pick(t, "server", w.inPlay...)
	for range rapid.IntRange(2, 6).Draw(t, "calls") {
		w.callServer(t, server)
		w.rest(t, 2*time.Second)
	}
}

func (w *world) callServer(t *rapid.T, server string) {
	o := w.newOrder(t)
	o.server, o.tool = server, pick(t, "tool", "write", "read", "write", "read", "ask", "unlock", "missing")
	lasts := pick(t, "lasts", 0, 0, time.Millisecond, time.Second, time.Minute, 10*time.Minute)
	var options []commands.CallOption
	if pick(t, "own handler", true, true, false) {
		options = append(options, commands.OnElicitation(func(e *commands.Elicitation) { w.asked(o, e, lasts) }))
	}
	submit(w, o, commands.NewCallTool(o.ctx, server+"__"+o.tool, args(`{"key":%q,"lasts":%d}`, o.key, lasts), options...))
}

// session sends a command that is about its owner's own session.
func (w *world) session(t *rapid.T) {
	o, server := w.newOrder(t), pick(t, "server", w.inPlay...)
	owner := o.by.Owner
	switch pick(t, "command", "subscribe", "end", "roots", "login", "subscribe", "unsubscribe", "logout", "keep alive", "declare") {
	case "declare":
		capabilities := pick(t, "capabilities", `{"elicitation":{},"roots":{}}`, `{"elicitation":{}}`, `{"elicitation":{},"sampling":{}}`)
		submit(w, o, bridge.NewDeclare(o.ctx, named("editor", capabilities, rootOf(owner))))
	case "subscribe":
		w.mayStay[owner] = true
		submit(w, o, commands.NewSubscribe(o.ctx, server, uriOf(owner.User)))
	case "unsubscribe":
		submit(w, o, commands.NewUnsubscribe(o.ctx, server, uriOf(owner.User)))
	case "roots":
		submit(w, o, commands.NewSetRoots(o.ctx, rootOf(owner)))
	case "login":
		submit(w, o, commands.NewAuthenticate(o.ctx, server))
	case "logout":
		submit(w, o, commands.NewLogout(o.ctx, server))
	case "keep alive":
		w.mayStay[owner] = true
		w.view(owner).KeepAlive(o.ctx)
		submit(w, o, commands.NewListPrompts(o.ctx, server))
	case "end":
		submit(w, o, commands.NewEndOwner(o.ctx))
		synctest.Wait() // or the new watches could be those that it closes
		for _, ended := range w.owners {
			if ended == owner || (ended.User == owner.User && owner.Session == "") {
				w.ends[ended]++
				w.watchEvents(ended)
			}
		}
	}
}

func (w *world) control(t *rapid.T) {
	o, server := w.newOrder(t), pick(t, "server", w.inPlay...)
	switch pick(t, "command", "restart", "enable", "disable", "remove", "add", "resources") {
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
	w.mayIdle["web"] = true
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
	for _, name := range w.inPlay {
		if rapid.IntRange(0, 7).Draw(t, name) < 7 {
			servers = append(servers, w.entry(t, name))
		} else if w.remote[name] == nil {
			servers = append(servers, w.plainEntry(name)) // left out, a registered server would lose its limits
		}
	}
	return servers
}

func (w *world) entry(t *rapid.T, name string) config.Server {
	s := w.plainEntry(name)
	sharing := pick(t, "sharing", "own", "own", "own", "shared", "stateless")
	s.Shared, s.Stateless = sharing == "shared", sharing == "stateless"
	perUser := !s.Shared && pick(t, "per user", false, false, true)
	switch {
	case s.URL != "" && perUser:
		s.Headers = map[string]string{sharingHeader: sharing, userIDHeader: "id-${user.id}"}
	case s.URL != "":
		s.Headers = map[string]string{sharingHeader: sharing}
	case perUser:
		s.Env = map[string]string{"USER_ID": "id-${user.id}"}
	}

	switch pick(t, "settings", "default", "default", "default", "lazy", "idle", "narrow", "retry", "never", "limit", "disabled") {
	case "lazy":
		s.Lazy = true
	case "idle":
		s.Timeouts.Idle, w.mayIdle[name] = time.Second, true
	case "narrow":
		s.Limits.Concurrent, s.Limits.Queued = 1, 2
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
	server := w.servers[pick(t, "server", w.inPlay...)]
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
	w.rest(t, pick(t, "time", 0, time.Millisecond, 150*time.Millisecond, 3*time.Second, 45*time.Second, 6*time.Minute, 32*time.Minute))
}

func (w *world) rest(t *rapid.T, duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
	w.checkAtRest(t)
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
		runs, most := o.runs, 1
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
		case o.err == nil && o.foreign != "":
			t.Fatalf("%v could see %s", o, o.foreign)
		case o.err != nil && strings.Contains(o.err.Error(), "panicked"):
			t.Fatalf("%v: %v", o, o.err)
		}
	}
	w.checkListings(t)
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
	w.closeRemotes()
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
	w.rest(t, 45*time.Minute)
	w.wantIdleInstancesGone(t)

	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	w.endAll(ctx, t, w.owners[1:])
	for _, name := range w.inPlay {
		entry := w.plainEntry(name)
		entry.Limits.Concurrent, entry.Limits.Queued = 1, -1 // one place that was never given back makes it busy
		_, err := w.rt.SetServers(ctx, entry)
		_, _ = w.rt.Enable(ctx, name)
		if entry.URL != "" {
			_, _ = w.rt.Authenticate(ctx, name) // takes a crash that is still unnoticed
			_, _ = w.rt.Authenticate(ctx, name)
		}
		_, _ = w.rt.Call(ctx, name+"__read", nil) // takes a crash that is still staged
		time.Sleep(time.Minute)
		res, callErr := w.rt.Call(ctx, name+"__read", args(`{"key":"last"}`))
		if err != nil || callErr != nil || res.Text() != "last" {
			t.Fatalf("server %q did not recover: %v", name, errors.Join(err, callErr))
		}
		if tools := slices.DeleteFunc(toolNames(w.rt), func(s string) bool { return !strings.HasPrefix(s, name) || strings.Contains(s, unlockedPrefix) }); len(tools) != len(worldTools) {
			t.Fatalf("server %q lists %v", name, tools)
		}
	}

	w.endAll(ctx, t, w.owners)
	for _, status := range w.rt.Statuses() {
		if _, err := w.rt.Remove(ctx, status.Server); err != nil {
			t.Fatal(err)
		}
	}
	if left := w.rt.Records(); left != 0 {
		t.Fatalf("%d records are left with no user and no server", left)
	}
}

func (w *world) endAll(ctx context.Context, t *rapid.T, owners []commands.Owner) {
	for _, owner := range owners {
		if err := w.view(owner).End(ctx); err != nil {
			t.Fatalf("ending %+v: %v", owner, err)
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
	w.checkAtRest(t)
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
