package supervisor

import (
	"cmp"
	"fmt"
	"maps"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/transport"
)

// How the manager gives sessions their rows. Everything here runs inside [manager.change].

// bindingFor binds a session to a row that fits it, which it starts if there is none.
func (m *manager) bindingFor(s *session, e *entry) (*binding, error) {
	m.planSweep(s)
	bd := s.bindings[e.name]
	if bd == nil {
		owner := s.owner()
		bd = &binding{session: s, ask: func(q *commands.Elicitation) { m.rt.ask(owner, q) }}
		s.bindings[e.name] = bd
	}
	bd.usedAt.Store(int64(m.board.now()))

	r := e.rowFor(s)
	if r != nil && r == bd.row {
		return bd, nil
	}
	if r != nil && r.hasGuest(s) && s.user.loginAt(e.name) == loginUnknown {
		return nil, errLoginUnknown
	}
	m.unbind(bd, commands.EndedBySession)
	if r == nil {
		var err error
		if r, err = m.startRowFor(s, e); err != nil {
			return nil, err
		}
	}
	m.bind(bd, r)
	return bd, nil
}

// hasGuest reports whether a session would use a remote connection that is not its user's.
func (r *row) hasGuest(s *session) bool {
	return r.entry.sharing.remote && !r.entry.sharing.shared && r.user.Load() != s.user
}

func (m *manager) bind(bd *binding, r *row) {
	s, audience := bd.session, r.user.Load()
	if r.exclusive() && r.user.Load() != s.user {
		r.user.Store(s.user) // nobody has used it, and the first to come takes it
		m.board.version.Add(1)
	}
	if r.hasGuest(s) {
		a := s.user.account(r.entry.name, m.board.now())
		a.guest = cmp.Or(a.guest, new(transport.Guest))
		bd.guest.Store(a.guest)
	}
	bd.row, r.bindings[bd] = r, true
	r.callers.add(s.owner())
	if len(bd.subscribed) > 0 {
		m.sendLater(r.actor, adoptSubscriptionsMsg{uris: maps.Clone(bd.subscribed)})
	}
	if audience == r.user.Load() {
		audience = s.user
	}
	m.board.refresh(r.entry, audience)
}

// unbind parts a session from its row, if it has one. If the row is then of no use, it ends for reason.
func (m *manager) unbind(bd *binding, reason commands.EndReason) {
	r := bd.row
	if r == nil {
		return
	}
	if len(r.bindings) == 1 && !r.outlivesSessions() {
		m.endRow(r, ending{reason: reason, finishCalls: true})
		return
	}
	bd.row = nil
	delete(r.bindings, bd)
	if len(bd.subscribed) > 0 {
		m.sendLater(r.actor, unsubscribeMsg{ctx: m.closing, uris: maps.Clone(bd.subscribed)})
	}
	m.board.version.Add(1)
	m.board.refresh(r.entry, bd.session.user)
}

// outlivesSessions reports whether a row is for everybody, and stays as its entry does.
func (r *row) outlivesSessions() bool { return r.first && !r.exclusive() }

// claim makes a row a session's own. The others get a new one at their next call.
func (m *manager) claim(r *row, s *session) {
	r.writer.Store(s)
	for bd := range r.bindings {
		if bd.session != s {
			m.moveOn(bd)
		}
	}
	m.board.version.Add(1)
	m.board.refresh(r.entry, s.user)
}

// moveOn takes a session off a row that no longer fits it.
func (m *manager) moveOn(bd *binding) {
	e := bd.row.entry
	m.unbind(bd, commands.EndedBySession)
	m.keepSubscriptions(bd, e)
}

// keepSubscriptions gives a session that has lost its row a new one at once if it
// has subscriptions, since it may never call again.
func (m *manager) keepSubscriptions(bd *binding, e *entry) {
	if len(bd.subscribed) == 0 {
		return
	}
	s := bd.session
	if e.sharing.remote && s.user.loginAt(e.name) == loginUnknown {
		m.board.noteLogin(s.user, e, loginOwn) // there is no call to wait for the token store
	}
	if _, err := m.bindingFor(s, e); err != nil {
		m.rt.log.Warn("subscriptions rest until their session's next call", zap.String("server", e.name), zap.Error(err))
	}
}

// startRowFor makes a row whose actor starts its instance at the first call.
func (m *manager) startRowFor(s *session, e *entry) (*row, error) {
	if m.closing.Err() != nil {
		return nil, commands.ErrClosed
	}
	u, roots := s.user, s.roots
	rules := e.sharing
	if rules.shared || (rules.stateless && !rules.remote && !rules.personal && roots == nil) {
		u, roots = m.board.plain.user, nil
	}
	if err := m.makeRoom(e, u); err != nil {
		return nil, err
	}
	r := &row{entry: e}
	r.user.Store(u)
	r.roots.Store(roots)
	m.startRow(r, inheritance{offer: e.offerFor(s), lastEnd: e.lastEndFor(s)}, nil)
	if a := u.accounts[e.name]; a != nil {
		a.needsLogin = nil
	}
	return r, nil
}

// startFirstRow starts an entry's instance for whoever comes first. outcome gets that of the first attempt.
func (m *manager) startFirstRow(e *entry, known offer, outcome *reply) {
	r := &row{entry: e, first: true}
	r.user.Store(m.board.plain.user)
	m.startRow(r, inheritance{offer: known, lastEnd: e.lastEnd}, outcome)
}

func (m *manager) startRow(r *row, from inheritance, outcome *reply) {
	e := r.entry
	// Two processes of one user never overlap, and a first row also waits for all others.
	for _, old := range m.leaving[e.name] {
		if !old.remote && (r.first || old.actor.row.user.Load() == r.user.Load()) {
			from.predecessors = append(from.predecessors, old.actor)
		}
	}
	r.bindings = map[*binding]bool{}
	r.actor = newActor(m.rt, r, from)
	r.summary = r.actor.summary()
	r.offer.listing = m.board.hold(e, r.offer.listing)
	e.rows = append(e.rows, r)
	m.board.refresh(e, r.user.Load())

	m.actors[r.actor] = true
	m.rt.tree.Add(r.actor)
	m.rt.tree.Add(r.actor.connection)
	m.sendLater(r.actor, startMsg{order{outcome}})
}

// makeRoom keeps an entry within its limits, when a user needs one more row.
func (m *manager) makeRoom(e *entry, u *user) error {
	own := 0
	for _, r := range e.rows {
		if r.user.Load() == u {
			own++
		}
	}
	limits := e.server.Limits
	if own < limits.Instances && len(e.rows) < limits.TotalInstances {
		return nil
	}

	// At the entry's limit, a row that holds nothing goes first, whoever's it is.
	var room *row
	if own < limits.Instances {
		room = longestIdle(e, (*row).holdsNothing)
	}
	if room == nil {
		room = longestIdle(e, func(r *row) bool { return r.user.Load() == u })
	}
	switch {
	case room != nil:
		m.endRow(room, ending{reason: commands.EndedByLimit})
		return nil
	case own < limits.Instances:
		return fmt.Errorf("%w: it has %d instances, which is its limits.totalInstances", commands.ErrBusy, len(e.rows))
	}
	return fmt.Errorf("%w: the user has %d instances of it at work, which is its limits.instances", commands.ErrBusy, own)
}

// holdsNothing reports whether ending a row would cost nobody any state.
func (r *row) holdsNothing() bool {
	if r.outlivesSessions() {
		return false
	}
	return !r.callers.any || (r.status.State != commands.Connected && r.status.State != commands.Starting)
}

// longestIdle returns the one among an entry's idle rows that eligible accepts, or nil.
func longestIdle(e *entry, eligible func(*row) bool) (idlest *row) {
	for _, r := range e.rows {
		if eligible(r) && r.isIdle() && (idlest == nil || r.actor.load.lastEnd.Load() < idlest.actor.load.lastEnd.Load()) {
			idlest = r
		}
	}
	return idlest
}

// isIdle reports whether a row has no call, question, login or subscription.
func (r *row) isIdle() bool {
	for bd := range r.bindings {
		if len(bd.subscribed) > 0 {
			return false
		}
	}
	return r.actor.load.admitted.Load() == 0 && r.actor.load.others.Load() == 0
}
