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

// awaitName waits for the servers that could have a tool or prompt of this name in the catalogue. See [startup.awaitServers].
func (s *startup) awaitName(ctx context.Context, r *request, name string, isListed func() bool) error {
	var servers []string
	for _, guess := range r.view.bridge.Guess(name) {
		if r.isStillStarting(guess.Server) {
			servers = append(servers, guess.Server)
		}
	}
	return s.awaitServers(ctx, r, servers, isListed)
}

// awaitServers waits for servers as long as a call would, or until isListed reports that
// one has listed what r names. It refreshes r. It also fails if one has no room for an instance.
func (s *startup) awaitServers(ctx context.Context, r *request, servers []string, isListed func() bool) error {
	defer r.refresh()
	search, found := context.WithCancel(ctx)
	defer found()
	var busy atomic.Bool
	var waits sync.WaitGroup
	for _, server := range servers {
		waits.Go(func() {
			if errors.Is(r.view.bridge.Await(search, server), commands.ErrBusy) {
				busy.Store(true)
			}
			if isListed() {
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

// isStillStarting reports whether r's profile has a server that is worth waiting for.
func (r *request) isStillStarting(server string) bool {
	return r.profile.Includes(server) && r.view.bridge.MayStillList(server)
}
