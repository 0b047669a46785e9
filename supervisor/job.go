package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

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

	actor   *actor
	guessed bool     // the tool is not listed, and its server is being sought by prefix
	others  []*actor // further candidates
	unwatch func() bool

	resends   int
	mayRepeat bool // config and the tool's marks allow a second run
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
	if limit := a.capacity.Load(); a.admitted.Add(1) > limit {
		j.leave()
		j.refuse(fmt.Errorf("%w: its limit of running and waiting calls is %d", commands.ErrBusy, limit))
	} else if !a.mail.put(message{job: j}) {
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
	a := j.actor
	if a.timesIdle.Load() {
		a.used.Store(new(time.Now()))
	}
	a.admitted.Add(-1)
	if a.attentive.Load() {
		a.post(a.pump)
	}
}

// run starts the job's request. It is called by the actor, and does not block.
func (j *job) run(session *client.Session, catalogue *client.Catalogue) {
	a := j.actor
	if j.tool == nil {
		a.tasks.Go(func() {
			resolve, err := j.request(j.ctx, session, catalogue)
			if j.finished(err) {
				j.end("ok")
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
	j.mayRepeat = a.server.RetryIdempotent && (tool.ReadOnly || tool.Idempotent)
	session.Start(&client.Call{Context: j.ctx, Tool: tool, Arguments: j.tool.Arguments, Options: &j.tool.Options, Done: j.called})
}

func (j *job) called(raw json.RawMessage, err error) {
	if !j.finished(err) {
		return
	}
	result := commands.NewResult(raw)
	if result.IsError {
		j.end("tool_error")
	} else {
		j.end("ok")
	}
	j.tool.Resolve(result, nil)
}

// finished takes the outcome of a run, and reports whether it is a success
// that the caller must now give as the reply.
func (j *job) finished(err error) bool {
	a := j.actor
	a.running.Add(-1)
	if err != nil && j.again(err) && a.mail.put(message{job: j}) {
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
	err = fmt.Errorf("%s: %w", text.Line(text.Cut(j.name, 128)), err)
	if j.actor != nil {
		err = j.actor.masker.Error(err)
	}
	j.end(outcomeOf(err))
	j.cmd.Fail(err)
}

// secondRun is a failure to repeat a call whose first run may have happened.
type secondRun struct{ err error }

func (e *secondRun) Error() string {
	return fmt.Sprintf("%v: the server went away, and the repeat was %v", commands.ErrOutcomeUnknown, e.err)
}

func (e *secondRun) Is(target error) bool {
	return target == commands.ErrOutcomeUnknown || (target != commands.ErrNotSent && errors.Is(e.err, target))
}
