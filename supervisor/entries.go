package supervisor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// How the manager adds, changes and removes entries.

// add starts a server. outcome gets that of its first attempt.
func (m *manager) add(server config.Server, outcome *reply) *entry {
	e := &entry{
		name: server.Name, given: server, tried: newLatch(), listed: newLatch(),
		since: time.Now(), listings: map[listingDigest]*listing{},
	}
	m.change(func(b *board) {
		m.setServer(e, server)
		b.entries[e.name] = e
		m.startFirstRow(e, offer{}, outcome)
	})
	return e
}

func (m *manager) setServer(e *entry, server config.Server) {
	e.server = new(server.WithDefaults())
	e.sharing, e.required = m.rt.sharingOf(server), m.rt.requires(server)
}

func (m *manager) addByCommand(c *commands.Add) error {
	name := c.Server.Name
	existing := m.board.entries[name]
	if existing != nil && !m.rt.sources.isSpareFake(existing.given) {
		return fmt.Errorf("there is already a server %q", name)
	}
	server, err := m.rt.sources.one(c.Server)
	if err != nil {
		return fmt.Errorf("server %q: %w", name, err)
	}
	m.noteEntries(server)
	outcome := replyFor(m, &c.Future)
	if existing != nil {
		m.reconfigure(existing, server, true, outcome)
	} else {
		m.add(server, outcome)
	}
	return nil
}

// remove drops a server at once. gone gets a reply when all its instances have stopped.
func (m *manager) remove(e *entry, finishCalls bool, gone *reply) {
	var last shownStatus
	all := newJoin(func(commands.Status, error) { gone.send(asRemoved(last.whole()), nil) })
	defer all.close()
	m.change(func(b *board) {
		last = e.statusFor(b.plain)
		delete(b.entries, e.name)
		for _, r := range slices.Clone(e.rows) {
			m.endRow(r, ending{reason: commands.EndedByHost, cause: errRemoved, finishCalls: finishCalls})
		}
		b.forgetOffers(e)
		for _, u := range b.users {
			b.forgetServer(u, e.name)
		}
		for s := range b.watching {
			s.watch.showRemoved(e.name)
		}
		b.releaseNames(e)
	})
	for _, old := range m.leaving[e.name] {
		m.awaitGone(old.actor, all)
	}
}

// forgetServer drops a user's records of a removed server. Where a session may have
// written, its binding stays: a server of that name may be added again, blank.
func (b *board) forgetServer(u *user, server string) {
	delete(u.accounts, server)
	for _, s := range u.sessions {
		bd := s.bindings[server]
		if bd == nil {
			continue
		}
		bd.subscribed = nil
		if bd.calls.Load() == 0 && !bd.state.mustBeKept() {
			delete(s.bindings, server)
			b.forgetIfBlank(s)
		}
	}
	b.forgetUserIfBlank(u)
}

// setDisabled switches a server off or on. outcome gets that of its oldest instance, after all have one.
func (m *manager) setDisabled(e *entry, disabled bool, outcome *reply) {
	all := newJoin(outcome.send)
	defer all.close()
	m.change(func(b *board) {
		server := *e.server
		wasDisabled := server.Disabled
		server.Disabled = disabled
		m.setServer(e, server)
		for _, r := range e.rows {
			m.release(r)
			if disabled {
				m.sendLater(r.actor, disableMsg{order{all.add()}})
			} else {
				m.sendLater(r.actor, enableMsg{order{all.add()}})
			}
		}
		switch {
		case disabled:
			b.forgetOffers(e)
		case wasDisabled && len(e.rows) == 0:
			m.startFirstRow(e, offer{}, all.add())
		}
		b.version.Add(1)
		b.refresh(e, nil)
		all.status = e.statusFor(b.plain).Status
	})
}

// reconfigure puts a changed entry in force. switched says that the entry's own
// Disabled changed, which overrides commands.
func (m *manager) reconfigure(e *entry, server config.Server, switched bool, outcome *reply) {
	all := newJoin(outcome.send)
	defer all.close()
	m.change(func(b *board) {
		e.given = server
		old := e.server
		if !switched {
			server.Disabled = old.Disabled
		}
		anotherServer := !sameServer(*old, server)
		if anotherServer {
			e.generation++
			b.forgetOffers(e)
		}
		if m.rt.sharingOf(server) != e.sharing {
			m.replaceRows(e, server, all.add())
		} else {
			m.setServer(e, server)
			for _, r := range e.rows {
				m.release(r)
				keepsServer := r.variant != nil && sameServer(r.variant.applyTo(*old), r.variant.applyTo(server))
				m.sendLater(r.actor, reconfigureMsg{order{all.add()}, e.server, r.resolvedEntry(), e.generation, keepsServer})
			}
			if anotherServer && len(e.rows) == 0 {
				m.startFirstRow(e, offer{}, all.add())
			}
		}
		b.rebuildCatalogues(e)
		if e.server.Prefix != old.Prefix {
			b.releaseNames(e)
		}
		b.refresh(e, nil)
	})
}

// replaceRows starts an entry afresh, because the rules on who shares its instances have changed.
func (m *manager) replaceRows(e *entry, server config.Server, outcome *reply) {
	known := e.offerFor(m.board.plain)
	known.live, known.legacy = false, false
	var bindings []*binding
	for _, r := range slices.Clone(e.rows) {
		bindings = slices.AppendSeq(bindings, maps.Keys(r.bindings))
		m.endRow(r, ending{reason: commands.EndedByReload, finishCalls: true})
	}
	m.setServer(e, server)
	m.startFirstRow(e, known, outcome)
	for _, bd := range bindings {
		m.keepSubscriptions(bd, e)
	}
}

// resolvedEntry returns the entry that a row's instances run with. The caller holds the lock.
func (r *row) resolvedEntry() config.Server {
	return r.variant.applyTo(*r.entry.server).ForUser(r.user.Load().id)
}
