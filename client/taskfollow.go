package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/errorkind"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// A server's own interval between polls is kept within these.
	shortestPoll, longestPoll = 20 * time.Millisecond, 5 * time.Minute
	// defaultPoll is where the interval ends up if the server names none.
	defaultPoll = 2 * time.Second
	// maxTaskQuestions bounds the record of what was answered.
	maxTaskQuestions = 1024
)

// ErrTaskForgotten is why the outcome of a task is unknown when its server does not have it.
var ErrTaskForgotten = errorkind.New("task_forgotten", "the server has forgotten the task")

// TaskSender sends a request about one task, on whichever session reaches its server now,
// and returns that session with the result. It is called concurrently.
type TaskSender func(ctx context.Context, method string, inputResponses json.RawMessage) (json.RawMessage, *Session, error)

// FollowTask polls a task in either form until it ends, and returns the tool's result. Meanwhile
// it has the task's questions answered, and reports each new status message as progress.
// started is nil if the task was not started by this caller.
//
// A *commands.ServerError is the task's own outcome. After any other error that is not known.
func FollowTask(ctx context.Context, task commands.Task, started *StartedTask, opts commands.CallOptions, send TaskSender) (json.RawMessage, error) {
	f := &taskFollower{send: send, answered: map[string]bool{}, progress: taskProgress{report: opts.OnProgress}}
	f.cause = &Call{Context: ctx, Options: &opts, Tool: &Tool{Tool: &commands.Tool{Name: task.Tool}}}
	defer f.progress.flush()
	defer func() { _ = f.stopJob() }()

	if started != nil {
		f.progress.takeOver(started)
		f.progress.noteStatus(started.calls.core, started.State.Message)
		if started.State.Status == wire.TaskWorking {
			f.wait(ctx, &started.State, started.calls.core)
		}
	}
	for {
		raw, peer, err := send(ctx, wire.GetTask, nil)
		switch {
		case IsUnknownTask(err):
			return nil, ErrTaskForgotten
		case isRefusal(err):
			return nil, errors.New(err.Error()) // it is not the task's outcome
		case err != nil:
			return nil, err
		}
		state := wire.ReadTask(raw)
		f.progress.noteStatus(peer.core, state.Message)
		advance := f.advanceLegacy
		if peer.core.protocol().modern {
			advance = f.advanceModern
		}
		if result, err := advance(ctx, &state, peer); result != nil || err != nil {
			return result, err
		}
		f.wait(ctx, &state, peer.core)
		if job := f.job; job != nil && job.isDone() && job.result != nil {
			return job.result, nil // a server need not keep a task whose result was fetched
		}
	}
}

type taskFollower struct {
	send     TaskSender
	cause    *Call // stands for the caller when a modern task asks
	progress taskProgress
	polls    int
	answered map[string]bool // the keys of a modern task's questions
	job      *backgroundJob  // or nil
}

// backgroundJob is work that can take long, and so runs while the polls go on. For a modern task it
// gets the answer to a question. For a legacy task it is the request tasks/result, which brings the questions.
type backgroundJob struct {
	key    string // of the question
	cancel context.CancelFunc
	done   chan struct{}
	result json.RawMessage // of tasks/result
	err    error
}

func (job *backgroundJob) isDone() bool {
	select {
	case <-job.done:
		return true
	default:
		return false
	}
}

func (f *taskFollower) startJob(ctx context.Context, on *core, key string, work func(context.Context) (json.RawMessage, error)) {
	job := &backgroundJob{key: key, done: make(chan struct{})}
	ctx, job.cancel = context.WithCancel(ctx)
	f.job = job
	go func() {
		defer close(job.done)
		if panicked := guard.Run(on.log, "following a task", func() { job.result, job.err = work(ctx) }); panicked != nil {
			job.err = panicked
		}
	}()
}

// stopJob ends the background job, if there is one, and returns its error.
func (f *taskFollower) stopJob() error {
	job := f.job
	if job == nil {
		return nil
	}
	f.job = nil
	job.cancel()
	<-job.done
	return job.err
}

// wait returns when the next poll is due. That is at once if the session is lost or the background job is done.
func (f *taskFollower) wait(ctx context.Context, state *wire.Task, on *core) {
	interval := backoff.Delay(shortestPoll, defaultPoll, f.polls)
	if state.PollInterval > 0 {
		milliseconds := min(state.PollInterval, float64(longestPoll.Milliseconds()))
		interval = max(time.Duration(milliseconds)*time.Millisecond, shortestPoll)
	}
	f.polls++
	var jobDone <-chan struct{}
	if f.job != nil {
		jobDone = f.job.done
	}
	select {
	case <-time.After(interval):
	case <-jobDone:
	case <-on.usable.Done():
	case <-ctx.Done():
	}
}

// advanceLegacy acts on a task's state. It returns neither a result nor an error while the task goes on.
func (f *taskFollower) advanceLegacy(ctx context.Context, state *wire.Task, peer *Session) (json.RawMessage, error) {
	fetch := func(ctx context.Context) (json.RawMessage, error) {
		result, _, err := f.send(ctx, wire.TaskResult, nil)
		return result, err
	}
	job := f.job
	switch {
	case state.Status == wire.TaskCompleted || state.Status == wire.TaskFailed:
		if job == nil || (state.Status == wire.TaskCompleted && job.isDone() && job.err != nil) {
			_ = f.stopJob()
			f.startJob(ctx, peer.core, "", fetch)
		}
		<-f.job.done
		result, err := f.job.result, f.job.err
		if state.Status == wire.TaskCompleted && IsUnknownTask(err) {
			return nil, ErrTaskForgotten // the error of a tool would have made it fail
		}
		return result, err
	case job != nil && job.isDone() && job.result != nil:
		return job.result, nil
	case job != nil && job.isDone():
		_ = f.stopJob() // the task has not ended, so this is not its outcome
	case job == nil && state.Status == wire.TaskInputRequired:
		f.startJob(ctx, peer.core, "", fetch)
	}
	return nil, checkGoesOn(state, peer.core)
}

// advanceModern is advanceLegacy for the extension.
func (f *taskFollower) advanceModern(ctx context.Context, state *wire.Task, peer *Session) (json.RawMessage, error) {
	switch {
	case state.Status == wire.TaskCompleted && jsonx.IsObject(state.Result):
		return state.Result, nil
	case state.Status == wire.TaskFailed && jsonx.IsObject(state.Error):
		return nil, peer.core.serverError(new(jsonx.Lenient[wire.Error](state.Error)))
	}
	if err := checkGoesOn(state, peer.core); err != nil {
		return nil, err
	}
	if job := f.job; job != nil {
		_, stillAsked := state.Requests[job.key]
		if stillAsked && !job.isDone() {
			return nil, nil
		}
		if err := f.stopJob(); err != nil && stillAsked {
			return nil, err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(state.Requests)) {
		if f.answered[key] {
			continue
		}
		if len(f.answered) == maxTaskQuestions {
			return nil, fmt.Errorf("the task still asks for input after %d questions", maxTaskQuestions)
		}
		f.answered[key] = true
		f.startJob(ctx, peer.core, key, func(ctx context.Context) (json.RawMessage, error) {
			return nil, f.answer(ctx, peer, key, state.Requests[key])
		})
		break
	}
	return nil, nil
}

// answer flattens its errors, which must not pass for the task's own.
func (f *taskFollower) answer(ctx context.Context, peer *Session, key string, request wire.InputRequest) error {
	response, err := peer.rounds.handlers.serve(ctx, request.Method, request.Params, causedBy(f.cause))
	if err != nil {
		return fmt.Errorf("the task asked for input that cannot be given: %s", wireError(err).Message)
	}
	if err := ctx.Err(); err != nil {
		return err // the question stays open for whoever attaches next
	}
	_, _, err = f.send(ctx, wire.UpdateTask, encode(map[string]json.RawMessage{key: response}))
	if isRefusal(err) {
		return fmt.Errorf("the task did not take its input: %s", err.Error())
	}
	return err
}

// checkGoesOn says why a task that has given no outcome will give none.
func checkGoesOn(state *wire.Task, on *core) error {
	var message string
	if state.Message != "" {
		message = ": " + on.printable(state.Message)
	}
	switch state.Status {
	case wire.TaskWorking, wire.TaskInputRequired:
		return nil
	case wire.TaskCancelled:
		return errors.New("the task was cancelled" + message)
	}
	return fmt.Errorf("the task has the status %q and no result%s", on.printable(state.Status), message)
}

// taskProgress makes one series of a task's status messages and its progress notifications.
type taskProgress struct {
	report func(commands.Progress) // or nil

	mu        sync.Mutex
	callbacks *callbackQueue
	last      commands.Progress
	status    string
	measured  bool // the server has given figures of its own
	flushed   bool
}

// takeOver has the notifications for the call that started the task come here.
func (p *taskProgress) takeOver(started *StartedTask) {
	started.calls.mu.Lock()
	defer started.calls.mu.Unlock()
	if p.report == nil {
		return
	}
	p.callbacks = started.call.callbacks // so that all reports are made one at a time
	started.call.Options.OnProgress = func(progress commands.Progress) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.measured = true
		p.addLocked(started.calls.core, progress)
	}
}

// noteStatus reports a message that is new. The protocol wants each report's figure above the last.
func (p *taskProgress) noteStatus(on *core, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if message == "" || message == p.status {
		return
	}
	p.status = message
	done := p.last.Done + 1
	if p.measured {
		done = math.Nextafter(p.last.Done, math.MaxFloat64)
	}
	p.addLocked(on, commands.Progress{Done: done, Total: p.last.Total, Message: message})
}

func (p *taskProgress) addLocked(on *core, progress commands.Progress) {
	if p.report == nil || p.flushed {
		return
	}
	if p.callbacks == nil {
		p.callbacks = &callbackQueue{log: on.log, waiting: queue.New[func()]()}
	}
	p.last = progress
	p.callbacks.add(func() { p.report(progress) })
}

// flush returns when the reports have been made, so that they come before the reply.
func (p *taskProgress) flush() {
	p.mu.Lock()
	p.flushed = true
	callbacks := p.callbacks
	p.mu.Unlock()
	if callbacks != nil {
		done := make(chan struct{})
		callbacks.addLast(func() { close(done) })
		<-done
	}
}
