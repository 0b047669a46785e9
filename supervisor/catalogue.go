package supervisor

import (
	"cmp"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
)

// The tools, prompts and instructions that a session sees.

// offerFor returns what a server offers a session: that of its row, or else what
// a new instance would list. The caller holds the lock.
func (e *entry) offerFor(s *session) offer {
	if e.server.Disabled {
		return offer{}
	}
	if r := e.rowFor(s); r != nil && !r.isOutdated() {
		return r.offer
	}
	return e.rememberedFor(s)
}

// rememberedFor returns what a new instance would list for a session. The caller holds the lock.
func (e *entry) rememberedFor(s *session) offer {
	variant, client := s.variantAt(e), s.declarationAt(e)
	if a := s.user.accounts[e.name]; a != nil {
		if own := a.offers.find(variant, client); own.listing != nil || a.needsLogin != nil {
			return own
		}
	}
	return e.common.find(variant, client)
}

// eachListing calls f for each server that lists something for an owner.
func (b *board) eachListing(owner commands.Owner, f func(server string, l *listing)) {
	b.eachEntry(owner, func(e *entry, s *session) {
		if l := e.offerFor(s).listing; l != nil {
			f(e.name, l)
		}
	})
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

func (b *board) toolsByServer(owner commands.Owner) map[string]bridge.ToolList {
	lists := map[string]bridge.ToolList{}
	b.eachListing(owner, func(server string, l *listing) {
		if len(l.tools) > 0 {
			lists[server] = bridge.ToolList{Version: l.version, Tools: l.tools}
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
