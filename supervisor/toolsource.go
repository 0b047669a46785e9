package supervisor

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Source returns the runtime's tools for [registry.Config], which follows them
// as they change. It is a [registry.LazySource].
func (rt *Runtime) Source() registry.Source { return &toolSource{Runtime: rt} }

var _ registry.LazySource = (*toolSource)(nil)

type toolSource struct {
	*Runtime
	// woken holds the names of the servers that this source has started.
	woken sync.Map
}

func (s *toolSource) Version() uint64                     { return s.board.toolsVersion() }
func (s *toolSource) Tools() map[string]registry.ToolList { return s.board.toolsByServer() }

func (s *toolSource) ListLazy(ctx context.Context) {
	var starts sync.WaitGroup
	for _, server := range s.lazyServers() {
		starts.Go(func() { _ = s.Await(ctx, server) }) // a failure shows in the server's status
	}
	starts.Wait()
}

// lazyServers returns the idle servers that have never listed, and those that an
// earlier caller has woken. A server that starts by itself holds up no listing.
func (s *toolSource) lazyServers() (servers []string) {
	s.board.mu.RLock()
	defer s.board.mu.RUnlock()
	for name, r := range s.board.rows {
		if r.status.Protocol != "" { // it has connected, or is in the cache
			continue
		}
		_, woken := s.woken.Load(name)
		if r.status.State == commands.Idle || r.status.State == commands.Starting && woken {
			servers = append(servers, name)
		}
	}
	return servers
}

func (s *toolSource) Guess(name string) (guesses []commands.Tool) {
	owners := s.board.mayOwn(name, false)
	s.board.mu.RLock()
	defer s.board.mu.RUnlock()
	for _, a := range owners {
		// Where tools are listed, an unknown name must fail just as a hidden one does.
		if r := s.board.rows[a.name]; r != nil && len(r.tools) == 0 {
			guesses = append(guesses, commands.Tool{Name: name, Server: a.name, OriginalName: strings.TrimPrefix(name, r.prefix+"__")})
		}
	}
	return guesses
}

// Await asks for the server's prompts, which needs a connection and runs nothing.
func (s *toolSource) Await(ctx context.Context, server string) error {
	if status, _ := s.Status(server); status.State == commands.Idle {
		s.woken.Store(server, nil)
	}
	if _, err := s.ListPrompts(ctx, server); errors.Is(err, commands.ErrNotSent) {
		return err
	}
	return nil // the request was sent, so the server has connected and listed
}
