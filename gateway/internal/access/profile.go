package access

import (
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Grants has the fields of gateway.Profile, which explains them.
type Grants struct {
	Servers, Tools, ToolsDeny []string
	Roots                     bool
}

// Includes reports whether the server is among g's.
func (g *Grants) Includes(server string) bool {
	return slices.Contains(g.Servers, server) || slices.Contains(g.Servers, "*")
}

// Profile is some [Grants] with a name. [Catalogue.Under] tells what they come to.
type Profile struct {
	Name string
	Grants

	log *zap.Logger

	mu sync.Mutex
	// last is reused for the servers whose lists are the same in the next catalogue.
	last *Permissions
}

// NewProfile returns a profile that keeps its own copy of g.
func NewProfile(name string, g Grants, log *zap.Logger) *Profile {
	g = Grants{slices.Clone(g.Servers), slices.Clone(g.Tools), slices.Clone(g.ToolsDeny), g.Roots}
	return &Profile{Name: name, Grants: g, log: log}
}

// Catalogue is the servers and tools that a session sees at one moment. Its
// fields never change, and it is safe for concurrent use.
type Catalogue struct {
	Servers []string
	Lists   map[string]bridge.ToolList // for each server that has tools

	byProfile table.Table[string, *Permissions] // by name, so that a reload replaces them
}

// Under returns what a profile gets of the catalogue.
func (c *Catalogue) Under(profile *Profile) *Permissions {
	p := c.byProfile.Get(profile.Name)
	if p == nil || p.Profile != profile {
		p = profile.judge(c)
		c.byProfile.Set(profile.Name, p)
	}
	return p
}

// Permissions is what a profile gets of one catalogue. It never changes.
type Permissions struct {
	*Profile
	tools map[string]*serverTools // for each server that has tools
	// servers holds the names that a pattern can belong to.
	servers []string
	// narrowed remembers the answers of [Permissions.Only].
	narrowed table.Table[string, *Permissions]
}

// Reaches reports whether the server's prompts, resources and instructions are the profile's.
func (p *Permissions) Reaches(server string) bool {
	if tools := p.tools[server]; tools != nil {
		return tools.unknown == nil
	}
	return p.Includes(server) && len(p.patternsAbout(server)) == 0
}

// Allows reports whether the profile has the tool.
func (p *Permissions) Allows(tool *commands.Tool) bool {
	tools := p.tools[tool.Server]
	return tools != nil && tools.allowed[tool.Name] && (p.Tools != nil || tool.ReadOnly)
}

// HasDeferred reports whether the profile has a tool that only a search finds.
func (p *Permissions) HasDeferred() bool {
	for _, tools := range p.tools {
		if tools.deferred {
			return true
		}
	}
	return false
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

func (p *Profile) judge(c *Catalogue) *Permissions {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.last
	next := &Permissions{Profile: p, tools: map[string]*serverTools{}, servers: slices.Clone(p.Servers)}
	for _, server := range c.Servers {
		if p.Includes(server) {
			next.servers = append(next.servers, server)
		}
	}
	var reusable map[string]*serverTools
	if last != nil && slices.Equal(last.servers, next.servers) {
		reusable = last.tools
	}
	for server, list := range c.Lists {
		if !p.Includes(server) {
			continue
		}
		if old := reusable[server]; old != nil && old.version == list.Version {
			next.tools[server] = old
			continue
		}
		tools := next.match(server, list.Tools)
		tools.version = list.Version
		next.tools[server] = tools
		if last != nil && tools.unknown != nil {
			p.log.Error("a profile names tools that a server does not have, and so gets nothing from it",
				zap.String("profile", p.Name), zap.String("server", server), zap.Strings("tools", tools.unknown))
		}
	}
	p.last = next
	return next
}

func (p *Permissions) match(server string, listed []commands.Tool) *serverTools {
	tools := &serverTools{listed: listed, allowed: map[string]bool{}}
	for _, pattern := range p.patternsAbout(server) {
		if !slices.ContainsFunc(listed, func(t commands.Tool) bool { return fits(pattern, &t) }) {
			tools.unknown = append(tools.unknown, pattern)
		}
	}
	if tools.unknown != nil {
		return tools
	}
	// Where one server's name begins another's, a grant is read narrowly and a denial widely.
	grants := slices.DeleteFunc(slices.Clone(p.Tools), func(pattern string) bool {
		return !strings.HasPrefix(pattern, "*") && !p.belongs(pattern, server)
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
func (p *Permissions) belongs(pattern, server string) bool {
	longerName := func(other string) bool { return len(other) > len(server) && strings.HasPrefix(pattern, other+"__") }
	return strings.HasPrefix(pattern, server+"__") && !slices.ContainsFunc(p.servers, longerName)
}

// patternsAbout returns the entries of Tools and ToolsDeny that must fit a tool of server.
func (p *Permissions) patternsAbout(server string) []string {
	return slices.DeleteFunc(slices.Concat(p.Tools, p.ToolsDeny), func(pattern string) bool {
		return !p.belongs(pattern, server) || pattern == server+"__*"
	})
}
