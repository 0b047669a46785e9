package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// maxResends bounds how often a job that never arrived is carried over to another
// connection, so that a server which dies at once cannot keep it for ever.
const maxResends = 8

// job is a command that needs a connection. One goroutine has it at a time: the
// manager, an actor, or whichever finishes its request.
type job struct {
	rt      *Runtime
	cmd     commands.McpCommand
	ctx     context.Context
	owner   commands.Owner
	options commands.CallOptions
	method  string
	// name is a tool's if tool is set, a prompt's if prompt is, and else a server's.
	name   string
	tool   *commands.CallTool
	prompt bool
	// request runs any other command, and returns what gives its reply.
	request func(context.Context, *client.Session, *client.Catalogue) (resolve func(), err error)
	size    int      // of its arguments
	task    *taskJob // nil unless it is about a task, or has started one

	// entries are those that may be able to run it. It is at the first.
	entries   []*entry
	onlyEntry [1]*entry // backs entries in the usual case
	guessed   bool      // the tool is not listed, and its server is being sought by prefix
	binding   *binding
	// lossesTold is how many losses of state its session knew of when the job came in.
	lossesTold int
	actor      *actor
	unwatch    func() bool
	// These two point at the actor while the job counts in its load. After a panic
	// it is not known who has the job, so whoever comes first takes it out.
	admittedBy, runningOn atomic.Pointer[actor]

	write   bool    // the running server does not mark the tool read-only, or the method is not known
	sending sending // the latest

	resends   int
	postponed time.Duration
	repeated  bool
	trace     callTrace
}

// forward gives the job to the actor of a binding's row. Only the manager calls it.
func (j *job) forward(bd *binding) { j.forwardTo(bd.row.actor, bd) }

func (j *job) forwardTo(a *actor, bd *binding) {
	if j.binding != bd { // one that comes back to its binding keeps what it knew at first
		j.binding = bd
		j.lossesTold = bd.state.lossesTold()
	}
	j.actor = a
	if err := a.load.admit(j.size); err != nil {
		a.noteJobEnded()
		j.refuse(err)
		return
	}
	bd.calls.Add(1)
	j.admittedBy.Store(a)
	if !a.mail.Put(j) {
		j.leave()
		j.refuse(j.rt.manager.whyGone())
	}
}

// refuse fails a job that no actor took, without running the host's telemetry on the manager.
func (j *job) refuse(reason error) {
	if j.rt.telemetry != nil {
		go j.fail(callerr.NotSent(reason))
	} else {
		j.fail(callerr.NotSent(reason))
	}
}

func (j *job) unknown() error {
	switch {
	case j.tool != nil:
		return commands.ErrUnknownTool
	case j.prompt:
		return commands.ErrUnknownPrompt
	}
	return commands.ErrUnknownServer
}

// reroute gives a job that has left its actor back to the manager. login is what
// has been learnt of its user's login, if anything.
func (j *job) reroute(login loginState) {
	if !j.rt.manager.mail.Put(rerouteMsg{j, login}) {
		j.fail(callerr.NotSent(commands.ErrClosed))
	}
}

// passOn finds another place for a job that has left its actor unsent, or fails it with err.
func (j *job) passOn(err error) {
	switch {
	case errors.Is(err, commands.ErrNeedsAuth) && j.isGuest():
		j.reroute(loginOwn) // a connection of the user's own can have their login
	case len(j.entries) > 1:
		j.entries = j.entries[1:]
		j.reroute(loginUnknown)
	default:
		j.fail(err)
	}
}

// isGuest reports whether the job is at a remote connection that is not its user's.
func (j *job) isGuest() bool {
	b := j.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	return j.actor.row.hasGuest(j.binding.session)
}

// leave gives up the job's place at its actor.
func (j *job) leave() {
	a := j.admittedBy.Swap(nil)
	if a == nil {
		return
	}
	now := int64(j.rt.board.now())
	advance(&j.binding.usedAt, now)
	advance(&a.load.lastJobEnd, now)
	a.load.leave(j.size)
	j.binding.calls.Add(-1) // after the actor's count, as [row.worksForOthers] needs
	a.noteJobEnded()
}

// advance moves a time on, unless it is within a tenth of a millisecond. Under load
// that spares most calls a write to memory that other cores read.
func advance(at *atomic.Int64, now int64) {
	if now-at.Load() > int64(100*time.Microsecond) {
		at.Store(now)
	}
}

// noteJobEnded wakes the actor if it has something to do once a job has ended.
func (a *actorCore) noteJobEnded() {
	if a.load.reportEnds.Load() {
		a.send(jobEndedMsg{})
	}
}

func (j *job) stopRunning() {
	if a := j.runningOn.Swap(nil); a != nil {
		a.load.running.Add(-1)
	}
}

// abandon answers a job whatever has become of it.
func (j *job) abandon(err error) {
	j.stopRunning()
	j.leave()
	j.cmd.Fail(j.named(err))
}

func (j *job) succeed(raw json.RawMessage) {
	result := commands.NewResult(raw)
	result.Restarted = j.sending.loss > 0
	if result.Restarted && j.hasCaller() {
		j.binding.state.resultTold(j.sending.loss)
	}
	if j.task != nil && j.task.follower == nil {
		result.Task = &j.task.Task
	}
	if result.IsError {
		j.record(commands.OutcomeToolError, nil)
	} else {
		j.record(commands.OutcomeOK, nil)
	}
	if j.tool != nil {
		j.tool.Resolve(result, nil)
	} else {
		j.task.awaiter.Resolve(result, nil)
	}
}

func (j *job) fail(err error) {
	if lost, ok := errors.AsType[*stateLost](err); ok && j.hasCaller() {
		lost.delivered()
	}
	if j.repeated && errors.Is(err, commands.ErrNotSent) {
		err = &secondRun{laterFailure{err}}
	}
	err = j.named(err)
	if j.actor != nil {
		err = j.actor.masker.Error(err)
	}
	j.record(commands.OutcomeOf(err), err)
	j.cmd.Fail(err)
}

// hasCaller reports whether anybody still waits for the reply, and so will learn what it says.
func (j *job) hasCaller() bool { return j.cmd.Context().Err() == nil }

func (j *job) named(err error) error {
	return fmt.Errorf("%s: %w", text.Line(text.Cut(j.name, 128)), err)
}

// laterFailure is part of the error of a call that was sent, and then failed because a later request did.
type laterFailure struct{ reason error }

// Is says that the call's outcome is unknown, even if the later request was not
// sent. All else that the reason matches still holds.
func (e laterFailure) Is(target error) bool {
	if target == commands.ErrNotSent {
		return false
	}
	return target == commands.ErrOutcomeUnknown || errors.Is(e.reason, target)
}

// secondRun is a failure to repeat a call whose first run may have happened.
type secondRun struct{ laterFailure }

func (e *secondRun) Error() string {
	return fmt.Sprintf("%v: the server went away, and the repeat was %v", commands.ErrOutcomeUnknown, e.reason)
}

func (e *secondRun) As(target any) bool { return errors.As(e.reason, target) }
