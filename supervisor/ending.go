package supervisor

import (
	"errors"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// How the manager ends rows, sessions and users.

const (
	// idleLimit is how long a session with no client keeps its instances after its last call.
	idleLimit = 30 * time.Minute
	// accountLife is how long a user's own listing is kept after their last instance.
	accountLife = 24 * time.Hour
	sweepEvery  = time.Minute
)

var (
	errSessionEnded = errors.New("the session has ended")
	// errMoved sends the calls that wait at an actor back to the manager.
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
	if r.status.State == commands.NeedsAuth {
		a.needsLogin = r.status.Cause
	}
	for bd := range r.bindings {
		bd.row, bd.lastEnd = nil, end
	}

	r.ended, r.bindings = true, nil
	e.rows = slices.DeleteFunc(e.rows, func(other *row) bool { return other == r })
	e.pastRestarts += r.status.Restarts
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

func (m *manager) endSession(s *session, all *join) {
	for _, bd := range s.bindings {
		if r := bd.row; r != nil && len(r.bindings) == 1 && !r.outlivesSessions() {
			m.endRow(r, ending{reason: commands.EndedBySession, cause: errSessionEnded})
			m.awaitGone(r.actor, all)
		} else {
			m.unbind(bd, commands.EndedBySession)
		}
	}
	clear(s.bindings)
	if !s.isPlain() {
		s.ended = true
		m.board.endWatch(s)
		delete(s.user.sessions, s.id)
	}
}

func (b *board) forgetAccount(u *user, server string) {
	if e := b.entries[server]; e != nil {
		b.replaceOffer(e, &u.accounts[server].offer, offer{})
	}
	delete(u.accounts, server)
	b.version.Add(1)
}

// planSweep sees to it that a session is looked at later. A program with no views never has the timer.
func (m *manager) planSweep(s *session) {
	if m.sweeper == nil && !s.isPlain() {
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
		if len(b.users) > 1 || len(b.plain.user.sessions) > 1 {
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
		asked := bd.row != nil && bd.row.actor.load.others.Load() > 0
		if idleFor < idleLimit || asked || bd.calls.Load() > 0 || len(bd.subscribed) > 0 {
			continue
		}
		m.unbind(bd, commands.EndedByIdleness)
		// Where a session has written, that is remembered until it is told, or ends.
		if !bd.state.hasNews() {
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
