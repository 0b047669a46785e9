package supervisor

import (
	"errors"

	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
	"github.com/mcpvisor/mcpvisor/transport"
)

// What an actor does with the reports of its present attempt.

// cached lists what the cache has, while the attempt goes on.
func (a *actor) cached(cached offer) {
	a.adopt(cached)
	a.step(lifecycle.Event{Kind: lifecycle.Cached})
	a.row.listed.set()
}

func (a *actor) connected(m connectedMsg) {
	a.session = m.session
	a.session.Configure(a.server) // the entry may have changed during the attempt
	a.lastStderr, a.lastExit = m.attempt.stderr, nil
	a.adopt(m.offer)
	for _, warning := range a.offer.catalogue.Warnings {
		a.outputLog.Warn(a.masker.Hide(warning))
	}
	a.step(lifecycle.Event{Kind: lifecycle.Connected})
	if a.session != nil {
		a.resubscribe(m.attempt.ctx, a.session)
	}
}

func (a *actor) ended(m endedMsg) {
	kind := lifecycle.Lost
	if a.session == nil {
		kind = lifecycle.Failed
		a.learnFromFailure(m)
	}
	a.attempt, a.session = nil, nil
	a.oldAttempts.addEnded(m.attempt)
	a.lastStderr, a.lastExit = m.attempt.stderr, nil
	if exit, ok := errors.AsType[*transport.ExitError](m.err); ok {
		a.lastExit = &exit.Exit
	}
	a.step(lifecycle.Event{Kind: kind, Err: a.masker.Error(m.err)})
}

func (a *actor) learnFromFailure(m endedMsg) {
	if m.foreignOffer && refusesCredentials(m.err) {
		a.forgetOffer()
	}
	// An era is forgotten on a failure. But some servers stop answering once they
	// have seen the probe, so after a silent attempt the next goes without it.
	a.offer.legacy = errors.Is(m.err, errStartTimeout) && !a.offer.legacy
}
