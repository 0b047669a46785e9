package registry

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry/internal/rank"
)

// catalogue follows a source when it is read, redoing only the servers that
// changed. Its lock is never held while an index is built or a schema compiled.
type catalogue struct {
	source    Source
	handler   Handler
	own       map[string]*Operation
	ownGroups []*group
	index     searchIndex

	mu      sync.RWMutex
	version uint64
	tools   map[string]*Operation
	servers map[string]*group
	current *snapshot
}

// group is the unit of indexing. Its operations never change.
type group struct {
	name    string
	version uint64       // of the server's list
	ops     []*Operation // by name
	index   *rank.Index  // nil until the first ranked search, whose lock guards it
}

// snapshot is the catalogue at one moment.
type snapshot struct {
	groups []*group
	sorted func() []*Operation
}

func newCatalogue(own map[string]*Operation, source Source) *catalogue {
	c := &catalogue{source: source, own: own, tools: map[string]*Operation{}, servers: map[string]*group{}}
	byGroup := map[string][]*Operation{}
	for _, op := range own {
		byGroup[op.Group] = append(byGroup[op.Group], op)
	}
	for name, ops := range byGroup {
		c.ownGroups = append(c.ownGroups, newGroup(name, 0, ops))
	}
	if source == nil {
		c.apply(nil)
		return c
	}
	c.handler = toolHandler(source.Call)
	c.version = source.Version()
	c.apply(source.Tools())
	return c
}

func newGroup(name string, version uint64, ops []*Operation) *group {
	slices.SortFunc(ops, byName)
	return &group{name: name, version: version, ops: ops}
}

func byName(a, b *Operation) int { return strings.Compare(a.Name, b.Name) }

func (c *catalogue) lookup(name string) *Operation {
	if op := c.own[name]; op != nil {
		return op
	}
	c.readLock()
	defer c.mu.RUnlock()
	return c.tools[name]
}

func (c *catalogue) snapshot() *snapshot {
	c.readLock()
	defer c.mu.RUnlock()
	return c.current
}

// readLock returns with the catalogue no older than the source was on entry.
func (c *catalogue) readLock() {
	c.mu.RLock()
	if c.source == nil || c.source.Version() == c.version {
		return
	}
	c.mu.RUnlock()
	c.refresh()
	c.mu.RLock()
}

func (c *catalogue) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The version is read first, so that a change in between is seen next time.
	if version := c.source.Version(); version != c.version {
		c.version = version
		c.apply(c.source.Tools())
	}
}

func (c *catalogue) apply(lists map[string]ToolList) {
	// All removals come first, since a name can move from one server to another.
	previous := map[string]*Operation{}
	for server, g := range c.servers {
		if lists[server].Version != g.version {
			delete(c.servers, server)
			for _, op := range g.ops {
				previous[op.Name] = op
				delete(c.tools, op.Name)
			}
		}
	}
	for server, list := range lists {
		if c.servers[server] == nil && len(list.Tools) > 0 {
			c.servers[server] = newGroup(server, list.Version, c.add(list.Tools, previous))
		}
	}

	groups := slices.AppendSeq(slices.Clone(c.ownGroups), maps.Values(c.servers))
	c.current = &snapshot{groups: groups, sorted: sync.OnceValue(func() []*Operation {
		var all []*Operation
		for _, g := range slices.SortedFunc(slices.Values(groups), func(a, b *group) int { return cmp.Compare(a.name, b.name) }) {
			all = append(all, g.ops...)
		}
		slices.SortFunc(all, byName) // nearly sorted already, where names start with their group
		return all
	})}
}

// add enters one server's tools. One that did not change keeps its compiled schemas.
func (c *catalogue) add(list []commands.Tool, previous map[string]*Operation) []*Operation {
	ops := make([]*Operation, 0, len(list))
	for i := range list {
		tool := &list[i]
		if c.own[tool.Name] != nil || c.tools[tool.Name] != nil {
			continue
		}
		op := fromTool(tool, c.handler).shared()
		if old := previous[tool.Name]; old != nil && bytes.Equal(old.InputSchema, op.InputSchema) && bytes.Equal(old.OutputSchema, op.OutputSchema) {
			op.compiled = old.compiled
		}
		c.tools[tool.Name] = op
		ops = append(ops, op)
	}
	return ops
}

func sameTool(a, b *commands.Tool) bool {
	return a.Server == b.Server && a.OriginalName == b.OriginalName && a.Title == b.Title &&
		a.Description == b.Description && a.ReadOnly == b.ReadOnly && a.Idempotent == b.Idempotent &&
		bytes.Equal(a.InputSchema, b.InputSchema) && bytes.Equal(a.OutputSchema, b.OutputSchema) && bytes.Equal(a.Raw, b.Raw)
}
