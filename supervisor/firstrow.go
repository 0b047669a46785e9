package supervisor

import (
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// How the instance that was started with its entry goes to a session that has
// declared a client, so that a lone client never has two processes.

// AwaitClient puts off the start of the servers that are not required, until a
// session needs them or d has passed. A gateway on stdio, whose client is about to
// connect, thus starts each once, for that client. Use it with [Builder.WithStartWait].
func (b *Builder) AwaitClient(d time.Duration) *Builder {
	b.clientWait = d
	return b
}

// OnDemand starts no server before a session needs it: at its first call, or once
// to list it if the cache does not have it. Unlike lazy servers, these are waited for by [View.Wait].
func (b *Builder) OnDemand() *Builder {
	b.onDemand = true
	return b
}

// noClientMsg says that the wait of [Builder.AwaitClient] is over.
type noClientMsg struct{ notice }

// redeclareMsg has an actor start its server anew, for another client.
type redeclareMsg struct {
	notice
	declaration *declaration
	offer       offer // what is known for that client
}

// stopAwaitingClient starts the rows that still wait.
func (m *manager) stopAwaitingClient() {
	m.awaitsClient = false
	m.change(func(b *board) {
		for _, e := range b.entries {
			for _, r := range e.rows {
				m.release(r)
			}
		}
	})
}

// release starts a row if it has waited for a client. It runs inside [manager.change].
func (m *manager) release(r *row) {
	if r.held {
		r.held = false
		m.sendLater(r.actor, startMsg{})
	}
}

// spareRowFor returns a row that nobody has used, and that could be told of a session's client, or nil.
func (e *entry) spareRowFor(s *session) *row {
	if s.declarationAt(e) == nil || s.variantAt(e) != nil {
		return nil
	}
	i := slices.IndexFunc(e.rows, func(r *row) bool {
		// A row that stays another user's must not show this user's roots to those who come next.
		becomesOwn := r.user.Load() == s.user || r.exclusive()
		return r.first && !r.usedBy.anybody && r.admits(s) && !r.hasGuest(s) && (becomesOwn || s.rootsAt(e) == nil)
	})
	if i < 0 {
		return nil
	}
	return e.rows[i]
}

// redeclare makes a spare row fit a session. It runs inside [manager.change].
func (m *manager) redeclare(r *row, s *session) {
	e := r.entry
	known := e.rememberedFor(s)
	r.roots.Store(s.rootsAt(e))
	if r.isDeclaredFor(s) && !r.held {
		m.sendLater(r.actor, rootsChangedMsg{})
		return
	}
	r.held = false
	r.declaration.Store(s.declarationAt(e))
	m.sendLater(r.actor, redeclareMsg{declaration: s.declarationAt(e), offer: known})
	m.board.version.Add(1)
	m.board.refresh(e, nil)
}

func (a *actor) redeclare(m redeclareMsg) {
	if a.life.Retired {
		return
	}
	legacy, probed := a.offer.legacy, a.offer.probed // the era is the same for every client
	a.declaration, a.offer = m.declaration, m.offer
	a.offer.reach, a.offer.legacy, a.offer.probed = reachInstance, legacy, probed
	a.last.anonymous = false
	a.boot(nil, stop{0, commands.EndedBySession})
}
