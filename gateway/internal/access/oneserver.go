package access

import (
	"slices"
	"strings"
)

// Only returns what is left of p for a client that is served one server alone.
func (p *Permissions) Only(server string) *Permissions {
	if known := p.narrowed.Get(server); known != nil {
		return known
	}
	only := &Permissions{Profile: &Profile{Name: p.Name, Grants: p.Grants}, servers: p.servers}
	only.Servers = nil
	if !p.Includes(server) || !slices.Contains(p.servers, server) {
		return only // not kept, since a caller can make up any number of names
	}
	only.Servers = []string{server}
	if tools := p.tools[server]; tools != nil {
		only.tools = map[string]*serverTools{server: tools}
	}
	p.narrowed.Set(server, only)
	return only
}

// GrantsInFull reports whether the profile has whatever tools the server may ever list.
// Only then can it be trusted with a method of which nothing is known.
func (p *Permissions) GrantsInFull(server string) bool {
	prefix := server + "__"
	grantsAll := slices.Contains(p.Tools, "*") || slices.Contains(p.Tools, prefix+"*")
	mayDeny := func(pattern string) bool {
		literal := pattern[:strings.IndexAny(pattern+"*", "*?")]
		return strings.HasPrefix(literal, prefix) || strings.HasPrefix(prefix, literal)
	}
	return p.Reaches(server) && grantsAll && !slices.ContainsFunc(p.ToolsDeny, mayDeny)
}
