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

func (n *news) listed() *client.Catalogue { return cmp.Or(n.catalogue, noCatalogue) }

func (b *board) fixNames() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.namesFixed = true
}

// relist follows a change of e's catalogue, at the cost of that server's tools only.
func (b *board) relist(e *entry, old news) {
	for _, tool := range old.listed().Tools {
		if b.owners[tool.Name] == e && !b.contested[tool.Name] {
			delete(b.owners, tool.Name)
		}
	}
	b.claim(e)
	if e.prefix != old.prefix {
		b.release(e)
	}
	samePrompt := func(a, b commands.Prompt) bool { return a.Name == b.Name && bytes.Equal(a.Raw, b.Raw) }
	if !slices.EqualFunc(old.listed().Prompts, e.listed().Prompts, samePrompt) {
		b.announce(commands.Event{Kind: commands.PromptsChanged, Server: e.name})
	}
}

func (b *board) claim(e *entry) {
	var ousted []*entry
	for _, tool := range e.listed().Tools {
		switch owner := b.owners[tool.Name]; {
		case owner == nil:
			b.owners[tool.Name] = e
		case owner != e:
			if b.contested[tool.Name] = true; !b.namesFixed && e.name < owner.name {
				if b.owners[tool.Name] = e; !slices.Contains(ousted, owner) {
					ousted = append(ousted, owner)
				}
			}
		}
	}
	for _, changed := range append(ousted, e) {
		b.expose(changed)
	}
}

// release gives up the contested names that e no longer lists, to whoever does.
func (b *board) release(e *entry) {
	before := len(b.contested)
	maps.DeleteFunc(b.contested, func(name string, _ bool) bool {
		if b.owners[name] != e || e.listed().Tool(name) != nil {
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

// expose lists the tools whose names e owns, and names the others.
func (b *board) expose(e *entry) {
	tools, known := e.listed().Tools, e.clashes
	e.clashes = nil
	taken := func(t commands.Tool) bool { return b.owners[t.Name] != e }
	if slices.ContainsFunc(tools, taken) {
		for _, t := range tools {
			if taken(t) && len(e.clashes) < maxClashes {
				e.clashes = append(e.clashes, fmt.Sprintf("tool %q is left out: server %q has that name; give one of them a prefix", t.Name, b.owners[t.Name].name))
			}
		}
		tools = slices.DeleteFunc(slices.Clone(tools), taken)
		if a, clashes := e.actor, e.clashes; !slices.Equal(clashes, known) {
			// Not here: a logger can block, and the manager routes by this lock.
			a.post(func() { a.log.Warn("tool names clash", zap.Strings("clashes", clashes)) })
		}
	}
	same := func(a, b commands.Tool) bool {
		return a.Name == b.Name && a.Deferred == b.Deferred && bytes.Equal(a.Raw, b.Raw)
	}
	if slices.EqualFunc(tools, e.tools, same) {
		return
	}
	e.tools, e.toolsVersion = tools, b.version.Add(1)
	b.toolsFeed.publish(e.name, commands.ToolsChange{Server: e.name, Tools: tools}, len(tools) == 0)
}

// owner returns the actor that a listed tool belongs to, or nil.
func (b *board) owner(tool string) *actor {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if e := b.owners[tool]; e != nil {
		return e.actor
	}
	return nil
}

// mayOwn returns the servers that could have a prompt, or a tool that is not
// listed: those with its prefix that have it or are not connected.
func (b *board) mayOwn(name string, prompt bool) []*actor {
	b.mu.RLock()
	defer b.mu.RUnlock()
	var sure, possible []*entry
	for _, e := range b.entries {
		state := e.status.State
		switch {
		case prompt && e.listed().Prompt(name) != nil:
			sure = append(sure, e)
		case e.prefix == "" && state != commands.Starting && state != commands.Idle:
			// Any name could be its, and a mistyped one must not be blamed on it.
		case state != commands.Connected && names.MayOwn(e.prefix, name):
			possible = append(possible, e)
		}
	}
	if len(sure) > 0 {
		return []*actor{slices.MinFunc(sure, byName).actor}
	}
	slices.SortFunc(possible, byName)
	actors := make([]*actor, len(possible))
	for i, e := range possible {
		actors[i] = e.actor
	}
	return actors
}

func (b *board) tool(name string) (commands.Tool, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if e := b.owners[name]; e != nil {
		if tool := e.listed().Tool(name); tool != nil {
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
	lists := make(map[string]registry.ToolList, len(b.entries))
	for name, e := range b.entries {
		if len(e.tools) > 0 {
			lists[name] = registry.ToolList{Version: e.toolsVersion, Tools: e.tools}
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
	for _, e := range b.entries {
		all = append(all, e.listed().Prompts...)
	}
	b.mu.RUnlock()
	slices.SortFunc(all, func(a, b commands.Prompt) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Server, b.Server))
	})
	return slices.CompactFunc(all, func(a, b commands.Prompt) bool { return a.Name == b.Name })
}
