package supervisortest

import (
	"net/http"

	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/stage"
)

// Connect has b's runtime use these servers in place of the real ones, and returns b.
//
// A server stands in for the entry of its name. That keeps its filters, prefix, time limits
// and other settings, and loses its command, URL, variables and credentials. What was wrong
// with it, such as an unset variable, becomes a warning. A server with no entry is added.
//
// Any other server is never started or contacted, not even one in memory, unless [Allow]
// names it. It is failed, and so is an error of Spawn if it is required.
//
// All that holds for entries that b gets before or after Connect, and for those of a
// reload, Add or SetServers. Connect also sets an OAuth handler that consents at once.
func Connect(b *supervisor.Builder, servers ...*Server) *supervisor.Builder {
	fakes := map[string]stage.Fake{}
	for _, s := range servers {
		fakes[s.name] = stage.Fake{URL: s.Entry().URL, Client: &http.Client{Transport: network{s}}}
	}
	hidden.Of(b).Add(fakes)
	return b.WithOAuthHandler(consent)
}

// Allow lets the real servers of these names run beside those of [Connect], and returns b.
func Allow(b *supervisor.Builder, names ...string) *supervisor.Builder {
	hidden.Of(b).Allow(names...)
	return b
}
