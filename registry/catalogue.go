package registry

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/registry/internal/rank"
)

// catalogue follows a source when it is read, redoing only the servers that
// changed. Its lock is never held while the source is called, an index is built
// or a schema is compiled.
type catalogue struct {
	source    bridge.Source
	handler   Handler
	own       map[string]*Operation
	ownGroups []*group
	index     searchIndex
	// readings numbers the calls of source.Tools, in the order in which they begin.
	readings atomic.Uint64

	mu      sync.RWMutex
	version uint64 // of the source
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
	reading uint64 // that it was made from
	groups  []*group
	sorted  func() []*Operation
}

func newCatalogue(own map[string]*Operation, source bridge.Source) *catalogue {
	c := &catalogue{source: source, own: own, tools: map[string]*Operation{}, servers: map[string]*group{}}
	byGroup := map[string][]*Operation{}
	for _, op := range own {
		byGroup[op.Group] = append(byGroup[op.Group], op)
	}
	for name, ops := range byGroup {
		c.ownGroups = append(c.ownGroups, newGroup(name, 0, ops))
	}
	if source == nil {
		c.apply(0, nil)
		return c
	}
	c.handler = toolHandler(source.Call)
	c.version = source.Version()
	c.apply(0, source.Tools())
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
	c.refresh()
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.tools[name]
}

func (c *catalogue) snapshot() *snapshot {
	c.refresh()
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.current
}

// refresh makes the catalogue no older than the source was when refresh was called.
func (c *catalogue) refresh() {
	if c.source == nil {
		return
	}
	// The version is read before the tools, so that a change in between is seen next time.
	version := c.source.Version()
	c.mu.RLock()
	upToDate := version == c.version
	c.mu.RUnlock()
	if upToDate {
		return
	}
	reading := c.readings.Add(1)
	lists := c.source.Tools()

	c.mu.Lock()
	defer c.mu.Unlock()
	// Another caller may have applied this version meanwhile, or a reading that began later.
	if version != c.version && reading > c.current.reading {
		c.version = version
		c.apply(reading, lists)
	}
}

// apply makes lists the current snapshot. The caller holds the lock.
func (c *catalogue) apply(reading uint64, lists map[string]bridge.ToolList) {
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
	c.current = &snapshot{
		reading: reading,
		groups:  groups,
		sorted:  sync.OnceValue(func() []*Operation { return sortedOperations(groups) }),
	}
}

func sortedOperations(groups []*group) []*Operation {
	// Most names start with their group's, so this order leaves the second sort little to do.
	groups = slices.SortedFunc(slices.Values(groups), func(a, b *group) int { return cmp.Compare(a.name, b.name) })
	var all []*Operation
	for _, g := range groups {
		all = append(all, g.ops...)
	}
	slices.SortFunc(all, byName)
	return all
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
		old := previous[tool.Name]
		if old != nil && bytes.Equal(old.InputSchema, op.InputSchema) && bytes.Equal(old.OutputSchema, op.OutputSchema) {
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
