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

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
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
		return nil, err
	}

	m := newManager(rt)
	rt.manager = m
	m.noteEntries(servers...)
	ready := make(chan error, len(servers))
	required := make(chan error, len(servers))
	awaited := 0
	for _, server := range servers {
		m.declared[server.Name] = server
		a := m.add(server)
		if rt.requires(server) {
			awaited++
			a.start(func(_ commands.Status, err error) { required <- err }, nil)
		} else {
			a.start(nil, func() { ready <- nil })
		}
	}
	go m.run()

	if err := rt.awaitStart(ctx, required, awaited, ready, len(servers)-awaited); err != nil {
		_ = rt.Close()
		return nil, err
	}
	rt.board.fixNames()
	if rt.watchFiles {
		m.post(func() { m.tasks.Go(m.watchFiles) })
	}
	return rt, nil
}

func (s *settings) requires(server config.Server) bool {
	return (server.Required || s.requireAll) && !server.Disabled
}

func (rt *Runtime) awaitStart(ctx context.Context, required <-chan error, nRequired int, optional <-chan error, nOptional int) error {
	var enough <-chan time.Time
	if rt.startWait != nil {
		enough = time.After(*rt.startWait)
	}
	for nRequired > 0 || nOptional > 0 {
		select {
		case err := <-required:
			if nRequired--; err != nil {
				return fmt.Errorf("required %w", err)
			}
		case <-optional:
			nOptional--
		case <-enough:
			nOptional = 0
		case <-ctx.Done():
			return fmt.Errorf("starting servers: %w", ctx.Err())
		}
	}
	return nil
}

func newRuntime(s settings) *Runtime {
	s.sources, s.factories = slices.Clone(s.sources), maps.Clone(s.factories)
	s.log = cmp.Or(s.log, zap.NewNop())
	if s.logLevel == "" {
		s.logLevel = map[string]string{"debug": "debug", "info": "info", "warn": "warning", "error": "error"}[s.log.Level().String()]
	}
	rt := &Runtime{
		settings: s, board: newBoard(),
		commands: make(chan commands.McpCommand), done: make(chan struct{}),
		questions: questions{channel: make(chan *commands.Elicitation)},
	}
	// OAuth is not given the pool: it can refuse private addresses only on a plain http.Transport.
	if rt.mcpClient = s.http; s.http == nil {
		rt.mcpClient = &http.Client{Transport: new(transport.Pool)}
	}
	if s.roots != nil {
		rt.currentRoots.Store(&s.roots)
	}
	rt.sources = newSources(&rt.settings)
	rt.cache = &cache{settings: &rt.settings}
	rt.forced, rt.force = context.WithCancelCause(context.Background())
	return rt
}
