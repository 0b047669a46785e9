package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// startup makes requests wait for the servers that have yet to list: for all of
// them when the gateway starts, and later for those that list only when asked.
type startup struct {
	life context.Context // the gateway's
	over chan struct{}

	mu sync.Mutex
	// waking counts, by server, the requests that are starting it to have it list.
	waking map[string]int
}

func newStartup(life context.Context) *startup {
	return &startup{life: life, over: make(chan struct{}), waking: map[string]int{}}
}

// run ends the start-up once every server has been tried, or after limit.
func (s *startup) run(rt *supervisor.Runtime, limit time.Duration, log *zap.Logger) {
	defer close(s.over)
	ctx, cancel := context.WithTimeout(s.life, limit)
	defer cancel()
	if errors.Is(rt.Wait(ctx), context.DeadlineExceeded) {
		log.Warn("some servers are still starting; clients are told when their tools arrive")
	}
}

// await returns when the servers of r's profile have listed, lazy ones aside, and
// refreshes r. It fails if ctx or the gateway has ended.
func (s *startup) await(ctx context.Context, r *request) error {
	return s.awaitWith(ctx, r, func(ctx context.Context, server string) {
		_ = r.view.Wait(ctx, server) // a server that fails lists nothing
	})
}

// awaitTools is await for lazy servers too.
func (s *startup) awaitTools(ctx context.Context, r *request) error {
	return s.awaitWith(ctx, r, func(ctx context.Context, server string) {
		_ = r.view.source.Await(ctx, server)
	})
}

// awaitTool is awaitTools for only those servers that could have a tool. It also
// fails if one of those has no room for an instance.
func (s *startup) awaitTool(ctx context.Context, r *request, name string) error {
	guesses := r.view.source.Guess(name)
	var busy atomic.Bool
	err := s.awaitWith(ctx, r, func(ctx context.Context, server string) {
		mayHaveIt := slices.ContainsFunc(guesses, func(t commands.Tool) bool { return t.Server == server })
		if mayHaveIt && errors.Is(r.view.source.Await(ctx, server), commands.ErrBusy) {
			busy.Store(true)
		}
	})
	if err == nil && busy.Load() {
		return fmt.Errorf("%w: %w", commands.ErrNotSent, commands.ErrBusy)
	}
	return err
}

// awaitWith waits for the gateway's start, and then calls wake for each server that must be asked to list.
func (s *startup) awaitWith(ctx context.Context, r *request, wake func(ctx context.Context, server string)) error {
	defer r.refresh()
	select {
	case <-s.over:
	case <-ctx.Done():
		return ctx.Err()
	}
	var wakes sync.WaitGroup
	catalogue := r.view.catalogue()
	for _, server := range catalogue.Servers {
		if _, hasTools := catalogue.Lists[server]; hasTools || !r.profile.Includes(server) {
			continue
		}
		status, _ := r.view.Status(server)
		if s.beginWaking(status) {
			wakes.Go(func() {
				defer s.endWaking(server)
				ctx, cancel := context.WithTimeout(ctx, time.Duration(r.config.StartWait))
				defer cancel()
				wake(ctx, server)
			})
		}
	}
	wakes.Wait()
	return cmp.Or(s.life.Err(), ctx.Err())
}

// beginWaking reports whether a server has not listed, and is idle or being started
// for another request. One that starts by itself holds up no request.
func (s *startup) beginWaking(status commands.Status) bool {
	if hasListed := status.Protocol != ""; hasListed {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	woken := status.State == commands.Starting && s.waking[status.Server] > 0
	if status.State != commands.Idle && !woken {
		return false
	}
	s.waking[status.Server]++
	return true
}

func (s *startup) endWaking(server string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waking[server]--
	if s.waking[server] == 0 {
		delete(s.waking, server)
	}
}

func (s *startup) isOver() bool {
	select {
	case <-s.over:
		return true
	default:
		return false
	}
}
