package supervisor

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/proc"
)

// How sessions that read one config with other variables, or in another folder, reach their own servers.

// UseEntries gives a session its own reading of some entries. Each says how the
// session reaches the server of that name: its command or URL, folder, variables,
// sandbox and headers. All other settings stay the runtime's, and a shared server is the runtime's as a whole.
//
// Sessions share an instance only if these are equal, inherited variables included, but
// for the terminal's. A changed entry is another server, so what the session wrote is lost.
func (v *View) UseEntries(ctx context.Context, servers ...config.Server) error {
	servers, err := v.rt.sources.loadValues(ctx, servers)
	if err != nil {
		return callerr.NotSent(err)
	}
	variants := map[string]*variant{}
	for _, server := range servers {
		variants[server.Name] = newVariant(server)
	}
	return v.ask(ctx, func(o order) message { return useEntriesMsg{o, v.owner, variants} })
}

// variant is how some sessions reach an entry's server. It never changes. A nil one is the entry's own way.
type variant struct {
	server config.Server
	key    string // the same for variants that can share an instance
}

func newVariant(server config.Server) *variant {
	compared := withAddressOf(config.Server{Problems: server.Problems}, server)
	if server.Command != "" {
		compared.Environ = proc.InheritedButForTerminal(proc.Spec{Inherit: server.InheritEnv, Environ: server.Environ})
	}
	encoded, _ := jsonx.Marshal(&compared) // the loader has checked Input, and the rest always encodes
	return &variant{server: server, key: fmt.Sprintf("%x", sha256.Sum256(encoded))}
}

func (v *variant) listingKey() string {
	if v == nil {
		return ""
	}
	return v.key
}

// applyTo returns an entry with the variant's way to reach its server.
func (v *variant) applyTo(server config.Server) config.Server {
	if v == nil {
		return server
	}
	server = withAddressOf(server, v.server)
	server.Environ, server.Problems, server.Dormant = v.server.Environ, v.server.Problems, v.server.Dormant
	return server
}

// variantAt needs the board's lock.
func (s *session) variantAt(e *entry) *variant {
	if s.variants == nil || e.sharing.shared {
		return nil
	}
	return s.variants[e.name]
}

type useEntriesMsg struct {
	order
	owner    commands.Owner
	variants map[string]*variant
}

func (m *manager) useEntries(msg useEntriesMsg) {
	m.change(func(b *board) {
		s := b.openSession(msg.owner)
		if s.variants == nil {
			s.variants = map[string]*variant{}
		}
		changed := false
		for name, next := range msg.variants {
			if next.key == s.variants[name].listingKey() {
				continue
			}
			s.variants[name] = next
			changed = true
			if bd := s.bindings[name]; bd != nil && bd.row != nil && !bd.row.fits(s) {
				m.moveOn(bd, commands.EndedByReload)
			}
		}
		if changed {
			m.refit(s)
		}
	})
	msg.reply.send(commands.Status{}, nil)
}
