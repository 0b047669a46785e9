package supervisor

import (
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// How the manager ends what has been idle for too long. It looks once a minute.

const (
	// idleLimit is how long a session with no client keeps its instances after its last call.
	idleLimit = 30 * time.Minute
	// accountLife is how long a user's own listing is kept after their last instance.
	accountLife = 24 * time.Hour
	sweepEvery  = time.Minute
)

// planSweep sees to it that a session is looked at later. A program with no views never has the timer.
func (m *manager) planSweep(s *session) {
	if !s.isPlain() {
		m.startSweeper()
	}
}

func (m *manager) startSweeper() {
	if m.sweeper == nil {
		m.sweeper = time.AfterFunc(sweepEvery, func() { m.mail.Put(sweepMsg{}) })
	}
}

// sweep ends what has been idle for too long, and forgets what holds nothing.
func (m *manager) sweep() {
	m.change(func(b *board) {
		for _, u := range b.users {
			for _, s := range u.sessions {
				m.sweepSession(s)
				m.resumeSubscriptions(s)
			}
			b.sweepAccounts(u)
			b.forgetUserIfBlank(u)
		}
		if m.sweepTaskRows() || len(b.users) > 1 || len(b.plain.user.sessions) > 1 {
			m.sweeper.Reset(sweepEvery)
		} else {
			m.sweeper = nil
		}
	})
}

func (m *manager) sweepSession(s *session) {
	if s.hasClient() {
		return
	}
	now := m.board.now()
	for server, bd := range s.bindings {
		idleFor := now - time.Duration(bd.usedAt.Load())
		asked := bd.row != nil && bd.row.actor.load.awaitingPerson.Load() > 0
		if idleFor < idleLimit || asked || bd.calls.Load() > 0 || len(bd.subscribed) > 0 || bd.hasOpenTask() {
			continue
		}
		m.unbind(bd, commands.EndedByIdleness)
		// Where a session has written, that is remembered until it is told, or ends.
		if !bd.state.mustBeKept() {
			delete(s.bindings, server)
		}
	}
	m.board.forgetIfBlank(s)
}

// resumeSubscriptions finds rows for those that rest, or whose row has ceased to fit
// their session, as a guest's does when the connection gets a login.
func (m *manager) resumeSubscriptions(s *session) {
	for server, bd := range s.bindings {
		if e := m.board.entries[server]; e != nil {
			m.keepSubscriptions(bd, e)
		}
	}
}

// sweepAccounts forgets the accounts of a user who has long had no instance at their servers.
func (b *board) sweepAccounts(u *user) {
	now := b.now()
	for server, a := range u.accounts {
		if u == b.plain.user || u.isBoundAt(server) {
			a.usedAt = now
		} else if now-a.usedAt > accountLife {
			b.forgetAccount(u, server)
			if e := b.entries[server]; e != nil {
				b.refresh(e, u)
			}
		}
	}
}

func (u *user) isBoundAt(server string) bool {
	for _, s := range u.sessions {
		if bd := s.bindings[server]; bd != nil && bd.row != nil {
			return true
		}
	}
	return false
}
