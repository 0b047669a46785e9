package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

// profile is a [Profile] and what it comes to under the present catalogue.
type profile struct {
	Profile
	name     string
	source   registry.Source
	statuses func() []commands.Status
	log      *zap.Logger

	deciding  sync.Mutex
	decided   atomic.Pointer[decisions]
	resources atomic.Pointer[resourceIndex]
}

// decisions holds a profile's share of each server that has tools, at one version of the catalogue.
type decisions struct {
	version uint64
	shares  map[string]*share
	// servers holds the names that a pattern can belong to.
	servers []string
}

// share is what a profile gets of one list of tools.
type share struct {
	listed  []commands.Tool
	version uint64 // of listed
	// named holds the tools that pass by name. Whether one is read-only is left to
	// each call, since the running server may list it otherwise.
	named map[string]bool
	// unknown holds the profile's names that the list lacks. With any, it gets nothing.
	unknown []string
	// deferred says that it has a tool which only a search finds.
	deferred bool
}

func (p *profile) current() *decisions {
	if d := p.decided.Load(); d != nil && d.version == p.source.Version() {
		return d
	}
	return p.decide()
}

// decide redoes the shares of the servers whose lists have changed.
func (p *profile) decide() *decisions {
	p.deciding.Lock()
	defer p.deciding.Unlock()
	// The version is read first, so that a change in between is seen next time.
	last, next := p.decided.Load(), &decisions{version: p.source.Version(), shares: map[string]*share{}}
	next.servers = slices.Clone(p.Servers)
	for _, status := range p.statuses() {
		if p.includes(status.Server) {
			next.servers = append(next.servers, status.Server)
		}
	}
	for server, list := range p.source.Tools() {
		if !p.includes(server) {
			continue
		}
		if last != nil && slices.Equal(last.servers, next.servers) {
			if old := last.shares[server]; old != nil && old.version == list.Version {
				next.shares[server] = old
				continue
			}
		}
		sh := p.share(next, server, list.Tools)
		sh.version = list.Version
		if next.shares[server] = sh; last != nil && sh.unknown != nil {
			p.log.Error("a profile names tools that a server does not have, and so gets nothing from it",
				zap.String("profile", p.name), zap.String("server", server), zap.Strings("tools", sh.unknown))
		}
	}
	p.decided.Store(next)
	return next
}

func (p *profile) share(d *decisions, server string, tools []commands.Tool) *share {
	sh := &share{listed: tools, named: map[string]bool{}}
	for _, pattern := range p.namesOf(d, server) {
		if !slices.ContainsFunc(tools, func(t commands.Tool) bool { return fits(pattern, &t) }) {
			sh.unknown = append(sh.unknown, pattern)
		}
	}
	// Where one server's name begins another's, a grant is read narrowly and a denial widely.
	granted := slices.DeleteFunc(slices.Clone(p.Tools), func(pattern string) bool {
		return !strings.HasPrefix(pattern, "*") && !d.belongs(pattern, server)
	})
	for i := 0; i < len(tools) && sh.unknown == nil; i++ {
		match := func(pattern string) bool { return fits(pattern, &tools[i]) }
		if (p.Tools == nil || slices.ContainsFunc(granted, match)) && !slices.ContainsFunc(p.ToolsDeny, match) {
			sh.named[tools[i].Name] = true
			sh.deferred = sh.deferred || tools[i].Deferred && (p.Tools != nil || tools[i].ReadOnly)
		}
	}
	return sh
}

// fits also goes by a tool's listed name where that is a cleaned or cut form of
// SERVER__TOOL. It never does otherwise, or an unprefixed server could name a
// tool so as to pass for another's.
func fits(pattern string, t *commands.Tool) bool {
	prefix := t.Server + "__"
	return text.Match(pattern, prefix+t.OriginalName) || strings.HasPrefix(t.Name, prefix) && text.Match(pattern, t.Name)
}

func (p *profile) includes(server string) bool {
	return slices.Contains(p.Servers, server) || slices.Contains(p.Servers, "*")
}

// belongs reports whether server is the longest name that begins the pattern.
func (d *decisions) belongs(pattern, server string) bool {
	return strings.HasPrefix(pattern, server+"__") && !slices.ContainsFunc(d.servers, func(other string) bool {
		return len(other) > len(server) && strings.HasPrefix(pattern, other+"__")
	})
}

// namesOf returns the entries of Tools and ToolsDeny that are about server.
func (p *profile) namesOf(d *decisions, server string) []string {
	return slices.DeleteFunc(slices.Concat(p.Tools, p.ToolsDeny), func(pattern string) bool {
		return !d.belongs(pattern, server) || pattern == server+"__*"
	})
}

// reaches reports whether the server's prompts, resources and instructions are the profile's.
func (p *profile) reaches(server string) bool {
	d := p.current()
	if sh := d.shares[server]; sh != nil {
		return sh.unknown == nil
	}
	return p.includes(server) && len(p.namesOf(d, server)) == 0
}

func (p *profile) allows(tool *commands.Tool) bool {
	sh := p.current().shares[tool.Server]
	return sh != nil && sh.named[tool.Name] && (p.Tools != nil || tool.ReadOnly)
}

func (p *profile) hasDeferred() bool {
	for _, sh := range p.current().shares {
		if sh.deferred {
			return true
		}
	}
	return false
}

// check holds the profile's names against the servers, and the tools of those that have listed.
func (p *profile) check(f *faults, statuses []commands.Status) {
	servers := make([]string, len(statuses))
	for i, status := range statuses {
		servers[i] = status.Server
	}
	p.checkNames(f, servers)

	shares, settled, some := p.current().shares, true, false
	for _, status := range statuses {
		sh := shares[status.Server]
		switch {
		case !p.includes(status.Server) || status.State == commands.Disabled:
			continue
		case sh == nil && status.State != commands.Connected:
			settled = false
			continue
		case sh == nil:
			sh = p.share(p.current(), status.Server, nil)
		}
		for _, pattern := range sh.unknown {
			*f = append(*f, fmt.Errorf("profile %q names the tool %q, which does not exist", p.name, pattern))
		}
		some = some || sh.unknown != nil || slices.ContainsFunc(sh.listed, func(t commands.Tool) bool { return p.allows(&t) })
	}
	f.when(len(p.ToolsDeny) > 0 && len(shares) > 0 && settled && !some, `the "toolsDeny" of profile %q leaves it no tools`, p.name)
}

var errNotInProfile = errors.New("the caller's profile does not have it")

// profilePolicy decides by the exchange in the context.
var profilePolicy = registry.Policy{
	Authorize: func(ctx context.Context, req registry.Request) error {
		if x := exchangeOf(ctx); x == nil || !x.profile.allows(req.Operation.Tool) {
			return errNotInProfile
		}
		return nil
	},
	ScopeKey: func(ctx context.Context) string { return exchangeOf(ctx).caller.id },
}
