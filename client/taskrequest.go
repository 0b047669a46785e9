package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// shortTaskID is the length below which an id may come from a counter. A server that
// has restarted then gives it to another task, whose result must not pass for ours.
const shortTaskID = 16

// TaskRequest sends tasks/get, tasks/cancel, a legacy server's tasks/result or a modern one's
// tasks/update, which alone takes inputResponses. It returns the result in the server's bytes.
func (s *Session) TaskRequest(ctx context.Context, task commands.Task, method string, inputResponses json.RawMessage, opts *commands.CallOptions) (json.RawMessage, error) {
	r := taskRequest{session: s, task: task, method: method, params: member("taskId", task.ID), options: cmp.Or(opts, new(commands.CallOptions))}
	switch method {
	case wire.GetTask, wire.TaskResult, wire.CancelTask:
	case wire.UpdateTask:
		if !jsonx.IsObject(inputResponses) || !jsonx.Valid(inputResponses) {
			return nil, callerr.NotSent(fmt.Errorf("%w: the input responses must be one JSON object", commands.ErrInvalidArguments))
		}
		r.params = appendMembers(r.params, inputMembers(inputResponses, ""))
	default:
		return nil, callerr.NotSent(fmt.Errorf("%q is not a request about a task", text.Cut(method, 128)))
	}

	isOwn := task.HTTPSession == "" || task.HTTPSession == transport.SessionID(s.core.conn)
	if isOwn || s.core.protocol().modern {
		return r.sendIn(ctx, "")
	}
	// The session that started the task may be the only one to know it. If that is gone, any may.
	result, err := r.sendIn(ctx, task.HTTPSession)
	refused := isRefusal(err)
	if !refused && !errors.Is(err, transport.ErrSessionExpired) {
		return result, err
	}
	result, again := r.sendIn(ctx, "")
	if refused && IsUnknownTask(again) {
		return nil, err
	}
	return result, again
}

type taskRequest struct {
	session *Session
	task    commands.Task
	method  string
	params  []byte
	options *commands.CallOptions
}

// sendIn sends the request in a borrowed HTTP session, or with "" in the connection's own.
func (r taskRequest) sendIn(ctx context.Context, borrowed string) (json.RawMessage, error) {
	if len(r.task.ID) >= shortTaskID || r.task.Created == "" {
		return r.send(ctx, borrowed, r.method, r.params)
	}
	state, err := r.send(ctx, borrowed, wire.GetTask, member("taskId", r.task.ID))
	switch {
	case err != nil:
		return nil, err
	case cmp.Or(wire.ReadTask(state).Created, r.task.Created) != r.task.Created:
		return nil, &commands.ServerError{Code: wire.CodeInvalidParams, Message: "the task's id now belongs to another task"}
	case r.method == wire.GetTask:
		return state, nil
	}
	return r.send(ctx, borrowed, r.method, r.params)
}

func (r taskRequest) send(ctx context.Context, borrowed, method string, params []byte) (json.RawMessage, error) {
	c := &Call{Context: ctx, Method: method, Params: params, name: r.task.ID, session: borrowed, awaitsTask: method == wire.TaskResult}
	modern := r.session.core.protocol().modern
	if modern || method == wire.TaskResult { // no other legacy request causes questions
		options := *r.options
		if relay := bridge.Options(&options).Relay; relay != nil {
			bridge.Options(&options).Relay = &bridge.Relay{Serve: relay.Serve, Capabilities: relay.Capabilities, LogLevel: relay.LogLevel}
		}
		c.Options, c.allowsTask = &options, modern
	}
	return r.session.Do(c)
}

func isRefusal(err error) bool { return commands.OutcomeOf(err) == commands.OutcomeServerError }

// IsUnknownTask reports whether an error to tasks/get says that the server does not have the task.
func IsUnknownTask(err error) bool {
	refusal, ok := errors.AsType[*commands.ServerError](err)
	return ok && (refusal.Code == wire.CodeInvalidParams || refusal.Code == wire.CodeMethodNotFound || refusal.Code == wire.CodeLegacyNotFound)
}
