package supervisor

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// roster shows all entries to goroutines other than the manager's. It is set
// before any of their servers starts.
type roster struct {
	entries atomic.Pointer[[]config.Server]
}

// noteEntries puts the entries that the manager has, and those about to come, on the roster.
func (m *manager) noteEntries(coming ...config.Server) {
	byName := map[string]config.Server{}
	for name, e := range m.board.entries {
		byName[name] = e.given
	}
	maps.Copy(byName, m.declared)
	for _, server := range coming {
		byName[server.Name] = server
	}
	m.rt.roster.entries.Store(new(slices.Collect(maps.Values(byName))))
}

// isSoleEntry reports whether no other entry of the host's config has the URL and
// OAuth client of server. That can only be so if the whole config can be read.
func (rt *Runtime) isSoleEntry(server config.Server) bool {
	entries := *rt.roster.entries.Load()
	if rt.wholeConfig != nil {
		var whole []config.Server
		var err error
		panicked := guard.Run(rt.log, "PartOf", func() { whole, err = rt.wholeConfig() })
		if panicked != nil || err != nil {
			return false
		}
		entries = slices.Concat(entries, whole)
	}

	// OnPrepare may have changed this entry, and would change one like it in the same way.
	written := server
	if i := slices.IndexFunc(entries, func(e config.Server) bool { return e.Name == server.Name }); i >= 0 {
		written = entries[i]
	}
	return !slices.ContainsFunc(entries, func(other config.Server) bool {
		return other.Name != server.Name && (sameClient(other, server) || sameClient(other, written))
	})
}

func sameClient(a, b config.Server) bool {
	return a.URL != "" && a.URL == b.URL && a.OAuth.ClientID == b.OAuth.ClientID
}
