package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

var (
	runsTasks   = []testserver.Mode{testserver.RunsTasks}
	storesTasks = []testserver.Mode{testserver.StoresTasks}
)

const heldJob = `{"key":"k","hold":true}`

// taskHost is a remote server with tasks, which can be down.
type taskHost struct {
	*testserver.HTTP
	entry    config.Server
	down     atomic.Bool
	refusals atomic.Int64
}

func hostTasks(t *testing.T, s testserver.Script) *taskHost {
	h := &taskHost{HTTP: &testserver.HTTP{Script: s}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Mcp-Method"), "tasks/") && r.Header.Get("Mcp-Name") == "" {
			t.Error("a request about a task does not name it in a header")
		}
		if h.down.Load() {
			h.refusals.Add(1)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		h.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	h.entry = config.Server{Name: "s", URL: server.URL}
	return h
}

// followHeld starts a call whose task is held, and returns once that has been polled.
func followHeld(ctx context.Context, t *testing.T, rt *supervisor.Runtime, s testserver.Script) *commands.CallTool {
	t.Helper()
	call := startCall(ctx, rt, "s__job", args(heldJob))
	eventually(t, "a poll", func() bool { return len(s.Noted("tasks/get")) > 0 })
	return call
}

// detach returns a reference that has been through JSON.
func detach(t *testing.T, v *supervisor.View, tool, arguments string) (task commands.Task) {
	t.Helper()
	res, err := v.Call(t.Context(), tool, json.RawMessage(arguments), commands.Detach())
	if err != nil || res.Task == nil {
		t.Fatalf("detaching: %+v, %v", res, err)
	}
	encoded, _ := json.Marshal(res.Task)
	if err := json.Unmarshal(encoded, &task); err != nil {
		t.Fatal(err)
	}
	return task
}

// wantRanOnce checks the result of the task with the key k.
func wantRanOnce(t *testing.T, s testserver.Script, res *commands.Result, err error) {
	t.Helper()
	if err != nil || !strings.HasPrefix(res.Text(), "k") || res.Task != nil {
		t.Fatalf("the task gave %+v, %v", res, err)
	}
	if runs := s.Noted("write k"); len(runs) != 1 {
		t.Errorf("it was started %d times", len(runs))
	}
}

func wantRefusal(t *testing.T, err error, code int64) {
	t.Helper()
	if refusal, ok := errors.AsType[*commands.ServerError](err); !ok || refusal.Code != code || commands.OutcomeOf(err) != commands.OutcomeServerError {
		t.Errorf("got %v, want the server's error %d", err, code)
	}
}

var answerAda = commands.OnElicitation(func(q *commands.Elicitation) { _ = q.Accept(args(`{"name":"Ada"}`)) })

func TestTaskThroughPlainCall(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		// Another caller's call is in flight, so only the task's id can tie the question.
		startCall(t.Context(), rt, "s__sleep", args(`{"ms":60000}`))
		var messages []string
		progress := commands.OnProgress(func(p commands.Progress) { messages = append(messages, p.Message) })
		res, err := rt.Call(t.Context(), "s__job", args(`{"key":"k","ask":"who?"}`), answerAda, progress)
		wantRanOnce(t, s, res, err)
		if !strings.Contains(res.Text(), "Ada") || !slices.Contains(messages, "it is input_required") || messages[0] != "it is working" {
			t.Errorf("result %q, progress %q", res.Text(), messages)
		}
		_, err = rt.Call(t.Context(), "s__job", args(`{"key":"f","fail":true}`))
		wantRefusal(t, err, 4242)
	})
}

func TestTaskIsCancelledWithItsCall(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		ctx, cancel := context.WithCancel(t.Context())
		call := followHeld(ctx, t, rt, s)
		cancel()
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown, context.Canceled)
		eventually(t, "the cancellation", func() bool { return len(s.Noted("cancel k")) == 1 })
	})
}

func TestTaskHasTheTotalTimeoutOnly(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		entry.Timeouts.Call, entry.Timeouts.Total = 500*time.Millisecond, time.Second
		_, err := spawnServers(t, entry).Call(t.Context(), "s__job", args(heldJob))
		wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrTimeout)
		if !strings.Contains(err.Error(), "in all") {
			t.Errorf("it ended with %v", err)
		}
		eventually(t, "the cancellation", func() bool { return len(s.Noted("cancel k")) == 1 })
	})
}

func TestTaskOutlivesRedeploy(t *testing.T) {
	inBothEras(t, storesTasks, func(t *testing.T, s testserver.Script) {
		h := hostTasks(t, s)
		call := followHeld(t.Context(), t, spawnServers(t, h.entry), s)
		h.down.Store(true)
		eventually(t, "failed polls", func() bool { return h.refusals.Load() > 3 })
		h.Forget()
		s.FinishTask("k")
		h.down.Store(false)
		res, err := call.Wait()
		wantRanOnce(t, s, res, err)
	})
}

func TestTaskOfDeadProcess(t *testing.T) {
	inBothEras(t, storesTasks, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		call := followHeld(t.Context(), t, rt, s)
		killServer(t, rt, "s")
		s.FinishTask("k")
		res, err := call.Wait()
		wantRanOnce(t, s, res, err)
	})
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		call := followHeld(t.Context(), t, rt, s)
		killServer(t, rt, "s")
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrStateLost)
		mustCall(t, rt, "s__write", args(`{"key":"next"}`)) // the loss has been told
	})
}

func TestTaskIsNotMistakenForAnotherWithItsID(t *testing.T) {
	inBothEras(t, []testserver.Mode{testserver.RunsTasks, testserver.CountsTaskIDs}, func(t *testing.T, s testserver.Script) {
		old := detach(t, &spawnServers(t, testserver.Entry("s", s)).View, "s__job", heldJob)
		rt := spawnServers(t, testserver.Entry("s", s))
		detach(t, &rt.View, "s__job", `{"key":"other"}`)
		_, err := rt.AwaitTask(t.Context(), old)
		wantFailure(t, err, commands.ErrOutcomeUnknown)
		wantRefusal(t, rt.CancelTask(t.Context(), old), -32602)
	})
}

func TestTaskIsAttachedFromAnotherRuntime(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		h := hostTasks(t, s)
		first := spawnServers(t, h.entry)
		task := detach(t, &first.View, "s__job", `{"key":"k","ask":"who?"}`)
		first.Close()
		if len(s.Noted("DELETE"))+len(s.Noted("cancel ")) > 0 {
			t.Fatal("Close ended the task or its session")
		}

		rt := spawnServers(t, h.entry)
		if status, err := rt.TaskStatus(t.Context(), task); err != nil || status.State != commands.TaskInputRequired {
			t.Fatalf("status %+v, %v", status, err)
		}
		ctx, leave := context.WithCancel(t.Context())
		_, err := rt.AwaitTask(ctx, task, commands.OnElicitation(func(*commands.Elicitation) { leave() }))
		wantFailure(t, err, commands.ErrOutcomeUnknown, context.Canceled)
		res, err := rt.AwaitTask(t.Context(), task, answerAda)
		wantRanOnce(t, s, res, err)

		h.Forget()
		_, err = rt.TaskStatus(t.Context(), task)
		wantFailure(t, err, commands.ErrOutcomeUnknown)
		task.Version++
		_, err = rt.AwaitTask(t.Context(), task)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrInvalidArguments)
	})
}

func TestTaskKeepsItsInstance(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		entry.Limits.Instances, entry.Timeouts.Idle = 1, 50*time.Millisecond
		rt := spawnServers(t, entry)
		task := detach(t, rt.Session("a"), "s__read-job", heldJob)
		_, err := rt.Session("b").Call(t.Context(), "s__write", args(`{"key":"b"}`))
		wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
		time.Sleep(4 * entry.Timeouts.Idle)

		_, err = rt.User("other").TaskStatus(t.Context(), task)
		wantFailure(t, err, commands.ErrOutcomeUnknown)
		s.FinishTask("k")
		res, err := rt.Session("c").AwaitTask(t.Context(), task)
		wantRanOnce(t, s, res, err)
		eventually(t, "the idle stop", func() bool {
			status, _ := rt.Session("a").Status("s")
			return status.State == commands.Idle
		})
	})
}

func TestTaskStaysWhenItsSessionMoves(t *testing.T) {
	s := script(t, testserver.RunsTasks)
	rt := spawnServers(t, testserver.Entry("s", s))
	a, b := rt.Session("a"), rt.Session("b")
	task := detach(t, a, "s__read-job", heldJob)
	detach(t, b, "s__read-job", `{"key":"b","hold":true}`)
	for _, v := range []*supervisor.View{a, b} {
		if _, err := v.Call(t.Context(), "s__write", args(`{"key":"w"}`)); err != nil {
			t.Fatal(err)
		}
	}
	s.FinishTask("k")
	res, err := a.AwaitTask(t.Context(), task)
	wantRanOnce(t, s, res, err)
}

// leaveTaskBehind has session a start a task in an instance that it shares with b, and then move to its own.
func leaveTaskBehind(t *testing.T, s testserver.Script) (*supervisor.Runtime, commands.Task) {
	rt := spawnServers(t, testserver.Entry("s", s))
	task := detach(t, rt.Session("a"), "s__read-job", heldJob)
	detach(t, rt.Session("b"), "s__read-job", `{"key":"b","hold":true}`)
	if _, err := rt.Session("a").Call(t.Context(), "s__write", args(`{"key":"w"}`)); err != nil {
		t.Fatal(err)
	}
	return rt, task
}

func TestTaskOutlivesTheEndOfAnotherSession(t *testing.T) {
	s := script(t, testserver.RunsTasks)
	rt, task := leaveTaskBehind(t, s)
	if err := rt.Session("b").End(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.FinishTask("k")
	res, err := rt.Session("a").AwaitTask(t.Context(), task)
	wantRanOnce(t, s, res, err)
}

func TestTaskKeepsNoInstanceForASessionThatHasEnded(t *testing.T) {
	rt, _ := leaveTaskBehind(t, script(t, testserver.RunsTasks))
	if _, err := rt.Session("b").Call(t.Context(), "s__write", args(`{"key":"w"}`)); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(rt.Session("b").End(t.Context()), rt.Session("a").End(t.Context())); err != nil {
		t.Fatal(err)
	}
	if left := rt.Instances(); len(left) > 0 {
		t.Errorf("%d instances are left", len(left))
	}
}

func TestTaskOfAnEndedSessionDoesNotHoldUpEviction(t *testing.T) {
	entry := testserver.Entry("s", legacyScript(t, testserver.RunsTasks))
	entry.Limits.Instances = 1
	rt := spawnServers(t, entry)
	detach(t, rt.Session("a"), "s__read-job", heldJob)
	if _, err := rt.Session("b").ListPrompts(t.Context(), "s"); err != nil { // so that the instance outlives a
		t.Fatal(err)
	}
	if err := rt.Session("a").End(t.Context()); err != nil {
		t.Fatal(err)
	}
	declare(t, rt.Session("c"), named("another client", `{}`)) // it needs an instance of its own
}

func TestTaskThatAReloadEndsIsReportedLost(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		rt := spawnServers(t, entry)
		call := followHeld(t.Context(), t, rt, s)
		entry.Args = []string{"changed"}
		if _, err := rt.SetServers(t.Context(), entry); err != nil {
			t.Fatal(err)
		}
		wantFailure(t, receive(t, call.Reply()).Err, commands.ErrOutcomeUnknown, commands.ErrStateLost)
	})
}

func TestTaskLetsGoAfterItsTTL(t *testing.T) {
	entry := testserver.Entry("s", script(t, testserver.RunsTasks))
	entry.Timeouts.Idle = 50 * time.Millisecond
	rt := spawnServers(t, entry)
	detach(t, &rt.View, "s__job", `{"key":"k","hold":true,"ttl":100}`)
	waitState(t, rt, "s", commands.Idle)
}

func TestTaskTakesNoPlaceAndShutdownWaitsForIt(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		entry.Limits.Concurrent = 1
		rt := spawnServers(t, entry)
		call := startCall(t.Context(), rt, "s__job", args(`{"key":"k","hold":true,"ask":"who?"}`), answerAda)
		eventually(t, "the answer", func() bool { return len(s.Noted("input k")) > 0 })
		mustEcho(t, rt, "s")

		shutdown := make(chan error)
		go func() { shutdown <- rt.Shutdown(t.Context()) }()
		polls := len(s.Noted("tasks/get"))
		eventually(t, "more polls", func() bool { return len(s.Noted("tasks/get")) > polls+1 })
		s.FinishTask("k")
		res, err := call.Wait()
		wantRanOnce(t, s, res, err)
		if err := receive(t, shutdown); err != nil {
			t.Error(err)
		}
	})
}

func TestTaskCallEndsWithRuntimeOrSession(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		s.PollInterval = time.Hour
		rt := spawnServers(t, testserver.Entry("s", s))
		begun := make(chan struct{}, 2)
		begin := commands.OnProgress(func(commands.Progress) { begun <- struct{}{} })
		ofSession := startCall(commands.WithOwner(t.Context(), commands.Owner{Session: "a"}), rt, "s__job", args(heldJob), begin)
		receive(t, begun)
		if err := rt.Session("a").End(t.Context()); err != nil {
			t.Fatal(err)
		}
		wantFailure(t, receive(t, ofSession.Reply()).Err, commands.ErrOutcomeUnknown)
		if starts := len(s.Noted("start ")); starts != 1 {
			t.Errorf("%d processes were started", starts)
		}

		call := startCall(t.Context(), rt, "s__job", args(heldJob), begin)
		receive(t, begun)
		rt.Close()
		wantFailure(t, receive(t, call.Reply()).Err, commands.ErrOutcomeUnknown, commands.ErrClosed)
	})
}

func TestTaskForAProxy(t *testing.T) {
	modern, legacy := script(t, testserver.RunsTasks), legacyScript(t, testserver.RunsTasks)
	rt := spawnServers(t, testserver.Entry("modern", modern), testserver.Entry("legacy", legacy))
	_, err := rt.Call(t.Context(), "modern__job", args(`{"key":"k"}`), bridge.WithRelay(&bridge.Relay{Rounds: true, Capabilities: args(`{}`)}))
	wantRefusal(t, err, -32021)

	serve := func(context.Context, string, json.RawMessage) (json.RawMessage, error) {
		return args(`{"action":"decline"}`), nil
	}
	for _, tool := range []string{"modern__job", "legacy__job"} {
		got := mustCall(t, rt, tool, args(`{"key":"k","ask":"who?"}`), bridge.WithRelay(&bridge.Relay{Serve: serve, Capabilities: args(`{"elicitation":{}}`)}))
		if got != `k{"action":"decline"}` {
			t.Errorf("%s gave %q", tool, got)
		}
	}

	if got := mustCall(t, rt, "legacy__maybe-job", nil); got != "no task" {
		t.Errorf("an optional task gave %q", got)
	}
	res, err := rt.Call(t.Context(), "legacy__maybe-job", args(`{"key":"p"}`), commands.Detach(), bridge.WithRelay(&bridge.Relay{Task: args(`{"ttl":7}`)}))
	if err != nil || !strings.HasPrefix(string(res.Raw), `{"task":{`) || !slices.Contains(legacy.Noted("task-params "), `{"ttl":7}`) {
		t.Fatalf("detaching gave %+v, %v", res, err)
	}
	if raw, err := bridged(&rt.View).TaskRequest(t.Context(), *res.Task, "tasks/result", nil); err != nil || commands.NewResult(raw).Text() != "p" {
		t.Errorf("tasks/result gave %s, %v", raw, err)
	}
	_, err = bridged(&rt.View).TaskRequest(t.Context(), *res.Task, "tools/call", nil)
	wantFailure(t, err, commands.ErrNotSent)
}

func TestTaskOfAnOperationHasNoOutputToCheckYet(t *testing.T) {
	s := script(t, testserver.RunsTasks)
	s.Tools = []string{`{"name":"typed-job","inputSchema":{"type":"object"},"outputSchema":{"type":"object","required":["n"]}}`}
	op, _ := spawnServers(t, testserver.Entry("s", s)).Operation("s__typed-job")
	if res, err := op.Call(t.Context(), args(heldJob), commands.Detach()); err != nil || res.Task == nil {
		t.Errorf("detaching gave %+v, %v", res, err)
	}
}

func TestTaskThatRefusesItsInputEndsTheWait(t *testing.T) {
	var updates atomic.Int64
	host := &testserver.HTTP{Script: script(t, testserver.RunsTasks)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") != "tasks/update" {
			host.ServeHTTP(w, r)
			return
		}
		updates.Add(1)
		var m struct{ ID json.RawMessage }
		_ = json.NewDecoder(r.Body).Decode(&m)
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(args(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32603,"message":"no room for it"}}`, m.ID))
	}))
	t.Cleanup(server.Close)
	rt := spawnServers(t, config.Server{Name: "s", URL: server.URL})
	task := detach(t, &rt.View, "s__job", `{"key":"k","ask":"Who?"}`)

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	_, err := rt.AwaitTask(ctx, task, commands.OnElicitation(func(q *commands.Elicitation) { q.Decline() }))
	wantFailure(t, err, commands.ErrOutcomeUnknown)
	if !strings.Contains(err.Error(), "no room for it") || updates.Load() != 3 {
		t.Errorf("after %d updates: %v", updates.Load(), err)
	}
}
