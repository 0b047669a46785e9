package supervisor

import (
	"context"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Source returns the view's tools for [registry.Config], which follows them as
// they change. It is a [registry.LazySource]. Equal lists of a server have the
// same version in all views of a runtime.
func (v *View) Source() registry.Source { return toolSource{v} }

var _ registry.LazySource = toolSource{}

type toolSource struct{ *View }

func (s toolSource) Version() uint64                     { return s.rt.board.version.Load() }
func (s toolSource) Tools() map[string]registry.ToolList { return s.rt.board.toolsByServer(s.owner) }

func (s toolSource) Await(ctx context.Context, server string) error {
	entries, err := s.rt.board.named([]string{server})
	if err == nil && s.rt.board.needOfListing(s.owner, entries[0]).unlisted {
		return s.list(ctx, entries[0])
	}
	return s.connect(ctx, server)
}

func (s toolSource) ListLazy(ctx context.Context) {
	var starts sync.WaitGroup
	for _, server := range s.unlistedServers() {
		starts.Go(func() { _ = s.Await(ctx, server) }) // a failure shows in the server's status
	}
	starts.Wait()
}

// unlistedServers returns the idle servers that have never listed, and those that
// an earlier caller has woken. A server that starts by itself holds up no listing.
func (s toolSource) unlistedServers() (servers []string) {
	s.rt.board.eachEntry(s.owner, func(e *entry, session *session) {
		if e.offerFor(session).listing != nil {
			return
		}
		r := e.rowFor(session)
		woken := r != nil && r.status.State == commands.Starting && (!r.first || e.server.Lazy && r.usedBy.anybody)
		if woken || e.stateFor(session) == commands.Idle {
			servers = append(servers, e.name)
		}
	})
	return servers
}

func (s toolSource) Guess(name string) (guesses []commands.Tool) {
	b := s.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	session := b.findSession(s.owner)
	for _, e := range b.mayOwn(session, name, false) {
		// Where tools are listed, an unknown name must fail just as a hidden one does.
		if l := e.offerFor(session).listing; l == nil || len(l.tools) == 0 {
			guesses = append(guesses, commands.Tool{Name: name, Server: e.name, OriginalName: strings.TrimPrefix(name, e.server.Prefix+"__")})
		}
	}
	return guesses
}
