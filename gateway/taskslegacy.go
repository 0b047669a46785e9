package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Tasks for a client of protocol 2025-11-25.

// tasksPerPage bounds the polls that one tasks/list causes.
const tasksPerPage = 50

// legacyState returns a task as tasks/get gives it.
func (ts *tasks) legacyState(ctx context.Context, r *request, t *task) (wire.Task, json.RawMessage, error) {
	notes := ts.book.notes(r.Caller.User, t.id)
	var state wire.Task
	switch {
	case t.Held && notes.outcome == nil:
		return state, nil, errUnknownTask
	case t.Held:
		state = t.heldState(wire.TaskCompleted)
		state.Result = notes.outcome.result
	default:
		polled, raw, err := ts.poll(ctx, r, t)
		if err != nil || !t.Modern {
			return polled, raw, err
		}
		state = polled
	}
	switch {
	case notes.cancelled: // a modern server may go on, and this client was told that it is over
		state.Status = wire.TaskCancelled
	case taskOutcome{result: state.Result}.isToolError():
		state.Status = wire.TaskFailed
	}
	return state, serve.Encode(state.Legacy()), nil
}

func (ts *tasks) getLegacy(ctx context.Context, r *request, t *task) (serve.Result, error) {
	_, raw, err := ts.legacyState(ctx, r, t)
	return serve.Result{raw}, err
}

func (ts *tasks) cancelLegacy(ctx context.Context, r *request, t *task) (serve.Result, error) {
	state, _, err := ts.legacyState(ctx, r, t)
	if err != nil {
		return nil, err
	}
	if state.HasEnded() {
		return nil, serve.InvalidParams("the task cannot be cancelled, since it has ended")
	}
	raw, err := ts.send(ctx, r, t, wire.CancelTask)
	if err != nil {
		return nil, err
	}
	if t.Modern {
		state.Status, state.Message = wire.TaskCancelled, ""
		raw = serve.Encode(state.Legacy())
	}
	return serve.Result{adapt.TaskID(raw, t.id)}, ts.recordCancellation(r, t)
}

// result waits for the task's end, and asks its questions on the request's stream.
func (ts *tasks) result(ctx context.Context, r *request, t *task) (serve.Result, error) {
	state, _, err := ts.legacyState(ctx, r, t) // an error to tasks/result would not tell a lost task from a failed one
	if err != nil {
		return nil, err
	}
	option := r.callOption(r.itself, func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		return ts.askLegacy(ctx, r.asking(), t, method, params)
	})
	var outcome taskOutcome
	switch {
	case t.Held:
		outcome.result = state.Result
	case !t.Modern:
		outcome.result, outcome.err = r.view.bridge.TaskRequest(ctx, t.Task, wire.TaskResult, nil, option)
	case state.Status == wire.TaskCancelled:
		return nil, &wire.Error{Code: wire.CodeInternalError, Message: "the task was cancelled, and has no result"}
	default:
		res, err := r.view.AwaitTask(ctx, t.Task, option)
		if outcome.err = err; err == nil {
			outcome.result = res.Raw
		}
	}
	if !outcome.isFinal() {
		return nil, outcome.err
	}
	if err := ts.recordOutcome(r, t, outcome); err != nil {
		return nil, err
	}
	if outcome.err != nil {
		return nil, outcome.err
	}
	if !t.Held {
		outcome.result = ts.forClient(ctx, r, t, outcome.result)
	}
	return serve.Result{adapt.RelatedTo(outcome.result, t.id)}, nil
}

// askLegacy puts a task's question to a legacy client. Each side sees the id that it knows.
func (ts *tasks) askLegacy(ctx context.Context, way asking, t *task, method string, params json.RawMessage) (json.RawMessage, error) {
	if t.Modern || wire.RelatedTask(params) == t.ID {
		params = adapt.RelatedTo(params, t.id)
	}
	answer, err := ts.relay.ask(ctx, way, method, params)
	switch {
	case err != nil || wire.RelatedTask(answer) != t.id:
		return answer, err
	case t.Modern:
		return adapt.Unrelated(answer), nil
	}
	return adapt.RelatedTo(answer, t.ID), nil
}

// list goes by the book. A server's own list would have other users' tasks, and ids of its own.
func (ts *tasks) list(ctx context.Context, r *request) (serve.Result, error) {
	last, err := strconv.ParseInt(r.Params.Cursor, 10, 64)
	if err != nil && r.Params.Cursor != "" {
		return nil, serve.InvalidParams("invalid cursor")
	}
	page := struct {
		Tasks  []json.RawMessage `json:"tasks"`
		Cursor string            `json:"nextCursor,omitempty"`
	}{Tasks: []json.RawMessage{}}
	entries := ts.book.after(r.Caller.User, last)
	if len(entries) > tasksPerPage {
		entries = entries[:tasksPerPage]
		page.Cursor = strconv.FormatInt(entries[tasksPerPage-1].number, 10)
	}
	failed := map[string]bool{} // so that a server which is down is asked once, and costs only its own tasks
	for _, e := range entries {
		t, err := ts.find(ctx, r, e.id)
		if err != nil || failed[t.Server] {
			continue
		}
		_, raw, err := ts.legacyState(ctx, r, t)
		if err == nil {
			page.Tasks = append(page.Tasks, raw)
		} else if !errors.Is(err, errUnknownTask) {
			failed[t.Server] = true
		}
	}
	return r.ownResult(page), ctx.Err()
}
