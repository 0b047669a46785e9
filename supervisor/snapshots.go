package supervisor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/names"
	"github.com/mcpvisor/mcpvisor/registry"
)

// What a session sees of the board.

// offerFor returns what a server offers a session: that of its row, or else what
// a new instance would list. The caller holds the lock.
func (e *entry) offerFor(s *session) offer {
	if e.server.Disabled {
		return offer{}
	}
	if r := e.rowFor(s); r != nil {
		return r.offer
	}
	if a := s.user.accounts[e.name]; a != nil && (a.offer.listing != nil || a.needsLogin != nil) {
		return a.offer
	}
	return e.common
}

// shownStatus is a status whose stderr is still to be read. Masking that is slow, and needs no lock.
type shownStatus struct {
	commands.Status
	stderr *stderrTail
}

func (s shownStatus) whole() commands.Status {
	s.Stderr = s.stderr.lines()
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
	shown := shownStatus{Status: r.status, stderr: r.stderr}
	shown.Owner = r.owner()
	addListing(&shown.Status, r.offer.listing)
	// What a process prints may be about anybody who has used it.
	if !r.usedOnlyBy(s.user) && !s.isPlain() {
		shown.stderr = nil
	}
	return shown
}

func (e *entry) statusWithoutRow(s *session) commands.Status {
	status := commands.Status{
		Server: e.name, Transport: e.server.Transport, Required: e.required, Owner: commands.Owner{User: s.user.id},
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

// eachEntry calls f for each entry, in order and under the lock.
func (b *board) eachEntry(owner commands.Owner, f func(*entry, *session)) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	s := b.findSession(owner)
	for _, e := range b.inOrder() {
		f(e, s)
	}
}

// eachListing calls f for each server that lists something for an owner.
func (b *board) eachListing(owner commands.Owner, f func(server string, l *listing)) {
	b.eachEntry(owner, func(e *entry, s *session) {
		if l := e.offerFor(s).listing; l != nil {
			f(e.name, l)
		}
	})
}

func (b *board) statuses(owner commands.Owner) []commands.Status {
	var all []shownStatus
	b.eachEntry(owner, func(e *entry, s *session) { all = append(all, e.statusFor(s)) })
	return convert(all, shownStatus.whole)
}

func (b *board) instances(owner commands.Owner) []commands.Status {
	var all []shownStatus
	b.eachEntry(owner, func(e *entry, s *session) {
		for _, r := range e.rows {
			if r.isUnder(s) {
				all = append(all, r.statusFor(s))
			}
		}
	})
	return convert(all, shownStatus.whole)
}

// named returns these entries, or with no names all.
func (b *board) named(servers []string) ([]*entry, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(servers) == 0 {
		return b.inOrder(), nil
	}
	entries := make([]*entry, len(servers))
	for i, name := range servers {
		entries[i] = b.entries[name]
		if entries[i] == nil {
			return nil, fmt.Errorf("%w %q", commands.ErrUnknownServer, name)
		}
	}
	return entries, nil
}

func (b *board) instructions(owner commands.Owner) (all []commands.Instructions) {
	b.eachListing(owner, func(server string, l *listing) {
		if l.handshake.Instructions != "" {
			all = append(all, commands.Instructions{Server: server, Text: l.handshake.Instructions})
		}
	})
	return all
}

func (b *board) prompts(owner commands.Owner) (all []commands.Prompt) {
	b.eachListing(owner, func(_ string, l *listing) { all = append(all, l.catalogue.Load().Prompts...) })
	slices.SortStableFunc(all, func(a, b commands.Prompt) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b commands.Prompt) bool { return a.Name == b.Name })
}

func (b *board) tool(owner commands.Owner, name string) (commands.Tool, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if e := b.names.owners[name]; e != nil {
		if tool := e.offerFor(b.findSession(owner)).tool(name); tool != nil {
			return *tool.Tool, true
		}
	}
	return commands.Tool{}, false
}

func (b *board) toolsByServer(owner commands.Owner) map[string]registry.ToolList {
	lists := map[string]registry.ToolList{}
	b.eachListing(owner, func(server string, l *listing) {
		if len(l.tools) > 0 {
			lists[server] = registry.ToolList{Version: l.version, Tools: l.tools}
		}
	})
	return lists
}

// toolSnapshot is an owner's tools in order. The last one that was asked for is kept.
type toolSnapshot struct {
	owner   commands.Owner
	version uint64
	tools   []*commands.Tool
}

func (b *board) tools(owner commands.Owner) []commands.Tool {
	snapshot, version := b.sorted.Load(), b.version.Load()
	if snapshot == nil || snapshot.version != version || snapshot.owner != owner {
		snapshot = &toolSnapshot{owner: owner, version: version}
		for _, list := range b.toolsByServer(owner) {
			for i := range list.Tools {
				snapshot.tools = append(snapshot.tools, &list.Tools[i])
			}
		}
		slices.SortFunc(snapshot.tools, func(a, b *commands.Tool) int { return cmp.Compare(a.Name, b.Name) })
		b.sorted.Store(snapshot)
	}
	return convert(snapshot.tools, func(tool *commands.Tool) commands.Tool { return *tool })
}

// ownsName reports whether a tool's name is an entry's.
func (b *board) ownsName(e *entry, tool string) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.names.owners[tool] == e
}

// mayOwn returns the entries that could have a prompt, or a tool that is not
// listed: those with its prefix that have it or are not connected. The caller holds the lock.
func (b *board) mayOwn(s *session, name string, prompt bool) []*entry {
	var sure, possible []*entry
	for _, e := range b.entries {
		state, prefix := e.stateFor(s), e.server.Prefix
		switch {
		case prompt && e.offerFor(s).prompt(name) != nil:
			sure = append(sure, e)
		case prefix == "" && state != commands.Starting && state != commands.Idle:
			// Any name could be its, and a mistyped one must not be blamed on it.
		case state != commands.Connected && names.MayOwn(prefix, name):
			possible = append(possible, e)
		}
	}
	if len(sure) > 0 {
		return []*entry{slices.MinFunc(sure, byName)}
	}
	slices.SortFunc(possible, byName)
	return possible
}

// stateFor returns the state that a session's next read would find. The caller holds the lock.
func (e *entry) stateFor(s *session) commands.State {
	if r := e.rowFor(s); r != nil {
		return r.status.State
	}
	return e.statusWithoutRow(s).State
}
