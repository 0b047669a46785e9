package access

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Grants has the fields of gateway.Profile, which explains them.
type Grants struct {
	Servers, Tools, ToolsDeny []string
}

// Includes reports whether the server is among g's.
func (g *Grants) Includes(server string) bool {
	return slices.Contains(g.Servers, server) || slices.Contains(g.Servers, "*")
}

// Catalogue is where a profile learns of servers and their tools.
type Catalogue struct {
	Source   registry.Source
	Statuses func() []commands.Status
}

// Profile is what some [Grants] come to under the present catalogue. It follows
// the catalogue's changes, and is safe for concurrent use.
type Profile struct {
	Name string
	Grants

	catalogue Catalogue
	log       *zap.Logger

	updating sync.Mutex
	latest   atomic.Pointer[view]
}

// NewProfile returns a profile that keeps its own copy of g.
func NewProfile(name string, g Grants, catalogue Catalogue, log *zap.Logger) *Profile {
	g = Grants{slices.Clone(g.Servers), slices.Clone(g.Tools), slices.Clone(g.ToolsDeny)}
	return &Profile{Name: name, Grants: g, catalogue: catalogue, log: log}
}

// Reaches reports whether the server's prompts, resources and instructions are the profile's.
func (p *Profile) Reaches(server string) bool {
	v := p.current()
	if tools := v.tools[server]; tools != nil {
		return tools.unknown == nil
	}
	return p.Includes(server) && len(p.patternsAbout(v, server)) == 0
}

// Allows reports whether the profile has the tool.
func (p *Profile) Allows(tool *commands.Tool) bool {
	tools := p.current().tools[tool.Server]
	return tools != nil && tools.allowed[tool.Name] && (p.Tools != nil || tool.ReadOnly)
}

// HasDeferred reports whether the profile has a tool that only a search finds.
func (p *Profile) HasDeferred() bool {
	for _, tools := range p.current().tools {
		if tools.deferred {
			return true
		}
	}
	return false
}

// Update follows the catalogue at once, so that a faulty name is logged before a call meets it.
func (p *Profile) Update() { p.current() }

// view is a profile at one version of the catalogue.
type view struct {
	version uint64
	tools   map[string]*serverTools // for each server that has tools
	// servers holds the names that a pattern can belong to.
	servers []string
}

// serverTools is what a profile gets of one server's list of tools.
type serverTools struct {
	listed  []commands.Tool
	version uint64 // of listed
	// allowed holds the tools that pass by name. Whether one is read-only is left to
	// each call, since the running server may list it otherwise.
	allowed map[string]bool
	// unknown holds the profile's patterns that fit nothing in the list. With any, it gets nothing.
	unknown []string
	// deferred says that it has a tool which only a search finds.
	deferred bool
}

func (p *Profile) current() *view {
	if v := p.latest.Load(); v != nil && v.version == p.catalogue.Source.Version() {
		return v
	}
	return p.update()
}

// update matches the tools of those servers anew whose lists have changed.
func (p *Profile) update() *view {
	p.updating.Lock()
	defer p.updating.Unlock()
	last := p.latest.Load()
	// The version is read first, so that a change in between is seen next time.
	next := &view{version: p.catalogue.Source.Version(), tools: map[string]*serverTools{}, servers: slices.Clone(p.Servers)}
	for _, status := range p.catalogue.Statuses() {
		if p.Includes(status.Server) {
			next.servers = append(next.servers, status.Server)
		}
	}
	var reusable map[string]*serverTools
	if last != nil && slices.Equal(last.servers, next.servers) {
		reusable = last.tools
	}
	for server, list := range p.catalogue.Source.Tools() {
		if !p.Includes(server) {
			continue
		}
		if old := reusable[server]; old != nil && old.version == list.Version {
			next.tools[server] = old
			continue
		}
		tools := p.match(next, server, list.Tools)
		tools.version = list.Version
		next.tools[server] = tools
		if last != nil && tools.unknown != nil {
			p.log.Error("a profile names tools that a server does not have, and so gets nothing from it",
				zap.String("profile", p.Name), zap.String("server", server), zap.Strings("tools", tools.unknown))
		}
	}
	p.latest.Store(next)
	return next
}

func (p *Profile) match(v *view, server string, listed []commands.Tool) *serverTools {
	tools := &serverTools{listed: listed, allowed: map[string]bool{}}
	for _, pattern := range p.patternsAbout(v, server) {
		if !slices.ContainsFunc(listed, func(t commands.Tool) bool { return fits(pattern, &t) }) {
			tools.unknown = append(tools.unknown, pattern)
		}
	}
	if tools.unknown != nil {
		return tools
	}
	// Where one server's name begins another's, a grant is read narrowly and a denial widely.
	grants := slices.DeleteFunc(slices.Clone(p.Tools), func(pattern string) bool {
		return !strings.HasPrefix(pattern, "*") && !v.belongs(pattern, server)
	})
	for i := range listed {
		tool := &listed[i]
		fitsTool := func(pattern string) bool { return fits(pattern, tool) }
		granted := p.Tools == nil || slices.ContainsFunc(grants, fitsTool)
		if !granted || slices.ContainsFunc(p.ToolsDeny, fitsTool) {
			continue
		}
		tools.allowed[tool.Name] = true
		if tool.Deferred && (p.Tools != nil || tool.ReadOnly) {
			tools.deferred = true
		}
	}
	return tools
}

// fits also goes by a tool's listed name where that is a cleaned or cut form of
// SERVER__TOOL. It never does otherwise, or an unprefixed server could name a
// tool so as to pass for another's.
func fits(pattern string, t *commands.Tool) bool {
	prefix := t.Server + "__"
	if text.Match(pattern, prefix+t.OriginalName) {
		return true
	}
	return strings.HasPrefix(t.Name, prefix) && text.Match(pattern, t.Name)
}

// belongs reports whether server is the longest name that begins the pattern.
func (v *view) belongs(pattern, server string) bool {
	longerName := func(other string) bool { return len(other) > len(server) && strings.HasPrefix(pattern, other+"__") }
	return strings.HasPrefix(pattern, server+"__") && !slices.ContainsFunc(v.servers, longerName)
}

// patternsAbout returns the entries of Tools and ToolsDeny that must fit a tool of server.
func (p *Profile) patternsAbout(v *view, server string) []string {
	return slices.DeleteFunc(slices.Concat(p.Tools, p.ToolsDeny), func(pattern string) bool {
		return !v.belongs(pattern, server) || pattern == server+"__*"
	})
}
