package supervisor

import (
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
)

// How the manager finds the actors for a restart, a login and a logout.

// restart restarts the instance of the session that a command names, or with none all that run.
func (m *manager) restart(e *entry, owner commands.Owner, outcome *reply) {
	all := newJoin(outcome.send)
	defer all.close()
	m.change(func(b *board) {
		s := b.openSession(owner)
		if !s.isPlain() {
			if r := m.ownRow(s, e, all); r != nil {
				m.sendLater(r.actor, restartMsg{order{all.add()}})
			}
			return
		}
		if m.rt.onDemand && e.sharing.remote {
			m.forgetLogin(e)
		}
		if len(e.rows) == 0 {
			m.startFirstRow(e, e.offerFor(s), nil)
		}
		if len(e.rows) == 0 { // servers start on demand
			all.status = e.statusFor(s).Status
			return
		}
		waitsForACall := func(r *row) bool { return !r.first && r.status.State == commands.Idle }
		rows := slices.DeleteFunc(slices.Clone(e.rows), waitsForACall)
		if len(rows) == 0 {
			rows = e.rows[:1] // the command's outcome has to be that of a start
		}
		for _, r := range rows {
			r.held = false
			m.sendLater(r.actor, restartMsg{order{all.add()}})
		}
	})
}

// forgetLogin drops the listings and tokens that no running instance holds. Another process may have
// changed the login, and where servers start on demand, a restart would not reach those.
func (m *manager) forgetLogin(e *entry) {
	m.board.forgetOffers(e)
	for _, r := range e.rows {
		if r.status.State == commands.Idle {
			m.sendLater(r.actor, siblingLoginMsg{})
		}
	}
	m.board.refresh(e, nil)
}

// changeLogin sends a login or a logout to an actor that has the credentials of the command's user.
func (m *manager) changeLogin(e *entry, owner commands.Owner, outcome *reply, msg func(order) message) {
	all := newJoin(outcome.send)
	defer all.close()
	m.change(func(b *board) {
		s := b.openSession(owner)
		if s.user != b.plain.user && !e.sharing.shared {
			b.noteLogin(s.user, e, loginOwn)
		}
		if r := m.ownRow(s, e, all); r != nil {
			m.sendLater(r.actor, msg(order{r.actor.load.holdUntil(all.add())}))
		}
	})
}

// ownRow returns a session's row for a command that would disturb any other user
// of it. If there is none, it fails all and returns nil.
func (m *manager) ownRow(s *session, e *entry, all *join) *row {
	if e.sharing.remote && s.user.loginAt(e.name) == loginUnknown && s.user.id != "" {
		m.board.noteLogin(s.user, e, loginOwn) // a connection of their own is always right
	}
	bd, err := m.bindingFor(s, e)
	if err == nil && bd.row.user.Load() != s.user {
		err = fmt.Errorf("server %q is common to all users, so only the runtime itself can restart it or change its login", e.name)
	}
	if err != nil {
		all.err = callerr.NotSent(err)
		return nil
	}
	return bd.row
}
