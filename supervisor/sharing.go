package supervisor

import (
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// Who may use whose instance. Everything here needs the board's lock, but for mayRun.

// sharing is what an entry says about that.
type sharing struct {
	shared    bool // one instance and one login for everybody
	stateless bool // the server keeps nothing between calls
	remote    bool // so each user has their own login and cookies
	// personal says that the entry's ${user.id}, or a hook of the host's, may give each user other credentials.
	personal bool
}

func (s *settings) sharingOf(server config.Server) sharing {
	remote := server.URL != ""
	return sharing{
		shared: server.Shared, stateless: server.Stateless, remote: remote,
		personal: server.PerUser() || server.Sandbox != nil || s.prepare != nil || (remote && s.headers != nil) ||
			(server.Command != "" && s.onExec != nil),
	}
}

func (r *row) stateless() bool { return r.entry.sharing.stateless || r.noSessionID }

// exclusive reports whether a write makes the row's instance one session's own.
func (r *row) exclusive() bool { return !r.entry.sharing.shared && !r.stateless() }

// fits reports whether a row may serve a session.
func (r *row) fits(s *session) bool {
	e := r.entry
	if e.sharing.shared {
		return true
	}
	return r.variant.listingKey() == s.variantAt(e).listingKey() &&
		r.roots.Load().equal(s.rootsAt(e)) && r.isDeclaredFor(s) && r.admits(s)
}

// admits reports whether the rules on users and writes let a session use a row. Unlike
// [row.fits], it does not compare the session's variant, roots or client with the row's.
func (r *row) admits(s *session) bool {
	rules, owner := r.entry.sharing, r.user.Load()
	switch {
	case owner == s.user:
		writer := r.writer.Load()
		return writer == nil || writer == s || r.stateless()
	case owner.id != "" || rules.personal || r.variant != nil:
		return false
	}

	// The row is the runtime's own, and the session is another user's.
	if rules.remote {
		// A user without a login can be a guest of a connection that has none either.
		return r.stateless() && r.anonymous && s.user.loginAt(r.entry.name) != loginOwn
	}
	// A process that keeps state goes to the first user who comes: see [manager.bind].
	return r.stateless() || !r.usedBy.anybody
}

// mayRun is the actor's last look at a call for an exclusive instance. A write of
// another session's may have come first, or a tool may not be read-only after all.
func (r *row) mayRun(s *session, write bool) bool {
	writer := r.writer.Load()
	if r.user.Load() != s.user {
		return false
	}
	return writer == s || (writer == nil && !write)
}

// rowFor returns the row that a session's next read would go to, or nil if that needs a new one.
func (e *entry) rowFor(s *session) *row {
	if bd := s.bindings[e.name]; bd != nil && bd.row != nil && bd.row.fits(s) {
		return bd.row
	}
	var anothers *row // the oldest that fits and is not its user's
	for _, r := range e.rows {
		switch {
		case !r.fits(s):
		case r.user.Load() == s.user:
			return r
		case anothers == nil:
			anothers = r
		}
	}
	return anothers
}

// usedBy sums up who has ever used a row.
type usedBy struct {
	anybody      bool
	severalUsers bool
	// owner is the one user, and the one session if there was only one.
	owner commands.Owner
}

func (u *usedBy) add(owner commands.Owner) {
	switch {
	case !u.anybody:
		u.anybody, u.owner = true, owner
	case u.severalUsers || u.owner.User != owner.User:
		u.severalUsers, u.owner = true, commands.Owner{}
	case u.owner.Session != owner.Session:
		u.owner.Session = ""
	}
}

// usedOnlyBy reports whether no other user has ever used a row.
func (r *row) usedOnlyBy(u *user) bool {
	return !r.usedBy.anybody || (!r.usedBy.severalUsers && r.usedBy.owner.User == u.id)
}

// owner returns whose a row's instance is. It is the runtime's if several users share it.
func (r *row) owner() commands.Owner {
	if writer := r.writer.Load(); writer != nil && r.exclusive() {
		return writer.owner()
	}
	return commands.Owner{User: r.user.Load().id}
}

// causeOf returns who has caused something that a row's server has asked without
// naming a call. It is not known if several users share the instance.
func (b *board) causeOf(r *row) (owner commands.Owner, known bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if !r.usedBy.anybody || (r.writer.Load() != nil && r.exclusive()) {
		return r.owner(), true
	}
	return r.usedBy.owner, !r.usedBy.severalUsers
}

// siblings returns the actors of the other rows that a row's user has at its entry.
func (b *board) siblings(r *row) (actors []*actor) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, other := range r.entry.rows {
		if other != r && other.user.Load() == r.user.Load() {
			actors = append(actors, other.actor)
		}
	}
	return actors
}

// runsBeside reports whether another row of the same entry has an instance.
func (b *board) runsBeside(r *row) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, other := range r.entry.rows {
		if other != r && other.status.State == commands.Connected {
			return true
		}
	}
	return false
}
