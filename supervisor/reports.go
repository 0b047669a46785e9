package supervisor

import (
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
	"github.com/mcpvisor/mcpvisor/transport"
)

// What an actor does with the reports of its present attempt.

// cached lists what the cache has, while the attempt goes on.
func (a *actor) cached(cached offer) {
	a.adopt(cached)
	a.step(lifecycle.Event{Kind: lifecycle.Cached})
	a.afterListing.send(commands.Status{}, nil)
	if a.row.first {
		a.row.entry.listed.set()
	}
}

func (a *actor) connected(m connectedMsg) {
	a.peer, m.attempt.connectedPeer = m.peer, m.peer
	a.peer.Configure(a.server) // the entry may have changed during the attempt
	a.last.stderr, a.last.exit = m.attempt.stderr, nil
	a.last.instance = int(a.row.entry.instances.Add(1))
	a.last.noSessionID = m.peer.Stateless()
	a.adopt(m.offer)
	if a.last.instance == 1 || a.row.first {
		for _, warning := range a.offer.listing.catalogue.Load().Warnings {
			a.outputLog.Warn(a.masker.Hide(warning))
		}
	}
	if set := a.row.roots.Load(); set == nil || set.isKnown() {
		a.rootsChanged(rootsChangedMsg{onlyIfMissed: true})
	}
	a.step(lifecycle.Event{Kind: lifecycle.Connected})
	if a.peer != nil {
		a.resubscribe(m.attempt.ctx, a.peer)
	}
}

func (a *actor) ended(m endedMsg) {
	a.last.stderr, a.last.exit = m.attempt.stderr, nil
	if exit, ok := errors.AsType[*transport.ExitError](m.err); ok {
		a.last.exit = &exit.Exit
	}
	if errors.Is(m.err, commands.ErrNeedsAuth) {
		a.last.anonymous = false
	}
	event := lifecycle.Event{Kind: lifecycle.Lost, Err: m.err}
	if a.peer != nil {
		a.noteEnd(commands.EndedByFailure, a.last.exit)
	} else {
		a.learnFromFailure(m)
		event = lifecycle.Event{Kind: lifecycle.Failed, Err: a.explainFailure(m.err)}
	}
	a.attempt, a.peer = nil, nil
	a.oldAttempts.addEnded(m.attempt)
	event.Err = a.masker.Error(withSandboxHint(event.Err, a.server.Sandbox, m.attempt.stderr))
	a.step(event)
}

func (a *actor) learnFromFailure(m endedMsg) {
	if m.foreignOffer && refusesCredentials(m.err) {
		a.offer = offer{}
	}
	// An era is forgotten on a failure. But some servers stop answering once they
	// have seen the probe, so after a silent attempt the next goes without it.
	a.offer.legacy = errors.Is(m.err, errStartTimeout) && !a.offer.legacy
}

// explainFailure adds the likely reason why a server that runs once cannot run twice.
func (a *actor) explainFailure(err error) error {
	if a.server.URL != "" || !a.rt.board.runsBeside(a.row) {
		return err
	}
	return fmt.Errorf(`%w (another instance of it is running: if only one can, because of a port or a lock, set "shared": true in its entry)`, err)
}
