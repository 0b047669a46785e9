package supervisor

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/names"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Each tool name has one owner. Only servers that share a prefix can clash.
// Until Spawn returns the first in order of name wins, whatever the start
// order. From then on a contested name stays with its owner until that server
// is removed or changes its prefix, so a call is never quietly rerouted.

// maxClashes bounds the clashes that one status names.
const maxClashes = 20

var noCatalogue = &client.Catalogue{}

func (n *summary) offered() *client.Catalogue { return cmp.Or(n.catalogue, noCatalogue) }

func (b *board) fixNames() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.namesFixed = true
}

// relist follows a change of e's catalogue, at the cost of that server's tools only.
func (b *board) relist(r *row, old summary) {
	for _, tool := range old.offered().Tools {
		if b.owners[tool.Name] == r && !b.contested[tool.Name] {
			delete(b.owners, tool.Name)
		}
	}
	b.claim(r)
	if r.prefix != old.prefix {
		b.release(r)
	}
	samePrompt := func(a, b commands.Prompt) bool { return a.Name == b.Name && bytes.Equal(a.Raw, b.Raw) }
	if !slices.EqualFunc(old.offered().Prompts, r.offered().Prompts, samePrompt) {
		b.announce(commands.Event{Kind: commands.PromptsChanged, Server: r.name})
	}
}

func (b *board) claim(r *row) {
	ousted := map[*row]bool{}
	for _, tool := range r.offered().Tools {
		switch owner := b.owners[tool.Name]; {
		case owner == nil:
			b.owners[tool.Name] = r
		case owner != r:
			b.contested[tool.Name] = true
			if !b.namesFixed && r.name < owner.name {
				b.owners[tool.Name] = r
				ousted[owner] = true
			}
		}
	}
	for owner := range ousted {
		b.expose(owner)
	}
	b.expose(r)
}

// release gives up the contested names that r no longer lists, to whoever does.
func (b *board) release(r *row) {
	before := len(b.contested)
	maps.DeleteFunc(b.contested, func(name string, _ bool) bool {
		if b.owners[name] != r || r.offered().Tool(name) != nil {
			return false
		}
		delete(b.owners, name)
		return true
	})
	if len(b.contested) == before {
		return
	}
	for _, rival := range b.inOrder() {
		if len(rival.clashes) > 0 {
			b.claim(rival)
			b.announceStatus(rival, rival.status.State, false)
		}
	}
}

// expose lists the tools whose names r owns, and names the others.
func (b *board) expose(r *row) {
	tools, known := r.offered().Tools, r.clashes
	r.clashes = nil
	taken := func(t commands.Tool) bool { return b.owners[t.Name] != r }
	if slices.ContainsFunc(tools, taken) {
		for _, t := range tools {
			if taken(t) && len(r.clashes) < maxClashes {
				r.clashes = append(r.clashes, fmt.Sprintf("tool %q is left out: server %q has that name; give one of them a prefix", t.Name, b.owners[t.Name].name))
			}
		}
		tools = slices.DeleteFunc(slices.Clone(tools), taken)
		if !slices.Equal(r.clashes, known) {
			r.actor.log.Warn("tool names clash", zap.Strings("clashes", r.clashes))
		}
	}
	same := func(a, b commands.Tool) bool {
		return a.Name == b.Name && a.Deferred == b.Deferred && bytes.Equal(a.Raw, b.Raw)
	}
	if slices.EqualFunc(tools, r.tools, same) {
		return
	}
	r.tools, r.toolsVersion = tools, b.version.Add(1)
	b.toolsFeed.Publish(statePost(r.name, commands.ToolsChange{Server: r.name, Tools: tools}, len(tools) == 0))
}

// owner returns the actor that a listed tool belongs to, or nil.
func (b *board) owner(tool string) *actor {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if r := b.owners[tool]; r != nil {
		return r.actor
	}
	return nil
}

// mayOwn returns the servers that could have a prompt, or a tool that is not
// listed: those with its prefix that have it or are not connected.
func (b *board) mayOwn(name string, prompt bool) []*actor {
	b.mu.RLock()
	defer b.mu.RUnlock()
	var sure, possible []*row
	for _, r := range b.rows {
		state := r.status.State
		switch {
		case prompt && r.offered().Prompt(name) != nil:
			sure = append(sure, r)
		case r.prefix == "" && state != commands.Starting && state != commands.Idle:
			// Any name could be its, and a mistyped one must not be blamed on it.
		case state != commands.Connected && names.MayOwn(r.prefix, name):
			possible = append(possible, r)
		}
	}
	if len(sure) > 0 {
		return []*actor{slices.MinFunc(sure, byName).actor}
	}
	slices.SortFunc(possible, byName)
	actors := make([]*actor, len(possible))
	for i, r := range possible {
		actors[i] = r.actor
	}
	return actors
}

func (b *board) tool(name string) (commands.Tool, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if r := b.owners[name]; r != nil {
		if tool := r.offered().Tool(name); tool != nil {
			return *tool.Tool, true
		}
	}
	return commands.Tool{}, false
}

// toolsVersion changes whenever a tool list does.
func (b *board) toolsVersion() uint64 { return b.version.Load() }

func (b *board) toolsByServer() map[string]registry.ToolList {
	b.mu.RLock()
	defer b.mu.RUnlock()
	lists := make(map[string]registry.ToolList, len(b.rows))
	for name, r := range b.rows {
		if len(r.tools) > 0 {
			lists[name] = registry.ToolList{Version: r.toolsVersion, Tools: r.tools}
		}
	}
	return lists
}

// toolSnapshot is all tools in order, made when first asked for after a change.
type toolSnapshot struct {
	version uint64
	tools   []*commands.Tool
}

func (b *board) tools() []commands.Tool {
	snapshot := b.sorted.Load()
	if version := b.toolsVersion(); snapshot == nil || snapshot.version != version {
		snapshot = &toolSnapshot{version: version}
		for _, list := range b.toolsByServer() {
			for i := range list.Tools {
				snapshot.tools = append(snapshot.tools, &list.Tools[i])
			}
		}
		slices.SortFunc(snapshot.tools, func(a, b *commands.Tool) int { return cmp.Compare(a.Name, b.Name) })
		b.sorted.Store(snapshot)
	}
	tools := make([]commands.Tool, len(snapshot.tools))
	for i, tool := range snapshot.tools {
		tools[i] = *tool
	}
	return tools
}

func (b *board) prompts() []commands.Prompt {
	var all []commands.Prompt
	b.mu.RLock()
	for _, r := range b.rows {
		all = append(all, r.offered().Prompts...)
	}
	b.mu.RUnlock()
	slices.SortFunc(all, func(a, b commands.Prompt) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Server, b.Server))
	})
	return slices.CompactFunc(all, func(a, b commands.Prompt) bool { return a.Name == b.Name })
}
