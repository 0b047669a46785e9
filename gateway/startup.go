package gateway

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// startup makes requests wait for the servers that have yet to list for their session.
type startup struct {
	life context.Context // the gateway's
	over chan struct{}
}

// run ends the start-up once no server is starting, or after limit. No request waits for that.
func (s *startup) run(view *supervisor.View, limit time.Duration, log *zap.Logger) {
	defer close(s.over)
	ctx, cancel := context.WithTimeout(s.life, limit)
	defer cancel()
	changes := view.WatchStatus(ctx)
	starting := map[string]bool{}
	for _, status := range view.Statuses() {
		if status.State == commands.Starting {
			starting[status.Server] = true
		}
	}
	for len(starting) > 0 {
		change, open := <-changes
		if !open {
			break
		}
		if change.State != commands.Starting {
			delete(starting, change.Server)
		}
	}
	if len(starting) > 0 && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		log.Warn("some servers are still starting; clients are told when their tools arrive")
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

// await returns when the servers of r's profile have listed, lazy ones aside, and refreshes r.
// It waits for none that has been starting for [Settings.StartWait]. It fails if ctx or the gateway has ended.
func (s *startup) await(ctx context.Context, r *request) error {
	return s.awaitListings(ctx, r, r.Server != "")
}

// awaitTools is await for lazy servers too.
func (s *startup) awaitTools(ctx context.Context, r *request) error {
	return s.awaitListings(ctx, r, true)
}

func (s *startup) awaitListings(ctx context.Context, r *request, lazyToo bool) error {
	defer r.refresh()
	var waits sync.WaitGroup
	catalogue := r.view.catalogue()
	for _, server := range catalogue.Servers {
		if _, hasTools := catalogue.Lists[server]; hasTools || !r.profile.Includes(server) {
			continue
		}
		if status, _ := r.view.Status(server); lazyToo || !status.Lazy {
			waits.Go(func() {
				_ = r.view.bridge.AwaitListing(ctx, server, time.Duration(r.config.StartWait)) // a server that fails lists nothing
			})
		}
	}
	waits.Wait()
	return cmp.Or(s.life.Err(), ctx.Err())
}

// awaitTool waits, as a call does, for the servers that are starting and could have a
// tool, until one has it. It also fails if one of those has no room for an instance.
func (s *startup) awaitTool(ctx context.Context, r *request, name string) error {
	defer r.refresh()
	search, found := context.WithCancel(ctx)
	defer found()
	var busy atomic.Bool
	var waits sync.WaitGroup
	for _, guess := range r.view.bridge.Guess(name) {
		status, _ := r.view.Status(guess.Server)
		mayStillList := status.State == commands.Idle || status.State == commands.Starting
		if !mayStillList || !r.profile.Includes(guess.Server) {
			continue
		}
		waits.Go(func() {
			if errors.Is(r.view.bridge.Await(search, guess.Server), commands.ErrBusy) {
				busy.Store(true)
			}
			if _, listed := r.view.Tool(name); listed {
				found()
			}
		})
	}
	waits.Wait()
	if search.Err() == nil && busy.Load() {
		return callerr.NotSent(commands.ErrBusy)
	}
	return cmp.Or(s.life.Err(), ctx.Err())
}
