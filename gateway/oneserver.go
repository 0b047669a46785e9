package gateway

import (
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/names"
)

// How one server is served under its own names. Its client's requests have Server set.
// Their profile is narrowed to that server, and names are translated where they enter and
// leave. Everything in between, the audit log included, uses the catalogue's names.

// WithOneServer serves only the named server, under its own names, on stdio and at /mcp.
// The runtime's other servers are not served at any path.
func WithOneServer(name string) Option { return func(s *Server) { s.oneServer = name } }

// serves reports whether a server exists for the caller.
func (s *Server) serves(server string, caller *access.Caller) bool {
	if s.oneServer != "" && server != s.oneServer {
		return false
	}
	_, exists := s.views.rt.Status(server)
	return exists && s.configs.current().policy.ProfileOf(caller).Includes(server)
}

func errNoSuchServer(name string) error { return fmt.Errorf("gateway: there is no server %q", name) }

// catalogueName returns the catalogue's name for the tool that r's client calls by name.
func (r *request) catalogueName(name string) string {
	if r.Server == "" {
		return name
	}
	tools := r.catalogue.Lists[r.Server].Tools
	for i := range tools {
		if tools[i].OriginalName == name {
			return tools[i].Name
		}
	}
	status, _ := r.view.Status(r.Server) // it may be yet to list
	if name == (hostedServer{Status: status}).toolName() {
		return name
	}
	return names.Join(status.Prefix, name)
}

func (r *request) nameOfPrompt(prompt commands.Prompt) string {
	if r.Server != "" {
		return prompt.OriginalName
	}
	return prompt.Name
}

// concerns reports whether l's client is served the server at all.
func (l *listener) concerns(server string) bool { return l.server == "" || l.server == server }
