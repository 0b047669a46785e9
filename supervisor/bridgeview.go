package supervisor

import (
	"context"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Source returns the view's tools for [registry.Config], which follows them as
// they change.
func (v *View) Source() registry.Source {
	var source registry.Source
	*hidden.Of(&source) = bridgeView{v}
	return source
}

// bridgeView has the methods of a view that only the registry and the gateway need.
// Equal lists of a server have the same version in all views of a runtime.
type bridgeView struct{ *View }

var _ bridge.View = bridgeView{}

func (v bridgeView) Version() uint64                   { return v.rt.board.version.Load() }
func (v bridgeView) Tools() map[string]bridge.ToolList { return v.rt.board.toolsByServer(v.owner) }

func (v bridgeView) Await(ctx context.Context, server string) error {
	entries, err := v.rt.board.named([]string{server})
	if err == nil && v.rt.board.needOfListing(v.owner, entries[0]).unlisted {
		return v.list(ctx, entries[0])
	}
	return v.connect(ctx, server)
}

func (v bridgeView) ListLazy(ctx context.Context) {
	var starts sync.WaitGroup
	for _, server := range v.unlistedServers() {
		starts.Go(func() { _ = v.Await(ctx, server) }) // a failure shows in the server's status
	}
	starts.Wait()
}

// unlistedServers returns the idle servers that have never listed, and those that
// an earlier caller has woken. A server that starts by itself holds up no listing.
func (v bridgeView) unlistedServers() (servers []string) {
	v.rt.board.eachEntry(v.owner, func(e *entry, session *session) {
		if !e.isYetToList(session) {
			return
		}
		r := e.rowFor(session)
		woken := r != nil && (!r.first || e.server.Lazy && r.usedBy.anybody)
		if woken || e.stateFor(session) == commands.Idle {
			servers = append(servers, e.name)
		}
	})
	return servers
}

func (v bridgeView) Guess(name string) (guesses []commands.Tool) {
	b := v.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	session := b.findSession(v.owner)
	for _, e := range b.mayOwn(session, name, false) {
		// Where tools are listed, an unknown name must fail just as a hidden one does.
		if l := e.offerFor(session).listing; l == nil || len(l.tools) == 0 {
			guesses = append(guesses, commands.Tool{Name: name, Server: e.name, OriginalName: strings.TrimPrefix(name, e.server.Prefix+"__")})
		}
	}
	return guesses
}
