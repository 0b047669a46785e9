package gateway

import (
	"context"
	"errors"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Tasks for a modern client that declares the extension.

func (ts *tasks) getModern(ctx context.Context, r *request, t *task) (serve.Result, error) {
	if !t.Modern {
		return ts.getFromLegacy(ctx, r, t)
	}
	state, raw, err := ts.poll(ctx, r, t)
	if err != nil {
		return nil, err
	}
	switch state.Status {
	case wire.TaskCompleted:
		err = ts.recordOutcome(r, t, taskOutcome{result: state.Result})
		raw = adapt.TaskResult(raw, func(result []byte) []byte { return ts.forClient(ctx, r, t, result) })
	case wire.TaskFailed:
		err = ts.recordOutcome(r, t, taskOutcome{err: asServerError(new(jsonx.Lenient[wire.Error](state.Error)))})
	}
	return r.passOn(r.serverResult(raw)), err
}

// getFromLegacy adds to a task's state what a legacy server gives only through tasks/result.
func (ts *tasks) getFromLegacy(ctx context.Context, r *request, t *task) (serve.Result, error) {
	outcome := ts.book.notes(r.Caller.User, t.id).outcome
	state, _, err := ts.poll(ctx, r, t)
	if errors.Is(err, errUnknownTask) || state.Status == wire.TaskCompleted || state.Status == wire.TaskFailed {
		outcome = ts.fetchedOutcome(ctx, r, t) // the poll can overtake the result
	}
	if err != nil && outcome == nil {
		return nil, err
	} else if err != nil { // a server need not keep a task whose result was fetched
		state = t.heldState(wire.TaskCompleted)
	}
	switch state.Status {
	case wire.TaskInputRequired:
		state.Requests = ts.openQuestions(ctx, r, t)
		if len(state.Requests) == 0 {
			state.Status = wire.TaskWorking
		}
	case wire.TaskCompleted, wire.TaskFailed:
		if outcome == nil {
			outcome = &taskOutcome{}
			outcome.result, outcome.err = ts.send(ctx, r, t, wire.TaskResult)
		}
		if state.Status == wire.TaskCompleted && client.IsUnknownTask(outcome.err) { // a tool's error would have made it fail
			return nil, errUnknownTask
		}
		if !outcome.isFinal() {
			return nil, outcome.err
		}
		if err := ts.recordOutcome(r, t, *outcome); err != nil {
			return nil, err
		}
		ts.addOutcome(ctx, r, t, &state, *outcome)
	}
	return r.ownResult(state), nil
}

// addOutcome also sets the status: in this era, a tool that reports an error has completed.
func (ts *tasks) addOutcome(ctx context.Context, r *request, t *task, state *wire.Task, outcome taskOutcome) {
	if outcome.err != nil {
		state.Status, state.Error = wire.TaskFailed, serve.Encode(ts.relay.errors.forClient(r, outcome.err))
		return
	}
	result := adapt.Unrelated(ts.forClient(ctx, r, t, outcome.result))
	state.Status, state.Result = wire.TaskCompleted, r.passOn(r.serverResult(result)).Join()
}

func (ts *tasks) update(ctx context.Context, r *request, t *task) (serve.Result, error) {
	if !jsonx.IsObject(r.Params.InputResponses) {
		return nil, serve.InvalidParams(`"inputResponses" must be an object`)
	}
	if t.Modern {
		raw, err := ts.send(ctx, r, t, wire.UpdateTask)
		return r.passOn(r.serverResult(adapt.TaskID(raw, t.id))), err
	}
	if e := ts.book.find(r.Caller.User, t.id); e != nil {
		e.questions.answer(r.Params.InputResponses)
	}
	return r.emptyResult(), nil
}

// cancelModern succeeds for a task that has ended, which a legacy server would refuse.
func (ts *tasks) cancelModern(ctx context.Context, r *request, t *task) (serve.Result, error) {
	state, _, err := ts.poll(ctx, r, t)
	if err != nil || state.HasEnded() {
		return r.emptyResult(), err
	}
	_, err = ts.send(ctx, r, t, wire.CancelTask)
	switch {
	case hasCode(err, wire.CodeInvalidParams): // it has ended meanwhile
		return r.emptyResult(), nil
	case err != nil:
		return nil, err
	}
	return r.emptyResult(), ts.recordCancellation(r, t)
}
