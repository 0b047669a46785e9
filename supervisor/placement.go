package supervisor

import (
	"cmp"
	"maps"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/transport"
)

// How the manager gives sessions their rows. Everything here runs inside [manager.change].

// bindingFor binds a session to a row that fits it, which it starts if there is none.
func (m *manager) bindingFor(s *session, e *entry) (*binding, error) {
	bd := m.openBinding(s, e.name)
	bd.usedAt.Store(int64(m.board.now()))

	r := e.rowFor(s)
	if r != nil && r == bd.row {
		return bd, nil
	}
	if r != nil && r.hasGuest(s) && s.user.loginAt(e.name) == loginUnknown {
		return nil, errLoginUnknown
	}
	m.unbind(bd, commands.EndedBySession)
	if spare := e.spareRowFor(s); spare != nil && (r == nil || r.held) {
		m.redeclare(spare, s)
		r = spare
	}
	if r == nil {
		var err error
		if r, err = m.startRowFor(s, e); err != nil {
			return nil, err
		}
	}
	m.bind(bd, r)
	return bd, nil
}

// openBinding returns a session's binding at a server, which it makes if need be, with no row.
func (m *manager) openBinding(s *session, server string) *binding {
	m.planSweep(s)
	bd := s.bindings[server]
	if bd == nil {
		owner := s.owner()
		bd = &binding{session: s, ask: func(q *commands.Elicitation) { m.rt.ask(owner, q) }}
		s.bindings[server] = bd
	}
	return bd
}

// hasGuest reports whether a session would use a remote connection that is not its user's.
func (r *row) hasGuest(s *session) bool {
	return r.entry.sharing.remote && !r.entry.sharing.shared && r.user.Load() != s.user
}

// bind makes a row the one that a session's calls go to.
func (m *manager) bind(bd *binding, r *row) {
	s := bd.session
	affected := s.user
	if r.exclusive() && r.user.Load() != s.user {
		// Nobody has used it, and the first to come takes it. All others cease to see it.
		affected = nil
		r.user.Store(s.user)
		m.board.version.Add(1)
	}
	if r.hasGuest(s) {
		a := s.user.account(r.entry.name, m.board.now())
		a.guest = cmp.Or(a.guest, new(transport.Guest))
		bd.guest.Store(a.guest)
	}
	m.release(r)
	bd.row = r
	r.bindings[bd] = true
	r.usedBy.add(s.owner())
	if len(bd.subscribed) > 0 {
		m.sendLater(r.actor, adoptSubscriptionsMsg{uris: maps.Clone(bd.subscribed)})
	}
	m.board.refresh(r.entry, affected)
}

// unbind parts a session from its row, if it has one. If the row is then of no use, it ends for reason.
func (m *manager) unbind(bd *binding, reason commands.EndReason) {
	r := bd.row
	if r == nil {
		return
	}
	if len(r.bindings) == 1 && !r.outlivesSessions() {
		if !r.hasWantedTask() {
			m.endRow(r, ending{reason: reason, finishCalls: true})
			return
		}
		r.actor.load.keptForTasks = true
		m.startSweeper()
	}
	bd.row = nil
	delete(r.bindings, bd)
	if len(bd.subscribed) > 0 {
		m.sendLater(r.actor, unsubscribeMsg{ctx: m.closing, uris: maps.Clone(bd.subscribed)})
	}
	m.board.version.Add(1)
	m.board.refresh(r.entry, bd.session.user)
}

// outlivesSessions reports whether a row is for everybody, and stays as its entry does. One with a session's roots is not.
func (r *row) outlivesSessions() bool { return r.first && !r.exclusive() && r.roots.Load() == nil }

// claimFor gives a session a row of its own to write to. That is the row which it
// has, unless another session has a call there: that call could see the write.
func (m *manager) claimFor(bd *binding) error {
	if bd.row.worksForOthers(bd) {
		r, err := m.startRowFor(bd.session, bd.row.entry)
		if err != nil {
			return err
		}
		m.unbind(bd, commands.EndedBySession)
		m.bind(bd, r)
	}
	m.claim(bd.row, bd.session)
	return nil
}

// worksForOthers reports whether a row has a call or a task of another session than the binding's.
func (r *row) worksForOthers(own *binding) bool {
	for bd := range r.bindings {
		if bd != own && bd.calls.Load() > 0 {
			return true
		}
	}
	if r.actor.load.tasks.anyOpenOf(func(bd *binding) bool { return bd != own }) {
		return true
	}
	// A session that has left may still have calls here. A call leaves its actor's count
	// before its binding's, so in this order one that just ends is not taken for another's.
	ownCalls := own.calls.Load()
	return r.actor.load.admitted.Load() > ownCalls
}

// claim makes a row a session's own. The others get a new one at their next call.
func (m *manager) claim(r *row, s *session) {
	r.writer.Store(s)
	for bd := range r.bindings {
		if bd.session != s {
			m.moveOn(bd, commands.EndedBySession)
		}
	}
	m.board.version.Add(1)
	m.board.refresh(r.entry, s.user)
}

// moveOn takes a session off a row that no longer fits it. If the row ends with that, it ends for the given reason.
func (m *manager) moveOn(bd *binding, reason commands.EndReason) {
	e := bd.row.entry
	m.unbind(bd, reason)
	m.keepSubscriptions(bd, e)
}

// keepSubscriptions gives a session that has subscriptions a row that fits it, since
// it may never call again. It ends no other row for that: at a limit, the
// subscriptions rest until a sweep finds room, or the session calls.
func (m *manager) keepSubscriptions(bd *binding, e *entry) {
	s := bd.session
	if len(bd.subscribed) == 0 || (bd.row != nil && bd.row.fits(s)) {
		return
	}
	if e.sharing.remote && s.user.loginAt(e.name) == loginUnknown {
		m.board.noteLogin(s.user, e, loginOwn) // there is no call to wait for the token store
	}
	if e.rowFor(s) != nil || e.hasRoomFor(m.board.userOfNewRow(s, e)) {
		_, _ = m.bindingFor(s, e) // it can only fail because the runtime is closing
	}
}

// userOfNewRow returns whose a row is that is started for a session. One for everybody is the runtime's.
func (b *board) userOfNewRow(s *session, e *entry) *user {
	if e.sharing.shared || s.getsCommonProcess(e) {
		return b.plain.user
	}
	return s.user
}

// getsCommonProcess reports whether a session's instance of e is a stateless process that is the same for all users.
func (s *session) getsCommonProcess(e *entry) bool {
	rules := e.sharing
	return rules.stateless && !rules.remote && !rules.personal && s.rootsAt(e) == nil && s.variantAt(e) == nil
}

// startRowFor makes a row whose actor starts its instance at the first call.
func (m *manager) startRowFor(s *session, e *entry) (*row, error) {
	if m.closing.Err() != nil {
		return nil, commands.ErrClosed
	}
	u := m.board.userOfNewRow(s, e)
	if err := m.makeRoom(e, u); err != nil {
		return nil, err
	}
	r := &row{entry: e, variant: s.variantAt(e)}
	r.user.Store(u)
	r.roots.Store(s.rootsAt(e))
	r.declaration.Store(s.declarationAt(e))
	m.startRow(r, inheritance{offer: e.offerFor(s), lastEnd: e.lastEndFor(s)}, nil)
	if a := u.accounts[e.name]; a != nil {
		a.needsLogin = nil
	}
	return r, nil
}

// startFirstRow starts an entry's instance for whoever comes first. outcome gets that of the first attempt.
//
// known is listed until the server has listed, if all whom the row fits may see it.
func (m *manager) startFirstRow(e *entry, known offer, outcome *reply) {
	if m.rt.onDemand {
		e.tried.set()
		e.listed.set()
		m.board.refresh(e, nil)
		outcome.send(e.statusFor(m.board.plain).Status, nil)
		return
	}
	rules := e.sharing
	fitsOtherUsers := rules.shared || (!rules.personal && !rules.remote)
	if known.reach == reachInstance || (known.reach == reachUser && fitsOtherUsers) {
		known = e.common.find(nil, nil)
	}
	r := &row{entry: e, first: true, held: m.awaitsClient && outcome == nil}
	r.user.Store(m.board.plain.user)
	m.startRow(r, inheritance{offer: known, lastEnd: e.lastEnd}, outcome)
}

// startRow puts a row on the board, and its actor in the tree.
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
	if !r.held {
		m.sendLater(r.actor, startMsg{order{outcome}})
	}
}
