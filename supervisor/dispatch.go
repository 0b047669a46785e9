package supervisor

import (
	"context"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
)

// accept runs a job, or makes it wait.
func (a *actor) accept(j *job) {
	j.begin()
	if len(a.waiting) == 0 && a.canRun() {
		a.launch(j)
		return
	}
	a.waiting = append(a.waiting, j)
	ctx := j.cmd.Context()
	j.unwatch = context.AfterFunc(ctx, func() { a.post(func() { a.giveUp(j) }) })
	a.pump()
}

// canRun sees a lost session before the link has reported it, so that a job
// which has just come back from it is not sent there again.
func (a *actor) canRun() bool {
	if a.session == nil || a.running.Load() >= int64(a.server.Limits.Concurrent) {
		return false
	}
	select {
	case <-a.session.Lost():
		return false
	default:
		return true
	}
}

// pump moves waiting jobs on as far as the server's state allows.
func (a *actor) pump() {
	// Set before the count of running jobs is read, so that no job's end is missed.
	a.attentive.Store(len(a.waiting) > 0 || a.draining)
	for len(a.waiting) > 0 && a.canRun() {
		j := a.waiting[0]
		a.waiting[0], a.waiting = nil, a.waiting[1:]
		j.unwatch()
		a.launch(j)
	}
	state := a.life.state
	switch {
	case a.draining && !a.retired && (a.admitted.Load() == 0 || (state != commands.Connected && !a.life.attempting)):
		a.retire(untilDone, commands.ErrClosed)
	case len(a.waiting) > 0 && state != commands.Connected:
		a.step(input{kind: onDemand}, 0)
	}
}

func (a *actor) launch(j *job) {
	a.onlyToList = false
	a.running.Add(1)
	j.run(a.session, a.known.catalogue)
}

func (a *actor) giveUp(j *job) {
	if i := slices.Index(a.waiting, j); i >= 0 {
		a.waiting = slices.Delete(a.waiting, i, i+1)
		j.leave()
		j.fail(notSent(j.cmd.Context().Err()))
		a.pump()
	}
}

func (a *actor) refuseWaiting(reason error) {
	waiting := a.waiting
	a.waiting = nil
	for _, j := range waiting {
		j.unwatch()
		j.leave()
		j.passOn(notSent(reason))
	}
	a.pump()
}
