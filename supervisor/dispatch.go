package supervisor

import (
	"context"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// How an actor runs its jobs, or makes them wait.

func (a *actor) accept(j *job) {
	j.startSpan()
	if len(a.waiting) == 0 && a.canRun() && !a.holdsBack(j) {
		a.launch(j)
		return
	}
	j.unwatch = context.AfterFunc(j.cmd.Context(), func() { a.send(jobCancelledMsg{job: j}) })
	a.waiting = append(a.waiting, j)
	a.runWaiting()
}

// canRun sees that the peer is lost before the attempt has reported it, so that a
// job which has just come back from it is not sent there again.
func (a *actor) canRun() bool {
	if a.peer == nil || a.load.running.Load() >= int64(a.server.Limits.Concurrent) || a.attempt.roots.holdsCalls() {
		return false
	}
	select {
	case <-a.peer.Lost():
		return false
	default:
		return true
	}
}

// runWaiting moves waiting jobs on as far as the server's state allows.
func (a *actor) runWaiting() {
	// Set before the counts are read, so that no job's end is missed.
	a.load.reportEnds.Store(len(a.waiting) > 0 || a.life.Draining || a.life.Replacement.AwaitsCalls)
	for len(a.waiting) > 0 && a.canRun() {
		next := slices.IndexFunc(a.waiting, func(j *job) bool { return !a.holdsBack(j) })
		if next < 0 {
			break
		}
		a.launch(a.takeWaiting(next))
		a.jobInHand = nil
	}
	switch {
	case len(a.waiting) > 0 && a.life.State != commands.Connected:
		a.step(lifecycle.Event{Kind: lifecycle.CallWaits})
	case a.life.Draining && !a.life.Retired && !a.load.hasCalls(),
		a.life.Replacement.AwaitsCalls && !a.load.inFlight():
		a.step(lifecycle.Event{Kind: lifecycle.CallsEnded})
	}
}

// takeWaiting moves a job from the queue into the actor's hand.
func (a *actor) takeWaiting(i int) *job {
	j := a.waiting[i]
	a.jobInHand = j
	if i == 0 { // without moving the rest
		a.waiting[0], a.waiting = nil, a.waiting[1:]
	} else {
		a.waiting = slices.Delete(a.waiting, i, i+1)
	}
	j.unwatch()
	return j
}

func (a *actor) launch(j *job) {
	j.start(target{
		peer: a.peer, instance: a.attempt.instance, catalogue: a.catalogue,
		shared: a.server.Shared, remote: a.server.URL != "", retryIdempotent: a.server.RetryIdempotent,
	})
}

func (a *actor) dropCancelled(j *job) {
	i := slices.Index(a.waiting, j)
	if i < 0 {
		return
	}
	a.takeWaiting(i).leave()
	j.fail(callerr.NotSent(j.cmd.Context().Err()))
	a.jobInHand = nil
	a.runWaiting()
}

func (a *actor) failWaiting(reason error) {
	for len(a.waiting) > 0 {
		j := a.takeWaiting(0)
		j.leave()
		j.passOn(callerr.NotSent(reason))
		a.jobInHand = nil
	}
}

func (a *actor) rerouteWaiting() {
	for len(a.waiting) > 0 {
		j := a.takeWaiting(0)
		j.leave()
		j.reroute(loginUnknown)
		a.jobInHand = nil
	}
}
