package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
)

// CheckNames reports the names in g that belong to none of the servers.
func (g *Grants) CheckNames(profile string, servers []string) (faults []error) {
	for _, name := range g.Servers {
		if name != "*" && !slices.Contains(servers, name) {
			faults = append(faults, fmt.Errorf("profile %q names the server %q, which does not exist", profile, name))
		}
	}
	for _, pattern := range slices.Concat(g.Tools, g.ToolsDeny) {
		owns := func(server string) bool { return g.Includes(server) && strings.HasPrefix(pattern, server+"__") }
		if !strings.HasPrefix(pattern, "*") && !slices.ContainsFunc(servers, owns) {
			faults = append(faults, fmt.Errorf("profile %q names the tool %q, which is not SERVER__TOOL for any of its servers", profile, pattern))
		}
	}
	return faults
}

// Check holds the profile's names against the servers, and against the tools of those that have listed.
// statuses are those of the view whose catalogue p is for.
func (p *Permissions) Check(statuses []commands.Status) []error {
	servers := make([]string, len(statuses))
	for i, status := range statuses {
		servers[i] = status.Server
	}
	faults := p.CheckNames(p.Name, servers)

	deniesAll := len(p.ToolsDeny) > 0 && len(p.tools) > 0 // until a server shows otherwise
	for _, status := range statuses {
		if !p.Includes(status.Server) || status.State == commands.Disabled {
			continue
		}
		tools := p.tools[status.Server]
		listsNothing := status.State == commands.Connected && status.Tools == 0 && status.Owner.User == ""
		if tools == nil && !listsNothing {
			deniesAll = false // it has yet to list, or lists for each user apart
			continue
		}
		if tools == nil {
			tools = p.match(status.Server, nil)
		}
		for _, pattern := range tools.unknown {
			faults = append(faults, fmt.Errorf("profile %q names the tool %q, which does not exist", p.Name, pattern))
		}
		if tools.unknown != nil || slices.ContainsFunc(tools.listed, func(t commands.Tool) bool { return p.Allows(&t) }) {
			deniesAll = false
		}
	}
	if deniesAll {
		faults = append(faults, fmt.Errorf(`the "toolsDeny" of profile %q leaves it no tools`, p.Name))
	}
	return faults
}
