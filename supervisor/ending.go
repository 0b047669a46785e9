package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// How the manager ends rows, sessions and users.

var (
	errSessionEnded = errors.New("the session has ended")
	// errAfterSession refuses a command of a session that has ended.
	errAfterSession = fmt.Errorf("%w: %w", commands.ErrUnavailable, errSessionEnded)
	// errMoved sends the calls and listings that wait at an actor back to the manager.
	errMoved = errors.New("the instance has made way for another")
)

// ending is why and how a row ends.
type ending struct {
	reason commands.EndReason
	// cause is what its waiting calls fail with. With none they go to another row.
	cause error
	// finishCalls lets the calls in flight take as long as they need.
	finishCalls bool
}

// leavingActor is the actor of a row that has ended, until it has stopped.
type leavingActor struct {
	actor  *actor
	remote bool
}

// endRow takes a row off the board and retires its actor. It runs inside [manager.change].
func (m *manager) endRow(r *row, how ending) {
	b, e, u := m.board, r.entry, r.user.Load()
	end := r.status.LastEnd
	if r.status.State == commands.Connected {
		end = &commands.End{Instance: r.status.Instance, Time: time.Now(), Reason: how.reason}
	}
	a := u.account(e.name, b.now())
	if end != nil {
		a.lastEnd, e.lastEnd = end, end
	}
	// What one variant was refused says nothing of another, which may have other credentials.
	if r.status.State == commands.NeedsAuth && r.variant == nil {
		a.needsLogin = r.status.Cause
	}
	for bd := range r.bindings {
		bd.row, bd.lastEnd = nil, end
	}

	r.ended, r.bindings = true, nil
	e.rows = slices.DeleteFunc(e.rows, func(other *row) bool { return other == r })
	b.drop(e, r.offer.listing)
	r.offer = offer{}
	b.version.Add(1)
	if b.has(e) {
		b.refresh(e, u)
	}

	m.leaving[e.name] = append(m.leaving[e.name], leavingActor{r.actor, e.sharing.remote})
	m.sendLater(r.actor, retireMsg{ending: how})
}

// awaitGone adds to all a reply that comes when an actor has no process.
func (m *manager) awaitGone(a *actor, all *join) {
	m.afterGone[a] = append(m.afterGone[a], all.add())
}

// endOwner ends a session, or with no session's id all of a user's.
func (m *manager) endOwner(c *commands.EndOwner) {
	owner, answer := commands.OwnerOf(c.Context()), answerer(m, &c.Future)
	all := newJoin(func(_ commands.Status, _ error) { answer(struct{}{}, nil) })
	defer all.close()
	m.change(func(b *board) {
		u := b.users[owner.User]
		if u == nil {
			return
		}
		for _, s := range u.sessions {
			if owner.Session == "" || owner.Session == s.id {
				m.endSession(s, all)
			}
		}
		if owner.Session == "" && owner.User != "" {
			for server := range u.accounts {
				b.forgetAccount(u, server)
			}
		}
		b.forgetUserIfBlank(u)
	})
}

// endSession adds to all a reply for each instance that ends with the session.
func (m *manager) endSession(s *session, all *join) {
	for server, bd := range s.bindings {
		bd.ended = true
		for _, r := range m.board.rowsEndingWith(bd, server) {
			m.endRow(r, ending{reason: commands.EndedBySession, cause: errSessionEnded})
			m.awaitGone(r.actor, all)
		}
		m.unbind(bd, commands.EndedBySession)
	}
	clear(s.bindings)
	if !s.isPlain() {
		m.board.endWatch(s)
		delete(s.user.sessions, s.id)
	}
}

// rowsEndingWith returns the rows that only an ended binding has kept: its own, and those where it has left a task.
func (b *board) rowsEndingWith(bd *binding, server string) (rows []*row) {
	e := b.entries[server]
	if e == nil {
		return nil
	}
	for _, r := range e.rows {
		isLastBinding := bd.row == r && len(r.bindings) == 1
		keptForItsTask := len(r.bindings) == 0 && r.hasOpenTaskOf(bd)
		if (isLastBinding || keptForItsTask) && !r.outlivesSessions() && !r.hasWantedTask() {
			rows = append(rows, r)
		}
	}
	return rows
}

func (b *board) forgetAccount(u *user, server string) {
	if e := b.entries[server]; e != nil {
		b.clearOffers(e, &u.accounts[server].offers)
	}
	delete(u.accounts, server)
	b.version.Add(1)
}
