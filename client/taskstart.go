package client

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// How a tool call becomes a task.

const (
	// maxTaskID keeps a reference small.
	maxTaskID = 4 << 10
	// detachedTTL is how long a legacy server is asked to keep a task that nobody follows yet.
	detachedTTL = 24 * time.Hour
)

// StartedTask is a task that a call has started. The caller owes it a Release.
type StartedTask struct {
	Task commands.Task
	// State is what the server said of it at first.
	State wire.Task

	calls *pendingCalls
	call  *Call
}

// offerTask lets the server run a tool call as a task, if both sides can.
func (c *Call) offerTask(agreed *protocol, total time.Duration) error {
	relay := c.relay()
	if agreed.modern {
		if relay != nil && relay.Rounds { // a modern client of a proxy's speaks for itself
			c.allowsTask = wire.DeclaresTasks(relay.Capabilities)
		} else {
			_, c.allowsTask = agreed.server.Capabilities.Extensions[wire.TasksExtension]
		}
		return nil
	}

	support := c.Tool.TaskSupport
	c.allowsTask = support == commands.TaskRequired || (support == commands.TaskOptional && c.Options.Detach)
	if !c.allowsTask {
		return nil
	}
	ttl := total
	if c.Options.Detach {
		ttl = max(ttl, detachedTTL)
	}
	params := fmt.Appendf(nil, `{"ttl":%d}`, ttl.Milliseconds())
	if relay != nil && !jsonx.IsNull(relay.Task) {
		params = relay.Task
	}
	if !jsonx.IsObject(params) || !jsonx.Valid(params) {
		return fmt.Errorf("%w: the task's params must be one JSON object", commands.ErrInvalidArguments)
	}
	c.Params = fmt.Appendf(nil, `%s,"task":%s`, c.Params, params)
	return nil
}

// onTaskStarted gives c the result that starts its task.
func (r *receiver) onTaskStarted(c *Call, result json.RawMessage) {
	state := wire.ReadTask(result)
	if state.ID == "" || len(state.ID)+len(state.Created) > maxTaskID {
		r.calls.finish(c, nil, fmt.Errorf("%w: the server started a task, and gave no usable id for it", commands.ErrOutcomeUnknown))
		return
	}
	started := &StartedTask{State: state, calls: r.calls, call: c, Task: commands.Task{
		Version: hidden.TaskVersion, Server: c.Tool.Server, Tool: c.Tool.Name, ID: state.ID, Created: state.Created,
	}}
	if !r.core.protocol().modern {
		started.Task.HTTPSession = transport.SessionID(r.core.conn)
	}
	if r.calls.noteTaskStarted(c, started) {
		r.calls.deliver(c, result, nil)
	}
}

// noteTaskStarted reports whether c is owed its outcome. A legacy task's questions, logs and
// progress come outside any request, so its call stays pending to take them, with no time limit.
func (p *pendingCalls) noteTaskStarted(c *Call, started *StartedTask) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.finished || c.isBetweenRounds() {
		return false
	}
	if p.core.protocol().modern {
		p.removeLocked(c)
		c.Started = started
		return true
	}
	c.Started = started
	if c.unwatch != nil {
		c.unwatch()
	}
	if c.Options.OnProgress != nil || c.Options.OnLog != nil {
		c.queueCallback(p.core.log, func() {}) // makes the queue, which deliver reads without the lock
	}
	c.stopGathering = func() {} // it awaits no reply
	p.standing++
	p.noteDrainedLocked()
	return true
}

// Release says that the task has ended, or is of no more interest.
func (t *StartedTask) Release() { t.calls.remove(t.call) }

// keepSessionForTasksLocked saves the session from being deleted, if a task in it is still wanted.
// A task that is followed is wanted by the next connection, unless the runtime closes.
func (p *pendingCalls) keepSessionForTasksLocked(closing bool) {
	for _, c := range p.byID {
		if c.Started != nil && (c.Options.Detach || !closing) {
			transport.KeepSession(p.core.conn)
			return
		}
	}
}

// viaTask returns the request that a legacy server's message belongs to, if it names a task.
// Whoever waits for the task's result goes before whoever detached it. Otherwise it returns via.
func (p *pendingCalls) viaTask(params json.RawMessage, via int64) int64 {
	task := wire.RelatedTask(params)
	if task == "" {
		return via
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.byID[via]; c != nil && c.session != "" {
		return via
	}
	var awaiter, detached int64
	for id, c := range p.byID {
		switch {
		case c.awaitsTask && c.name == task && c.session == "" && (awaiter == 0 || id == via):
			awaiter = id
		case c.Started == nil || c.Started.Task.ID != task:
		case c.Options.Detach:
			detached = id
		default:
			return id
		}
	}
	return cmp.Or(awaiter, detached, via)
}
