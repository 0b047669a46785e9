package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// shortestOutage is how long a task outlasts a server that does not answer, whatever its call timeout.
	shortestOutage = 5 * time.Minute
	// cancelWait is how long a call's reply waits for its task to be cancelled, so that
	// a host which then closes has cancelled it. cancelLimit is how long that is tried.
	cancelWait, cancelLimit = 500 * time.Millisecond, 30 * time.Second
	// maxRefusedUpdates is how often a server may refuse the answer to one question.
	maxRefusedUpdates = 3
)

// follower takes a job through to the end of its task. Each of its requests is a job of its own,
// which the manager routes anew. So the task outlives connections, and holds no place between polls.
type follower struct {
	job *job
	// These two are set if the job's own call has started the task, which then ends with the job.
	started *client.StartedTask
	release func()

	timeouts config.Timeouts
	remote   bool

	lastAnswer atomic.Int64            // by the runtime's clock
	binding    atomic.Pointer[binding] // the job's session's, once that is known
}

func (m *manager) startFollower(f *follower) {
	j := f.job
	m.board.mu.RLock()
	e := m.board.entries[j.task.Server]
	if e != nil {
		f.timeouts, f.remote = e.server.Timeouts, e.sharing.remote
	}
	m.board.mu.RUnlock()
	if j.options.Timeout > 0 {
		f.timeouts.Total = j.options.Timeout
	}
	switch {
	case f.started == nil && e == nil:
		j.refuse(fmt.Errorf("%w %q", commands.ErrUnknownServer, j.task.Server))
	case f.started == nil && m.unanswered.Load() >= maxUnanswered:
		j.refuse(commands.ErrBusy)
	case f.started == nil:
		m.unanswered.Add(1)
		f.release = func() { m.unanswered.Add(-1) }
		m.background.Go(f.run)
	default:
		m.background.Go(f.run)
	}
}

func (f *follower) run() {
	j := f.job
	var result json.RawMessage
	var err error
	panicked := guard.Run(j.rt.log, "following a task", func() { result, err = f.follow() })
	err = cmp.Or(panicked, err)

	isOver := err == nil || commands.OutcomeOf(err) == commands.OutcomeServerError || errors.Is(err, client.ErrTaskForgotten)
	if f.started == nil || isOver {
		f.finish(result, err)
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(j.ctx), cancelLimit)
	defer stop()
	cancellation := f.post(ctx, wire.CancelTask, nil)
	select {
	case <-cancellation.Reply():
		f.finish(nil, err)
	case <-time.After(cancelWait):
		f.finish(nil, err)
		_, _ = cancellation.Wait() // nobody is left to tell
	}
}

func (f *follower) follow() (json.RawMessage, error) {
	j := f.job
	j.startSpan()
	f.lastAnswer.Store(int64(j.rt.board.now()))
	f.binding.Store(j.binding)
	ctx, stop := context.WithCancelCause(j.ctx)
	defer stop(nil)
	defer context.AfterFunc(j.rt.forced, func() { stop(commands.ErrClosed) })()
	if f.started != nil && f.timeouts.Total > 0 {
		late := time.AfterFunc(f.timeouts.Total, func() { stop(fmt.Errorf("%w after %v in all", commands.ErrTimeout, f.timeouts.Total)) })
		defer late.Stop()
	}

	result, err := client.FollowTask(ctx, j.task.Task, f.started, f.options(), f.send)
	if err != nil && ctx.Err() != nil {
		err = cmp.Or(j.ctx.Err(), context.Cause(ctx))
	}
	return result, err
}

// options are the job's. Its questions are its own session's, whichever session started the task.
func (f *follower) options() commands.CallOptions {
	j := f.job
	options := j.options
	if options.OnElicitation == nil && !j.rt.noElicit {
		options.OnElicitation = func(q *commands.Elicitation) { j.rt.ask(j.owner, q) }
	}
	return options
}

// sentRequest is a request of a follower's, and the job that carries it.
type sentRequest struct {
	*bridge.TaskRequest
	job *job
}

// post hands a request to the manager. It goes by mail, since the command channel is shut during a Shutdown.
func (f *follower) post(ctx context.Context, method string, inputResponses json.RawMessage) sentRequest {
	j := f.job
	cmd := bridge.NewTaskRequest(ctx, j.task.Task, method, inputResponses)
	request := newJob(j.rt, cmd)
	request.options = f.options()
	request.options.OnProgress = nil // the follower reports it
	request.task.onBehalfOf = f.binding.Load()
	request.reroute(loginUnknown)
	return sentRequest{cmd, request}
}

// send is the follower's [client.TaskSender]. No request about a task runs a tool, so each can be repeated.
func (f *follower) send(ctx context.Context, method string, inputResponses json.RawMessage) (json.RawMessage, *client.Session, error) {
	b := f.job.rt.board
	outage := max(f.timeouts.Call, shortestOutage)
	began := b.now()
	for failures := 0; ; failures++ {
		if err := cmp.Or(ctx.Err(), f.checkSession()); err != nil {
			return nil, nil, err
		}
		sent := f.post(ctx, method, inputResponses)
		result, err := sent.Wait()
		if err == nil {
			f.lastAnswer.Store(int64(b.now()))
			if bd := sent.job.binding; bd.session.owner() == f.job.owner {
				f.binding.CompareAndSwap(nil, bd)
			}
			return result, sent.job.sending.peer, nil
		}
		if !f.mayPass(method, err, failures) {
			return nil, nil, err
		}
		lastAnswer := time.Duration(f.lastAnswer.Load())
		if method == wire.UpdateTask { // the polls beside it may be answered for ever
			lastAnswer = began
		}
		// The first failure counts for nothing: this machine may have slept, or the polls are far apart.
		if failures > 0 && b.now()-lastAnswer > outage {
			return nil, nil, fmt.Errorf("%w after %v without word of the task: %s", commands.ErrTimeout, outage, err.Error())
		}
		if failures == 0 && method == wire.GetTask {
			f.lastAnswer.Store(int64(b.now()))
		}
		backoff.Sleep(ctx, backoff.Delay(50*time.Millisecond, 5*time.Second, failures))
	}
}

// checkSession ends a follower with its session.
func (f *follower) checkSession() error {
	b := f.job.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	if bd := f.binding.Load(); bd != nil && bd.ended {
		return errAfterSession
	}
	return nil
}

// lastingReasons are the failures that asking again does not mend.
var lastingReasons = []error{
	commands.ErrClosed, commands.ErrDisabled, commands.ErrUnknownServer, commands.ErrNeedsAuth, commands.ErrTooLarge, commands.ErrInvalidArguments,
}

// mayPass reports whether a request that has failed is worth sending again.
func (f *follower) mayPass(method string, err error, earlierFailures int) bool {
	if refusal, ok := errors.AsType[*commands.ServerError](err); ok {
		if method == wire.UpdateTask && earlierFailures+1 >= maxRefusedUpdates {
			return false
		}
		// An error to tasks/result is the task's own.
		return method != wire.TaskResult && !client.IsUnknownTask(err) && refusal.Code != wire.CodeMissingCapability
	}
	if slices.ContainsFunc(lastingReasons, func(reason error) bool { return errors.Is(err, reason) }) {
		return false
	}
	// A process that has died is asked once more. It seldom brings its tasks back.
	return f.remote || !errors.Is(err, commands.ErrUnavailable) || earlierFailures == 0
}

// finish answers the job.
func (f *follower) finish(result json.RawMessage, err error) {
	j := f.job
	f.release()
	if a := j.actor; a != nil {
		advance(&a.load.lastJobEnd, int64(j.rt.board.now()))
		a.noteJobEnded()
	}
	switch {
	case err == nil:
		j.succeed(result)
	case commands.OutcomeOf(err) == commands.OutcomeServerError:
		refusal, _ := errors.AsType[*commands.ServerError](err)
		j.fail(refusal)
	case j.sending.wrote && j.sending.peer.Err() != nil && (errors.Is(err, client.ErrTaskForgotten) || errors.Is(err, commands.ErrUnavailable)):
		j.fail(fmt.Errorf("%w; %w", &unfollowed{laterFailure{err}}, j.binding.state.endedWith(j.sending.instance)))
	default:
		j.fail(&unfollowed{laterFailure{err}})
	}
}

// unfollowed is why a task's outcome is unknown. It may be that a poll was not sent, but the call was.
type unfollowed struct{ laterFailure }

func (e *unfollowed) Error() string {
	if errors.Is(e.reason, commands.ErrNotSent) || errors.Is(e.reason, commands.ErrOutcomeUnknown) {
		return fmt.Sprintf("%v: the task was started, and a request about it failed (%v)", commands.ErrOutcomeUnknown, e.reason)
	}
	return fmt.Sprintf("%v: %v", commands.ErrOutcomeUnknown, e.reason)
}
