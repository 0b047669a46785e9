package supervisor

import (
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
)

// maxClashes bounds the clashes that one status names.
const maxClashes = 20

// toolNames gives each tool name to one entry. Only entries that share a prefix can clash.
//
// Until Spawn returns the first in order of name wins, whatever the start order.
// From then on a contested name stays with its owner until that entry is removed
// or changes its prefix, so a call is never quietly rerouted.
type toolNames struct {
	owners    map[string]*entry
	contested map[string]bool // those that two entries have listed
	fixed     bool            // Spawn has returned
}

func newToolNames() toolNames {
	return toolNames{owners: map[string]*entry{}, contested: map[string]bool{}}
}

// claim takes the names of a catalogue that e may have, and returns the entries that lose one to it.
func (n *toolNames) claim(e *entry, catalogue *client.Catalogue) (ousted []*entry) {
	for _, tool := range catalogue.Tools {
		owner := n.owners[tool.Name]
		if owner == nil || owner == e {
			n.owners[tool.Name] = e
			continue
		}
		n.contested[tool.Name] = true
		if n.fixed || owner.name < e.name {
			continue
		}
		n.owners[tool.Name] = e
		if !slices.Contains(ousted, owner) {
			ousted = append(ousted, owner)
		}
	}
	return ousted
}

// releaseUncontested gives up those names of an old catalogue that e no longer lists.
func (n *toolNames) releaseUncontested(e *entry, old *client.Catalogue) {
	for _, tool := range old.Tools {
		if n.owners[tool.Name] == e && !n.contested[tool.Name] && !e.lists(tool.Name) {
			delete(n.owners, tool.Name)
		}
	}
}

// releaseContested gives up the contested names that e no longer lists, and reports whether there were any.
func (n *toolNames) releaseContested(e *entry) bool {
	before := len(n.contested)
	maps.DeleteFunc(n.contested, func(name string, _ bool) bool {
		if n.owners[name] != e || e.lists(name) {
			return false
		}
		delete(n.owners, name)
		return true
	})
	return len(n.contested) < before
}

func (b *board) fixNames() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.names.fixed = true
}

// claimNames follows a new catalogue, at the cost of that server's tools only.
func (b *board) claimNames(e *entry, l *listing) {
	for _, loser := range b.names.claim(e, l.catalogue.Load()) {
		for _, theirs := range loser.listings {
			b.expose(loser, theirs)
		}
		b.refresh(loser, nil)
	}
	b.expose(e, l)
}

// releaseNames passes the contested names that e no longer lists to whoever does.
func (b *board) releaseNames(e *entry) {
	if !b.names.releaseContested(e) {
		return
	}
	for _, rival := range b.inOrder() {
		for _, l := range rival.listings {
			if len(l.clashes) > 0 {
				b.claimNames(rival, l)
				b.refresh(rival, nil)
			}
		}
	}
}

// expose has a listing show the tools whose names e owns, and name the others.
func (b *board) expose(e *entry, l *listing) {
	tools := l.catalogue.Load().Tools
	taken := func(t commands.Tool) bool { return b.names.owners[t.Name] != e }
	var clashes []string
	for _, t := range tools {
		if taken(t) && len(clashes) < maxClashes {
			rival := b.names.owners[t.Name].name
			clashes = append(clashes, fmt.Sprintf("tool %q is left out: server %q has that name; give one of them a prefix", t.Name, rival))
		}
	}
	if len(clashes) > 0 {
		tools = slices.DeleteFunc(slices.Clone(tools), taken)
		if !slices.Equal(clashes, l.clashes) {
			b.log.Warn("tool names clash", zap.String("server", e.name), zap.Strings("clashes", clashes))
		}
	}
	l.clashes = clashes
	b.setTools(e, l, tools)
}
