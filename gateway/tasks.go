package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/seal"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// errUnknownTask is the same for a task that is gone, another's, or outside the profile.
var errUnknownTask = serve.InvalidParams("the task is unknown, or has expired")

// tasks answers the requests about tasks. taskslegacy.go and tasksmodern.go have what differs between clients' eras.
type tasks struct {
	sealer  *seal.Sealer
	book    *taskBook
	tools   *tools
	relay   *relay
	workers *serve.Workers
}

// taskReference is sealed into a task's id. It has all that another replica needs.
type taskReference struct {
	commands.Task
	// Modern gives the form in which the server speaks of the task.
	Modern bool `json:"modern,omitempty"`
	// Held says that no server has the task, and that its result is in the book.
	Held bool `json:"held,omitempty"`
	// Restarted says that the result is to tell of a restart before the call.
	Restarted bool `json:"restarted,omitempty"`
}

// task is a task, and the id by which its user knows it.
type task struct {
	taskReference
	id string
}

// digest stands for the task in the audit log.
func (t *task) digest() string {
	sum := sha256.Sum256([]byte(t.id))
	return fmt.Sprintf("%x", sum[:8])
}

func (ts *tasks) name(ctx context.Context, r *request, reference taskReference) *task {
	return &task{reference, ts.sealer.Seal(ctx, r.Caller.User, serve.Encode(reference))}
}

// find returns the task that an id stands for, if it is r's user's and the profile still has its tool.
func (ts *tasks) find(ctx context.Context, r *request, id string) (*task, error) {
	reference, err := ts.sealer.Open(ctx, r.Caller.User, id)
	if errors.Is(err, seal.ErrForeign) {
		return nil, errUnknownTask
	} else if err != nil {
		return nil, err
	}
	t := &task{jsonx.Lenient[taskReference](reference), id}
	op, err := r.catalogue.registries().tools.Inspect(ctx, t.Tool)
	if err != nil { // this replica may have only just started
		if err := ts.tools.awaitTool(ctx, r, t.Tool); err != nil {
			return nil, err
		}
		op, err = r.catalogue.registries().tools.Inspect(ctx, t.Tool)
	}
	if err != nil && r.hasUnlisted(t.Server) { // a client that took its task for lost would run it again
		return nil, callerr.NotSent(commands.ErrUnavailable)
	}
	if err != nil || op.Tool.Server != t.Server || (t.Held && r.Modern) {
		return nil, errUnknownTask
	}
	ts.relay.noteTarget(r, t.Server)
	return t, nil
}

// hasUnlisted reports whether r's profile has the server, and that has failed to list its tools so far.
func (r *request) hasUnlisted(server string) bool {
	status, exists := r.view.Status(server)
	_, isListed := r.catalogue.Lists[server]
	mayList := status.State != commands.Connected && status.State != commands.Disabled
	return exists && !isListed && mayList && r.profile.Includes(server)
}

type taskHandler func(context.Context, *request, *task) (serve.Result, error)

// about returns the method that finds the request's task, and gives it to the handler for the client's era.
func (ts *tasks) about(legacy, modern taskHandler) method {
	return method{counted: true, continuesWork: true, handle: func(ctx context.Context, r *request) (serve.Result, error) {
		t, err := ts.find(ctx, r, r.Params.TaskID)
		switch {
		case err != nil:
			return nil, err
		case r.Modern:
			return modern(ctx, r, t)
		}
		return legacy(ctx, r, t)
	}}
}

// send makes a request that causes no questions.
func (ts *tasks) send(ctx context.Context, r *request, t *task, method string) (json.RawMessage, error) {
	cannotAsk := func(_ context.Context, method string, _ json.RawMessage) (json.RawMessage, error) {
		return unanswered(method)
	}
	return r.view.bridge.TaskRequest(ctx, t.Task, method, r.Params.InputResponses, r.callOption(r.itself, cannotAsk))
}

// poll returns what the server says of a task, also in its own bytes. Both have the client's id.
func (ts *tasks) poll(ctx context.Context, r *request, t *task) (wire.Task, json.RawMessage, error) {
	raw, err := ts.send(ctx, r, t, wire.GetTask)
	if client.IsUnknownTask(err) {
		ts.book.forget(r.Caller.User, t.id)
		err = errUnknownTask
	}
	if err != nil {
		return wire.Task{}, nil, err
	}
	raw = adapt.TaskID(raw, t.id)
	state := wire.ReadTask(raw)
	ts.book.enter(r, t.id, &state, 0)
	if state.Status == wire.TaskCancelled {
		ts.book.noteCancelled(r.Caller.User, t.id)
	}
	return state, raw, nil
}

// forClient does to a task's result what is done to a call's.
func (ts *tasks) forClient(ctx context.Context, r *request, t *task, result json.RawMessage) json.RawMessage {
	if t.Restarted {
		result = withRestartNotice(result)
	}
	return ts.tools.forClient(ctx, r, t.Server, t.Tool, result)
}

// recordOutcome must succeed before a task's outcome is given out. It writes a record only the first time.
func (ts *tasks) recordOutcome(r *request, t *task, outcome taskOutcome) error {
	if ts.book.notes(r.Caller.User, t.id).audited {
		return nil
	}
	if outcome.isToolError() {
		outcome.err = registry.ErrFailed
	}
	if err := ts.record(r, t, outcome.err); err != nil {
		return err
	}
	ts.book.noteAudited(r.Caller.User, t.id)
	return nil
}

// recordCancellation is recordOutcome for a task whose server has taken its cancellation.
func (ts *tasks) recordCancellation(r *request, t *task) error {
	ts.book.noteCancelled(r.Caller.User, t.id)
	return ts.record(r, t, context.Canceled)
}

// record writes past the metrics, which have counted the call.
func (ts *tasks) record(r *request, t *task, outcome error) error {
	record := r.newRecord(time.Now())
	record.Server, record.Task = t.Server, t.digest()
	record.Method, record.Outcome = r.Method, outcomeOf(outcome)
	return ts.tools.recorder.write(&record)
}

func (o taskOutcome) isToolError() bool { return commands.NewResult(o.result).IsError }

// isFinal reports whether the outcome is the task's own, and not a failure to fetch it.
func (o taskOutcome) isFinal() bool {
	return o.err == nil || commands.OutcomeOf(o.err) == commands.OutcomeServerError
}
