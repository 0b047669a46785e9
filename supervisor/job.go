package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// maxResends bounds how often a job that never arrived is carried over to the
// next connection, so that a server which dies at once cannot keep it for ever.
const maxResends = 8

// job is a command that needs a session. One goroutine has it at a time: the
// manager, an actor, or whichever finishes its request.
type job struct {
	rt     *Runtime
	cmd    commands.McpCommand
	ctx    context.Context
	method string
	// name is a tool's if tool is set, a prompt's if prompt is, and else a server's.
	name   string
	tool   *commands.CallTool
	prompt bool
	// request runs any other command, and returns what gives its reply.
	request func(context.Context, *client.Session, *client.Catalogue) (resolve func(), err error)
	size    int // of its arguments

	actor *actor
	// These two point at the actor while the job counts in its load. After a panic
	// it is not known who has the job, so whoever comes first takes it out.
	admittedBy, runningOn atomic.Pointer[actor]

	guessed bool     // the tool is not listed, and its server is being sought by prefix
	others  []*actor // further candidates
	unwatch func() bool

	resends   int
	mayRepeat bool // the entry and the tool's marks allow a second run
	repeated  bool
	trace     callTrace
}

// forward gives the job to an actor. With none, its name is unknown.
func (j *job) forward(a *actor, others []*actor) {
	j.others = others
	if a == nil {
		j.refuse(j.unknown())
		return
	}
	j.actor = a
	if err := a.load.admit(j.size); err != nil {
		a.noteJobEnded()
		j.refuse(err)
		return
	}
	j.admittedBy.Store(a)
	if !a.mail.Put(j) {
		j.leave()
		j.passOn(notSent(j.rt.manager.whyGone()))
	}
}

// refuse fails a job that no actor took, without running the host's telemetry on the manager.
func (j *job) refuse(reason error) {
	if j.rt.telemetry != nil {
		go j.fail(notSent(reason))
	} else {
		j.fail(notSent(reason))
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

// passOn tries the next candidate, or fails with err.
func (j *job) passOn(err error) {
	if len(j.others) > 0 {
		j.forward(j.others[0], j.others[1:])
		return
	}
	j.fail(err)
}

// leave gives up the job's place at its actor.
func (j *job) leave() {
	if a := j.admittedBy.Swap(nil); a != nil {
		a.load.leave(j.size)
		a.noteJobEnded()
	}
}

// noteJobEnded wakes the actor if it has something to do once a job has ended.
func (s *shared) noteJobEnded() {
	if s.load.reportEnds.Load() {
		s.send(jobEndedMsg{})
	}
}

func (j *job) stopRunning() {
	if a := j.runningOn.Swap(nil); a != nil {
		a.load.running.Add(-1)
	}
}

// abandon answers a job whatever has become of it. It is safe on any goroutine.
func (j *job) abandon(err error) {
	j.stopRunning()
	j.leave()
	j.cmd.Fail(j.named(err))
}

// run starts the job's request. It is called by the actor, and does not block.
func (j *job) run(session *client.Session, catalogue *client.Catalogue, retryIdempotent bool) {
	a := j.actor
	a.load.running.Add(1)
	j.runningOn.Store(a)
	if j.tool == nil {
		a.startTask(j, func() {
			resolve, err := j.request(j.ctx, session, catalogue)
			if j.finished(err) {
				j.record(commands.OutcomeOK)
				resolve()
			}
		})
		return
	}

	tool := catalogue.Tool(j.name)
	if tool == nil || (j.guessed && j.rt.board.owner(j.name) != a) {
		j.finished(notSent(commands.ErrUnknownTool))
		return
	}
	j.guessed, j.others = false, nil
	if admit := j.tool.Options.Admit; admit != nil {
		var refusal error
		panicked := guard.Run(a.log, "Admit", func() { refusal = admit(*tool.Tool) })
		if err := cmp.Or(panicked, refusal); err != nil {
			j.finished(notSent(err))
			return
		}
	}
	j.mayRepeat = retryIdempotent && (tool.ReadOnly || tool.Idempotent)
	session.Start(&client.Call{Context: j.ctx, Tool: tool, Arguments: j.tool.Arguments, Options: &j.tool.Options, Done: j.called})
}

func (j *job) called(raw json.RawMessage, err error) {
	if !j.finished(err) {
		return
	}
	result := commands.NewResult(raw)
	if result.IsError {
		j.record(commands.OutcomeToolError)
	} else {
		j.record(commands.OutcomeOK)
	}
	j.tool.Resolve(result, nil)
}

// finished takes the outcome of a run, and reports whether it is a success
// that the caller must now give as the reply.
func (j *job) finished(err error) bool {
	j.stopRunning()
	if err != nil && j.again(err) && j.actor.mail.Put(j) {
		return false
	}
	j.leave()
	switch {
	case err == nil:
		return true
	case errors.Is(err, commands.ErrNotSent) && errors.Is(err, j.unknown()):
		j.passOn(err)
	default:
		j.fail(err)
	}
	return false
}

// again decides whether a failed job goes to the next connection.
func (j *job) again(err error) bool {
	switch {
	case !errors.Is(err, commands.ErrUnavailable):
		return false
	case errors.Is(err, commands.ErrNotSent):
		j.resends++
		return j.resends <= maxResends
	case j.mayRepeat && !j.repeated:
		j.repeated = true
		return true
	}
	return false
}

func (j *job) fail(err error) {
	if j.repeated && errors.Is(err, commands.ErrNotSent) {
		err = &secondRun{err}
	}
	err = j.named(err)
	if j.actor != nil {
		err = j.actor.masker.Error(err)
	}
	j.record(commands.OutcomeOf(err))
	j.cmd.Fail(err)
}

func (j *job) named(err error) error {
	return fmt.Errorf("%s: %w", text.Line(text.Cut(j.name, 128)), err)
}

// secondRun is a failure to repeat a call whose first run may have happened.
type secondRun struct{ err error }

func (e *secondRun) Error() string {
	return fmt.Sprintf("%v: the server went away, and the repeat was %v", commands.ErrOutcomeUnknown, e.err)
}

func (e *secondRun) Is(target error) bool {
	return target == commands.ErrOutcomeUnknown || (target != commands.ErrNotSent && errors.Is(e.err, target))
}
