package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// How a job is sent, and what follows from its outcome.

// A call waits this long at most to learn whether its session has lost state. Then it is taken as lost.
const (
	postponeStep = 10 * time.Millisecond
	maxPostponed = 2 * time.Second
)

// target is where an actor runs a job.
type target struct {
	peer      *client.Session
	instance  *instance
	catalogue *client.Catalogue
	// These come from the entry.
	shared, remote, retryIdempotent bool
}

// sending is one try to have a server run a job.
type sending struct {
	peer     *client.Session
	instance *instance
	remote   bool
	call     *client.Call // of a tool
	// wrote says that it counts as a write in the session's record.
	wrote bool
	// loss is above 0 if the result must say that the server has restarted.
	loss int
	// mayRepeat says that the entry and the tool's marks allow a second run.
	mayRepeat bool
}

// start sends the job's request. It is called by the actor, and does not block.
func (j *job) start(on target) {
	a := j.actor
	a.load.running.Add(1)
	j.runningOn.Store(a)
	j.sending = sending{peer: on.peer, instance: on.instance, remote: on.remote}
	if j.options.OnElicitation == nil && !j.rt.noElicit {
		j.options.OnElicitation = j.binding.ask
	}
	if relay := bridge.Options(&j.options).Relay; relay != nil && len(relay.InputResponses) > 0 {
		confined := *relay
		confined.InputResponses = j.withAllowedRoots(relay.InputResponses)
		bridge.Options(&j.options).Relay = &confined
	}

	var tool *client.Tool
	var err error
	if j.tool != nil {
		tool, err = j.admitCall(on)
	} else {
		err = j.admitRequest(on)
	}
	switch {
	case errors.Is(err, errUndecided):
		j.postpone()
		return
	case err != nil:
		j.finished(callerr.NotSent(err))
		return
	case tool != nil:
		j.sending.call = &client.Call{
			Context: j.contextOn(on), Tool: tool, Arguments: j.tool.Arguments, Options: &j.options, TakesTask: true, Done: j.called,
		}
		on.peer.Start(j.sending.call)
		return
	}

	if j.task != nil && j.method == wire.TaskResult {
		j.stopRunning() // it only waits, for as long as the task takes
	}
	ctx := j.contextOn(on)
	a.inBackground(j, func() {
		resolve, err := j.request(ctx, on.peer, on.catalogue)
		if j.finished(err) {
			j.record(commands.OutcomeOK, nil)
			resolve()
		}
	})
}

// postpone gives the job to its actor again in a moment. When a server forgets its
// HTTP session, the calls in flight come back unsent one by one. The first of them
// must not take the others for writes that ran.
func (j *job) postpone() {
	j.postponed += postponeStep
	j.actor.inBackground(j, func() {
		if !backoff.Sleep(j.cmd.Context(), postponeStep) {
			j.finished(callerr.NotSent(j.cmd.Context().Err()))
			return
		}
		j.stopRunning()
		if !j.actor.mail.Put(j) {
			j.leave()
			j.reroute(loginUnknown)
		}
	})
}

// admitCall checks a tool call against the running server's own listing, and against what its session has lost.
func (j *job) admitCall(on target) (*client.Tool, error) {
	a := j.actor
	tool := on.catalogue.Tool(j.name)
	if tool == nil || (j.guessed && !j.rt.board.ownsName(a.row.entry, j.name)) {
		return nil, commands.ErrUnknownTool
	}
	j.guessed, j.entries = false, j.entries[:1] // its server is found
	j.write = !tool.ReadOnly
	if !j.mayRunOn(on) {
		return nil, errMoved
	}
	if a.load.tasks.followed.Load() >= maxTasks {
		return nil, fmt.Errorf("%w: %d calls wait for its tasks", commands.ErrBusy, maxTasks)
	}
	if tool.TaskSupport != "" && j.options.Caller == "" {
		j.options.Caller = rand.Text() // so that the call and the requests about its task count as one caller
	}
	if admit := bridge.Options(&j.options).Admit; admit != nil {
		var refusal error
		panicked := guard.Run(a.log, "Admit", func() { refusal = admit(*tool.Tool) })
		if err := cmp.Or(panicked, refusal); err != nil {
			return nil, err
		}
	}

	if err := j.checkForLoss(on); err != nil {
		return nil, err
	}
	j.sending.mayRepeat = on.retryIdempotent && (tool.ReadOnly || tool.Idempotent)
	return tool, nil
}

// admitRequest is admitCall for any other job. Its result has no place to tell of a loss, so only a write is checked for one.
func (j *job) admitRequest(on target) error {
	if atHolder := j.task != nil && j.task.atHolder; !atHolder && !j.mayRunOn(on) {
		return errMoved
	}
	if j.write {
		return j.checkForLoss(on)
	}
	return nil
}

// checkForLoss refuses the job, or notes it in its session's record.
func (j *job) checkForLoss(on target) error {
	loss, err := j.binding.state.begin(on.instance, j.write, j.lossesTold, j.postponed < maxPostponed)
	if err != nil {
		return err
	}
	j.sending.loss = loss
	j.sending.wrote = j.write && !on.instance.stateless
	return nil
}

// mayRunOn reports whether the instance is still one that the job's session may use.
func (j *job) mayRunOn(on target) bool {
	r := j.actor.row
	// Even at a stateless server, a call that is no guest's can leave a cookie in the connection.
	if !on.instance.stateless || (on.remote && r.user.Load() == j.binding.session.user) {
		setOnce(&on.instance.called)
	}
	return on.instance.stateless || on.shared || r.mayRun(j.binding.session, j.write)
}

// contextOn marks the request of a guest, so that it has its own cookies and not the connection's login.
func (j *job) contextOn(on target) context.Context {
	u := j.binding.session.user
	if !on.remote || on.shared || j.actor.row.user.Load() == u {
		return j.ctx
	}
	return transport.AsGuest(j.ctx, j.binding.guest.Load())
}

func (j *job) called(raw json.RawMessage, err error) {
	if started := j.sending.call.Started; started != nil {
		j.taskStarted(raw, started)
	} else if j.finished(err) {
		j.succeed(raw)
	}
}

// finished takes the outcome of a sending, and reports whether it is a success
// that the caller must now give as the reply.
func (j *job) finished(err error) bool {
	j.stopRunning()
	if err == nil {
		if j.sending.wrote {
			j.binding.state.settleWrite(j.sending.instance, true)
		}
		j.leave()
		return true
	}

	unsent := errors.Is(err, commands.ErrNotSent)
	again := j.useAnotherTry(err)
	mayHaveWritten := j.sending.wrote && !unsent && !again
	if j.sending.wrote {
		j.binding.state.settleWrite(j.sending.instance, mayHaveWritten)
	}
	// The actor sends it on its next connection, or gives it back if it has retired.
	if again && !errors.Is(err, errMoved) && j.actor.mail.Put(j) {
		return false
	}
	j.leave()
	switch {
	case again && (errors.Is(err, errMoved) || j.actor.hasMoved.Load()):
		j.reroute(loginUnknown)
	case unsent && (errors.Is(err, j.unknown()) || errors.Is(err, commands.ErrNeedsAuth)):
		j.passOn(err)
	case mayHaveWritten && errors.Is(err, commands.ErrUnavailable) && j.sending.peer.Err() != nil:
		j.fail(fmt.Errorf("%w; %w", err, j.binding.state.endedWith(j.sending.instance)))
	default:
		j.fail(err)
	}
	return false
}

// useAnotherTry reports whether a failed job goes to another connection, and counts that.
func (j *job) useAnotherTry(err error) bool {
	switch {
	case !errors.Is(err, commands.ErrUnavailable) && !errors.Is(err, errMoved):
		return false
	case errors.Is(err, commands.ErrNotSent):
		j.resends++
		return j.resends <= maxResends
	case j.sending.mayRepeat && !j.repeated:
		j.repeated = true
		return true
	}
	return false
}
