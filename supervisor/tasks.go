package supervisor

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// The commands about tasks, and how they find the instance that has one.

// AwaitTask returns the result of a task that a call with [commands.Detach] has started, in this
// runtime or another. It goes on through reconnects. The end of ctx does not cancel the task.
// If the server has forgotten the task, the error matches [commands.ErrOutcomeUnknown].
func (v *View) AwaitTask(ctx context.Context, task commands.Task, opts ...commands.CallOption) (*commands.Result, error) {
	return do(v, commands.NewAwaitTask(v.own(ctx), task, opts...))
}

// TaskStatus asks once how far a task has come.
func (v *View) TaskStatus(ctx context.Context, task commands.Task) (commands.TaskStatus, error) {
	raw, err := bridgeView{v}.TaskRequest(ctx, task, wire.GetTask, nil)
	if client.IsUnknownTask(err) {
		err = fmt.Errorf("%s: %w", task.Server, callerr.OutcomeUnknown(client.ErrTaskForgotten))
	}
	if err != nil {
		return commands.TaskStatus{}, err
	}
	state := wire.ReadTask(raw)
	return commands.TaskStatus{State: commands.TaskState(state.Status), Message: state.Message, Raw: raw}, nil
}

// CancelTask asks the server to stop a task. The server may still finish it.
func (v *View) CancelTask(ctx context.Context, task commands.Task) error {
	_, err := bridgeView{v}.TaskRequest(ctx, task, wire.CancelTask, nil)
	return err
}

// TaskRequest implements [bridge.View].
func (v bridgeView) TaskRequest(ctx context.Context, task commands.Task, method string, inputResponses json.RawMessage, opts ...commands.CallOption) (json.RawMessage, error) {
	return do(v.View, bridge.NewTaskRequest(v.own(ctx), task, method, inputResponses, opts...))
}

// taskJob is the part of a job that is about a task.
type taskJob struct {
	commands.Task
	// atHolder says that the job was sent to the row that has its user's task, whichever session's that is.
	atHolder bool
	// onBehalfOf is set for a follower's request, which must not bring an ended session back.
	onBehalfOf *binding
	// follower is set if the job lasts until the task ends.
	follower *follower
	awaiter  *commands.AwaitTask // the job's command, if it is one
}

// requestAboutTask is the work of a [bridge.TaskRequest]. It notes what the answer shows.
func (j *job) requestAboutTask(ctx context.Context, peer *client.Session, c *bridge.TaskRequest) (json.RawMessage, error) {
	raw, err := peer.TaskRequest(ctx, c.Task, c.Method, j.withAllowedRoots(c.InputResponses), &j.options)
	records, key := &j.actor.load.tasks, keyOf(j.owner.User, c.Task)
	answered := err == nil || commands.OutcomeOf(err) == commands.OutcomeServerError
	switch {
	case c.Method == wire.GetTask && err == nil:
		state := wire.ReadTask(raw)
		records.keep(key, j.newTaskRecord(nil), &state)
		// A legacy task that has ended still has its result to give.
		if state.Status == wire.TaskCancelled || (state.HasEnded() && wire.IsModern(peer.InitializeResult().ProtocolVersion)) {
			records.noteEnded(key)
		}
	case c.Method == wire.GetTask && client.IsUnknownTask(err),
		c.Method == wire.TaskResult && answered,
		c.Method == wire.CancelTask && err == nil:
		records.noteEnded(key)
	}
	return raw, err
}

func (j *job) newTaskRecord(started *client.StartedTask) *taskRecord {
	r := &taskRecord{binding: j.binding, started: started}
	if !j.sending.remote {
		r.process = j.sending.peer
	}
	return r
}

// taskStarted takes the outcome of a tool call that the server runs as a task. From here
// on the call is never sent again, and no longer counts against the server's limits.
func (j *job) taskStarted(raw json.RawMessage, started *client.StartedTask) {
	records, key := &j.actor.load.tasks, keyOf(j.owner.User, started.Task)
	j.task = &taskJob{Task: started.Task}
	if j.options.Detach {
		records.keep(key, j.newTaskRecord(started), &started.State)
		j.finished(nil)
		j.succeed(raw)
		return
	}
	f := &follower{job: j, started: started, release: records.follow(key, j.newTaskRecord(started))}
	j.task.follower = f
	j.finished(nil)
	if !j.rt.manager.mail.Put(rerouteMsg{job: j}) {
		f.finish(nil, commands.ErrClosed)
	}
}

// dispatchAboutTask starts a job's follower, or sends the job to the row that has its task.
func (m *manager) dispatchAboutTask(j *job) {
	if err := j.task.Validate(); err != nil && j.tool == nil {
		j.refuse(fmt.Errorf("%w: %w", commands.ErrInvalidArguments, err))
		return
	}
	if f := j.task.follower; f != nil {
		m.startFollower(f)
		return
	}
	holder, bd := m.board.holderOf(j)
	j.task.atHolder = holder != nil
	switch {
	case holder != nil:
		j.forwardTo(holder, bd)
	case j.task.onBehalfOf != nil && j.task.onBehalfOf.ended:
		j.refuse(errAfterSession)
	default:
		m.place(j)
	}
}

// holderOf finds the job's entry, and the actor there that has its user's task, if any does.
func (b *board) holderOf(j *job) (*actor, *binding) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	j.entries = b.candidates(nil, j)
	for _, e := range j.entries {
		for _, r := range e.rows {
			if bd := r.actor.load.tasks.bindingOf(keyOf(j.owner.User, j.task.Task)); bd != nil {
				return r.actor, bd
			}
		}
	}
	return nil, nil
}

// sweepTaskRows ends the rows that only a task has kept, once that is over. It runs inside [manager.change].
func (m *manager) sweepTaskRows() (someStay bool) {
	var over []*row
	for _, e := range m.board.entries {
		for _, r := range e.rows {
			switch {
			case !r.actor.load.keptForTasks || len(r.bindings) > 0:
			case r.isIdle():
				over = append(over, r)
			default:
				someStay = true
			}
		}
	}
	for _, r := range over {
		m.endRow(r, ending{reason: commands.EndedByIdleness, finishCalls: true})
	}
	return someStay
}

// hasOpenTask reports whether the session has a task at its row. The caller holds the board's lock.
func (bd *binding) hasOpenTask() bool { return bd.row != nil && bd.row.hasOpenTaskOf(bd) }

func (r *row) hasOpenTaskOf(bd *binding) bool {
	return r.actor.load.tasks.anyOpenOf(func(other *binding) bool { return other == bd })
}

// hasWantedTask reports whether a row has a task of a session that goes on. The caller holds the board's lock.
func (r *row) hasWantedTask() bool {
	return r.actor.load.tasks.anyOpenOf(func(bd *binding) bool { return !bd.ended })
}
