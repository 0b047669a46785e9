package gateway

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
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

// awaitTool waits, as a call does, for the servers that could have a tool, until one has it. See [startup.awaitName].
func (s *startup) awaitTool(ctx context.Context, r *request, name string) error {
	mayBringTools := func(server string) bool {
		// A server that has listed no tools is waited for too, if it is idle or starting. That listing
		// came from the cache or from an earlier instance, and the next instance may have tools.
		status, _ := r.view.Status(server)
		return status.State == commands.Idle || status.State == commands.Starting || r.view.bridge.IsYetToList(server)
	}
	isListed := func() bool {
		_, listed := r.view.Tool(name)
		return listed
	}
	return s.awaitName(ctx, r, name, mayBringTools, isListed)
}

// awaitName waits for the servers of r's profile that could have a name of the catalogue and are
// worth waiting for, until the name is listed. It refreshes r. It also fails if one has no room for an instance.
func (s *startup) awaitName(ctx context.Context, r *request, name string, isWorthWaiting func(server string) bool, isListed func() bool) error {
	defer r.refresh()
	var servers []string
	for _, guess := range r.view.bridge.Guess(name) {
		if r.profile.Includes(guess.Server) && isWorthWaiting(guess.Server) {
			servers = append(servers, guess.Server)
		}
	}
	busy := false
	for err := range r.view.awaitEach(ctx, servers) {
		r.refresh() // what a profile has of a server depends on its listing
		if isListed() {
			return nil
		}
		busy = busy || errors.Is(err, commands.ErrBusy)
	}
	if busy && ctx.Err() == nil {
		return callerr.NotSent(commands.ErrBusy)
	}
	return cmp.Or(s.life.Err(), ctx.Err())
}

// awaitEach waits for servers as long as a call would, and starts those that are idle.
// It yields the outcome of each as it comes, so that one which hangs holds up no other.
func (v *view) awaitEach(ctx context.Context, servers []string) iter.Seq[error] {
	return func(yield func(error) bool) {
		var waits sync.WaitGroup
		defer waits.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		outcomes := make(chan error, len(servers))
		for _, server := range servers {
			waits.Go(func() { outcomes <- v.bridge.Await(ctx, server) })
		}
		for range servers {
			if !yield(<-outcomes) {
				return
			}
		}
	}
}
