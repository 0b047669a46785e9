package supervisor

import (
	"cmp"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
)

// The statuses that a session sees.

// shownStatus is a status whose stderr and spared programs are still to be read. That is slow, and needs no lock.
type shownStatus struct {
	commands.Status
	stderr *stderrTail
	spared *sparedList
	tree   *meteredTree // is read late too, since its figures change with no word to the board
}

func (s shownStatus) whole() commands.Status {
	s.Stderr = s.stderr.lines()
	s.Spared = s.spared.running()
	s.Usage = s.tree.usage()
	return s.Status
}

// statusFor returns a server's status for a session. A user or the runtime that
// has no instance itself is shown the oldest of those under it. The caller holds the lock.
func (e *entry) statusFor(s *session) shownStatus {
	r := e.rowFor(s)
	if r == nil && s.id == "" {
		if i := slices.IndexFunc(e.rows, func(r *row) bool { return r.isUnder(s) }); i >= 0 {
			r = e.rows[i]
		}
	}
	if r == nil {
		return shownStatus{Status: e.statusWithoutRow(s)}
	}
	return r.statusFor(s)
}

// isUnder reports whether a row belongs to a session, or to a user or runtime as a whole.
func (r *row) isUnder(s *session) bool {
	if s.isPlain() || (s.id == "" && r.user.Load() == s.user) {
		return true
	}
	bd := s.bindings[r.entry.name]
	return bd != nil && bd.row == r
}

func (r *row) statusFor(s *session) shownStatus {
	shown := shownStatus{Status: r.status, stderr: r.stderr, spared: r.spared, tree: r.tree}
	shown.Owner = r.owner()
	addListing(&shown.Status, r.offer.listing)
	// What a process prints or opens may be about anybody who has used it.
	if !r.usedOnlyBy(s.user) && !s.isPlain() {
		shown.stderr, shown.spared = nil, nil
	}
	return shown
}

func (e *entry) statusWithoutRow(s *session) commands.Status {
	status := commands.Status{
		Server: e.name, Prefix: e.server.Prefix, Transport: e.server.Transport, Required: e.required, Lazy: e.server.Lazy,
		Owner: commands.Owner{User: s.user.id},
		State: commands.Idle, Since: e.since, Warnings: e.server.Warnings, LastEnd: e.lastEndFor(s),
	}
	if end := status.LastEnd; end != nil {
		status.Instance, status.Since = end.Instance, end.Time
	}
	switch a := s.user.accounts[e.name]; {
	case e.stopped:
		status.State = commands.Stopped
	case e.server.Disabled:
		status.State = commands.Disabled
	case a != nil && a.needsLogin != nil:
		status.State, status.Cause = commands.NeedsAuth, a.needsLogin
	}
	l := e.offerFor(s).listing
	addHandshake(&status, l)
	addListing(&status, l)
	return status
}

func (e *entry) lastEndFor(s *session) *commands.End {
	if bd := s.bindings[e.name]; bd != nil && bd.lastEnd != nil {
		return bd.lastEnd
	}
	if s.isPlain() {
		return e.lastEnd
	}
	if a := s.user.accounts[e.name]; a != nil {
		return a.lastEnd
	}
	return nil
}

// addHandshake completes a status from a listing, which may be nil.
func addHandshake(status *commands.Status, l *listing) {
	if l == nil {
		return
	}
	status.Protocol = l.handshake.ProtocolVersion
	if l.handshake.Capabilities != nil && l.handshake.ServerInfo != nil {
		status.Info, status.Capabilities = *l.handshake.ServerInfo, *l.handshake.Capabilities
	}
}

// addListing adds what only the board knows of a listing, which may be nil.
func addListing(status *commands.Status, l *listing) {
	var clashes []string
	if l != nil {
		status.Tools, clashes = len(l.tools), l.clashes
	}
	status.Warnings = slices.Concat(status.Warnings, clashes)
}

// statusOf returns a row's status for its own user.
func (b *board) statusOf(r *row) commands.Status {
	b.mu.RLock()
	shown := r.statusFor(b.findSession(r.owner()))
	b.mu.RUnlock()
	return shown.whole()
}

func (b *board) status(owner commands.Owner, server string) (commands.Status, bool) {
	b.mu.RLock()
	e := b.entries[server]
	var shown shownStatus
	if e != nil {
		shown = e.statusFor(b.findSession(owner))
	}
	b.mu.RUnlock()
	return shown.whole(), e != nil
}

func (b *board) statuses(owner commands.Owner) []commands.Status {
	var all []shownStatus
	b.eachEntry(owner, func(e *entry, s *session) { all = append(all, e.statusFor(s)) })
	return convert(all, shownStatus.whole)
}

// sessionsUnder returns those who use a row, as far as they are s, or s is their user or the runtime.
func (r *row) sessionsUnder(s *session) (owners []commands.Owner) {
	for bd := range r.bindings {
		if other := bd.session; other == s || s.isPlain() || (s.id == "" && other.user == s.user) {
			owners = append(owners, other.owner())
		}
	}
	slices.SortFunc(owners, func(a, b commands.Owner) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Session, b.Session))
	})
	return owners
}

func (b *board) instances(owner commands.Owner) []commands.Status {
	var all []shownStatus
	b.eachEntry(owner, func(e *entry, s *session) {
		for _, r := range e.rows {
			if r.isUnder(s) {
				shown := r.statusFor(s)
				shown.Sessions = r.sessionsUnder(s)
				all = append(all, shown)
			}
		}
	})
	return convert(all, shownStatus.whole)
}
