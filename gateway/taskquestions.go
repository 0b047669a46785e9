package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How a legacy server's task asks a modern client. The server asks while a tasks/result
// is open, so the gateway keeps one open. The question waits here for tasks/get and tasks/update.

const (
	// questionWait is how long a poll waits for the question that a task is said to have.
	questionWait = 500 * time.Millisecond
	// fetchWait is how long it waits for the open tasks/result of a task that has ended.
	fetchWait = 5 * time.Second
)

// taskQuestions are one task's open questions.
type taskQuestions struct {
	open table.Table[string, *taskQuestion]
	// asked gets a value when a question opens.
	asked chan struct{}
	// fetch is nil unless a tasks/result is open, and is closed when that has ended.
	fetch atomic.Pointer[chan struct{}]
}

type taskQuestion struct {
	*question
	key string
}

func (qs *taskQuestions) requests() map[string]wire.InputRequest {
	requests := map[string]wire.InputRequest{}
	for _, q := range qs.open.Values() {
		requests[q.key] = q.InputRequest
	}
	return requests
}

// answer ignores keys that are not open, as the protocol says.
func (qs *taskQuestions) answer(responses json.RawMessage) {
	members, _ := jsonx.Members(responses)
	for _, m := range members {
		if !jsonx.IsObject(m.Value) {
			continue
		}
		if q := qs.open.Take(m.Key); q != nil {
			q.settle(adapt.Unrelated(m.Value))
		}
	}
}

// ask returns the answer that a tasks/update brings.
func (e *taskEntry) ask(ctx context.Context, capabilities serve.Capabilities, method string, params json.RawMessage) (json.RawMessage, error) {
	if !canGoInResult(method) || !capabilities.CanAnswer(method, params) {
		return unanswered(method)
	}
	if err := e.account.Take(access.Questions); err != nil {
		return nil, &commands.ServerError{Code: serve.CodeLimited, Message: err.Error()}
	}
	defer e.account.Give(access.Questions)
	if !e.account.Budget().Take(len(params)) {
		return unanswered(method)
	}
	defer e.account.Budget().Give(len(params))

	q := &taskQuestion{newQuestion(method, adapt.Unrelated(params)), rand.Text()}
	e.questions.open.Set(q.key, q)
	defer e.questions.open.Take(q.key)
	defer context.AfterFunc(e.ctx, q.Cancel)()
	defer time.AfterFunc(wire.QuestionLife, q.Cancel).Stop()
	select {
	case e.questions.asked <- struct{}{}:
	default:
	}
	return q.wait(ctx)
}

// openQuestions returns the questions of a task that waits for input.
func (ts *tasks) openQuestions(ctx context.Context, r *request, t *task) map[string]wire.InputRequest {
	e := ts.book.find(r.Caller.User, t.id)
	if e == nil {
		return nil
	}
	if e.questions.fetch.CompareAndSwap(nil, new(make(chan struct{}))) {
		ts.fetchResult(r, t, e)
	}
	giveUp := time.After(questionWait)
	for {
		if requests := e.questions.requests(); len(requests) > 0 {
			return requests
		}
		select {
		case <-e.questions.asked:
		case <-giveUp:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// fetchResult keeps a tasks/result open until the task ends. It holds on to nothing of r's memory.
func (ts *tasks) fetchResult(r *request, t *task, e *taskEntry) {
	view, user, caller, capabilities := r.view, r.Caller.User, r.questionScope(), r.Capabilities
	capabilities.Raw = nil
	relay := &bridge.Relay{Serve: func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		return e.ask(ctx, capabilities, method, params)
	}}
	ts.workers.Go(func() {
		defer func() { close(*e.questions.fetch.Swap(nil)) }()
		result, err := view.bridge.TaskRequest(e.ctx, t.Task, wire.TaskResult, nil, bridge.WithRelay(relay), commands.AsCaller(caller))
		if err == nil { // an error may not be the task's own, and is fetched again
			ts.book.keepResult(user, t.id, result) // so is a result that finds no room
		}
	})
}

// fetchedOutcome returns what [tasks.fetchResult] has got for a task that is over, or nil.
func (ts *tasks) fetchedOutcome(ctx context.Context, r *request, t *task) *taskOutcome {
	e := ts.book.find(r.Caller.User, t.id)
	if e == nil {
		return nil
	}
	if ended := e.questions.fetch.Load(); ended != nil {
		select {
		case <-*ended:
		case <-time.After(fetchWait):
		case <-ctx.Done():
		}
	}
	return ts.book.notes(r.Caller.User, t.id).outcome
}

// askOutsideRequest takes a question that a legacy server asks without waiting for a tasks/result. r has started the task.
func (ts *tasks) askOutsideRequest(ctx context.Context, r *request, t *task, method string, params json.RawMessage) (json.RawMessage, error) {
	e := ts.book.find(r.Caller.User, t.id)
	switch {
	case e == nil || !r.Capabilities.CanAnswer(method, params):
		return unanswered(method)
	case r.Modern:
		return e.ask(ctx, r.Capabilities, method, params)
	}
	return ts.askLegacy(ctx, asking{r.Client, t.Server, r.Session.Ask}, t, method, params)
}
