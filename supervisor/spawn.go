package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/logqueue"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Spawn starts all servers at once. It returns when each has finished its first
// attempt or was found in the cache; ctx bounds only that.
//
// Malformed config is an error before anything starts. A server that cannot
// start is no error unless it is required: its status says why it failed.
func (b *Builder) Spawn(ctx context.Context) (*Runtime, error) {
	if err := errors.Join(append(b.errs, ctx.Err())...); err != nil {
		return nil, err
	}
	rt := newRuntime(b.settings)
	servers, err := rt.sources.load(ctx)
	if err == nil {
		rt.telemetry, err = newTelemetry(rt)
	}
	if err != nil {
		rt.force(commands.ErrClosed)
		rt.stopLog()
		return nil, err
	}

	rt.manager = newManager(rt)
	rt.manager.noteEntries(servers...)
	start := startup{required: make(chan error, len(servers))}
	for _, server := range servers {
		rt.manager.declared[server.Name] = server
		if rt.requires(server) {
			start.requiredLeft++
			rt.manager.add(server, newReply(func(_ commands.Status, err error) { start.required <- err }))
		} else {
			start.optional = append(start.optional, rt.manager.add(server, nil))
		}
	}
	rt.tree.Add(rt.manager)
	go rt.run()

	if err := start.wait(ctx, rt.startWait); err != nil {
		_ = rt.Close()
		return nil, err
	}
	rt.board.fixNames()
	if rt.watchFiles {
		rt.manager.mail.Put(watchFilesMsg{})
	}
	return rt, nil
}

func (s *settings) requires(server config.Server) bool {
	return (server.Required || s.requireAll) && !server.Disabled
}

// startup is what Spawn waits for.
type startup struct {
	required     chan error // the outcome of each required server's first attempt
	requiredLeft int
	optional     []*entry
}

// wait gives the optional servers no more than limit, if that is set.
func (s *startup) wait(ctx context.Context, limit *time.Duration) error {
	var enough <-chan time.Time
	if limit != nil {
		enough = time.After(*limit)
	}
	for s.requiredLeft > 0 || len(s.optional) > 0 {
		var nextListed <-chan struct{}
		if len(s.optional) > 0 {
			nextListed = s.optional[0].listed.done
		}
		select {
		case err := <-s.required:
			if err != nil {
				return fmt.Errorf("required %w", err)
			}
			s.requiredLeft--
		case <-nextListed:
			s.optional = s.optional[1:]
		case <-enough:
			s.optional = nil
		case <-ctx.Done():
			return fmt.Errorf("starting servers: %w", ctx.Err())
		}
	}
	return nil
}

func newRuntime(s settings) *Runtime {
	s.sources, s.inProcess, s.extensions = slices.Clone(s.sources), maps.Clone(s.inProcess), maps.Clone(s.extensions)
	log, stopLog := logqueue.New(cmp.Or(s.log, zap.NewNop()))
	s.log = log
	if s.logLevel == "" {
		s.logLevel = map[string]string{"debug": "debug", "info": "info", "warn": "warning", "error": "error"}[s.log.Level().String()]
	}
	rt := &Runtime{
		settings: s, board: newBoard(log), tree: newTree(log), stopLog: stopLog, pacer: newPacer(),
		commands: make(chan commands.McpCommand), done: make(chan struct{}),
	}
	rt.View = View{rt: rt}
	rt.meter.log = log
	// A user's login outlives their instances, so it is always in a store.
	rt.hostHasStore = s.tokens != nil
	if s.tokens == nil {
		rt.tokens = oauth.NewMemoryStore()
	}
	// OAuth is not given the pool: it can refuse private addresses only on a plain http.Transport.
	rt.mcpClient = s.http
	if s.http == nil {
		rt.mcpClient = &http.Client{Transport: &transport.Pool{Proxy: s.proxy}}
	}
	if s.roots != nil {
		rt.currentRoots.Store(&rootSet{roots: s.roots})
	}
	rt.wrappedCall = rt.chain()
	rt.sources = newSources(&rt.settings)
	rt.cache = &cache{settings: &rt.settings}
	rt.forced, rt.force = context.WithCancelCause(context.Background())
	return rt
}
