package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// How a client's call becomes a task. For a client that takes none, the runtime follows the task instead.

// heldResultLife is how long the gateway holds a result that it has made a task of.
const heldResultLife = time.Hour

var errTooManyTasks = access.OverLimit("tasks", "too many of your tasks are open: fetch their results, or cancel them")

var droppedResult = registry.ErrorResult("The call has run, but its result was dropped: your tasks' results are over the gateway's limit of memory.").Raw

// asksForTask reports whether r is a legacy call that must be answered with a task.
func (r *request) asksForTask() bool {
	return !jsonx.IsNull(r.Params.Task) && adapt.HasLegacyTasks(r.Version()) && r.offersTasks()
}

// offersTasks holds unless r's client is served one server that has none.
func (r *request) offersTasks() bool {
	if _, known := r.servedAlone(); !known {
		return true
	}
	hasSupport := func(tool commands.Tool) bool { return tool.TaskSupport != "" }
	return r.hasTasksExtension(r.Server) || slices.ContainsFunc(r.catalogue.Lists[r.Server].Tools, hasSupport)
}

// hasTasksExtension reports whether a server may run any call as a task.
func (r *request) hasTasksExtension(server string) bool {
	status, _ := r.view.Status(server)
	_, declared := status.Capabilities.Extensions[wire.TasksExtension]
	return declared && wire.IsModern(status.Protocol)
}

// withTaskSupport says in a legacy client's definition how the tool can be called through the gateway.
// "required" is kept only for a client that declares tasks, since others refuse to call such a tool at all.
func (r *request) withTaskSupport(tool *commands.Tool, definition json.RawMessage) json.RawMessage {
	if r.Modern || definition == nil {
		return definition
	}
	isNeedlesslyRequired := tool.TaskSupport == commands.TaskRequired && !r.Capabilities.LegacyTasks
	if isNeedlesslyRequired || (adapt.HasLegacyTasks(r.Version()) && r.hasTasksExtension(tool.Server)) {
		return adapt.OptionalTask(definition)
	}
	return definition
}

// hidingTask keeps a task's id out of its questions. A client would set its answer aside for a task that it does not have.
func hidingTask(inner commands.CallOption) commands.CallOption {
	return func(o *commands.CallOptions) {
		inner(o)
		relay := *bridge.Options(o).Relay
		ask := relay.Serve
		relay.Serve = func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
			return ask(ctx, method, adapt.Unrelated(params))
		}
		bridge.Options(o).Relay = &relay
	}
}

// taskStart is a call whose task, if it gets one, goes to the client.
type taskStart struct {
	tasks *tasks
	r     *request
	// returned is closed once the call has returned. started is then set if it began a task.
	returned chan struct{}
	started  atomic.Pointer[task]
}

// prepare returns nil if the client is to get the tool's result. tool is nil for a meta-tool.
func (ts *tasks) prepare(r *request, tool *commands.Tool) (*taskStart, error) {
	switch {
	case r.host != nil, r.Modern && tool == nil:
		return nil, nil
	case r.Modern && !r.Capabilities.Tasks && tool.TaskSupport == commands.TaskRequired:
		return nil, serve.ErrNeedsTasks
	case r.Modern:
		if !r.Capabilities.Tasks || !ts.book.hasRoom(r) { // such a client takes a result at any time
			return nil, nil
		}
	case !r.asksForTask():
		return nil, nil
	case !jsonx.IsObject(r.Params.Task):
		return nil, serve.InvalidParams(`"task" must be an object`)
	case tool == nil || (tool.TaskSupport == "" && !r.hasTasksExtension(tool.Server)):
		return nil, &wire.Error{Code: wire.CodeMethodNotFound, Message: "this tool cannot be called as a task"}
	case !ts.book.hasRoom(r):
		return nil, errTooManyTasks
	}
	return &taskStart{tasks: ts, r: r, returned: make(chan struct{})}, nil
}

// option detaches the call. What a legacy server sends for it afterwards has no request to go with.
func (s *taskStart) option(inner commands.CallOption) commands.CallOption {
	return func(o *commands.CallOptions) {
		inner(o)
		o.Detach = true
		relay, duringCall := *bridge.Options(o).Relay, *o
		serveDuringCall := relay.Serve
		bridge.Options(o).Relay = &relay
		relay.Serve = func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
			if wire.RelatedTask(params) != "" { // it can overtake the call's result
				select {
				case <-s.returned:
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}
			if t := s.started.Load(); t != nil {
				return s.tasks.askOutsideRequest(ctx, s.r, t, method, params)
			}
			return serveDuringCall(ctx, method, params)
		}
		if !s.r.Modern {
			relay.Task = s.r.Params.Task
		}
		if o.OnProgress != nil {
			o.OnProgress = func(p commands.Progress) {
				if t := s.started.Load(); t != nil {
					s.notify(t, wire.Progress, s.r.progressParams(p))
				} else {
					duringCall.OnProgress(p)
				}
			}
		}
		if o.OnLog != nil {
			o.OnLog = func(m commands.LogMessage) {
				if t := s.started.Load(); t == nil {
					duringCall.OnLog(m)
				} else if isWanted(m, s.r.LogLevel()) && (m.Tied || s.r.hasTargetToItself()) {
					s.notify(t, wire.Log, serve.Encode(m))
				}
			}
		}
	}
}

// notify does nothing for a modern client, whose notifications end with its request.
func (s *taskStart) notify(t *task, method string, params json.RawMessage) {
	if !s.r.Modern {
		s.r.Session.Notices.PutRaw(method, adapt.RelatedTo(params, t.id))
	}
}

// finish takes what the call returned. If that is a task, it returns it and the result that tells the client.
func (s *taskStart) finish(ctx context.Context, res *commands.Result) (announcement serverResult, t *task) {
	defer close(s.returned)
	if res == nil || res.Task == nil {
		return serverResult{}, nil
	}
	r, state := s.r, wire.ReadTask(res.Raw)
	t = s.tasks.name(ctx, r, taskReference{Task: *res.Task, Modern: wire.ResultType(res.Raw) == wire.ResultTask, Restarted: res.Restarted})
	s.tasks.book.enter(r, t.id, &state, r.Size)
	s.started.Store(t)

	state.ID = t.id
	raw := adapt.TaskID(res.Raw, t.id)
	switch {
	case r.Modern && !t.Modern:
		state.Status = wire.TaskWorking // any other would need details, which tasks/get has
		raw = prepend(`"resultType":"task"`, serve.Encode(state)).Join()
	case !r.Modern && t.Modern:
		raw = legacyAnnouncement(&state)
	}
	return serverResult{raw, wire.ResultTask}, t
}

func legacyAnnouncement(state *wire.Task) json.RawMessage {
	return serve.Encode(map[string]wire.LegacyTask{"task": state.Legacy()})
}

// hold makes a task of a result, for a legacy client that has asked for one. A modern server need not start any.
func (ts *tasks) hold(ctx context.Context, r *request, c *toolCall, result json.RawMessage) serve.Result {
	reference := commands.Task{Version: hidden.TaskVersion, Server: c.Server, Tool: c.Tool, ID: rand.Text()}
	reference.Created = time.Now().UTC().Format(time.RFC3339)
	t := ts.name(ctx, r, taskReference{Task: reference, Held: true})
	state := t.heldState(wire.TaskWorking) // the protocol has every task begin so
	ts.book.enter(r, t.id, &state, 0)
	if !ts.book.keepResult(r.Caller.User, t.id, result) {
		ts.book.keepResult(r.Caller.User, t.id, droppedResult)
	}
	return serve.Result{legacyAnnouncement(&state)}
}

func (t *task) heldState(status string) (state wire.Task) {
	state.ID, state.Status, state.Created, state.Updated = t.id, status, t.Created, t.Created
	state.TTL, state.PollInterval = new(float64(heldResultLife.Milliseconds())), 1
	return state
}
