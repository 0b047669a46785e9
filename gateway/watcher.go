package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// restAfter is how long a watcher goes on for a client that has no stream open.
const restAfter = time.Minute

// watcher tells one listener what has changed in its session's view. It never waits for the client.
//
// A watch costs a goroutine and its channels, and most sessions are inactive. So
// a watcher rests while its client has neither a stream nor a subscription. When
// it wakes, the client is told that any list may have changed.
type watcher struct {
	listener *listener
	views    *views
	configs  *configs
	workers  *serve.Workers

	mu      sync.Mutex
	stop    context.CancelFunc // nil while it rests
	rested  bool
	ended   bool
	streams int
	idle    *time.Timer // runs restIfUnneeded
}

// wake starts the watch if it is not running. No change after it returns is missed.
func (w *watcher) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	if w.idle == nil {
		w.idle = time.AfterFunc(restAfter, w.restIfUnneeded)
	}
	w.idle.Reset(restAfter)
	if w.stop != nil {
		return
	}
	var ctx context.Context
	ctx, w.stop = context.WithCancel(context.Background())
	w.workers.Go(w.begin(ctx))
	if w.rested {
		w.listener.listsChanged(allLists...)
	}
}

// holdUntil keeps the watch running for a stream, which ends with ctx.
func (w *watcher) holdUntil(ctx context.Context) {
	w.addStreams(1)
	context.AfterFunc(ctx, func() { w.addStreams(-1) })
}

func (w *watcher) addStreams(n int) {
	w.mu.Lock()
	w.streams += n
	w.mu.Unlock()
	w.wake()
}

func (w *watcher) restIfUnneeded() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.stop == nil || w.streams > 0:
	case w.listener.hasSubscriptions():
		w.idle.Reset(restAfter)
	default:
		w.stop()
		w.stop, w.rested = nil, true
	}
}

// end stops the watch for good. It can be repeated.
func (w *watcher) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	if w.stop != nil {
		w.idle.Stop()
		w.stop()
		w.stop = nil
	}
}

// begin opens the channels. The loop that it returns ends with ctx, the session or the runtime.
func (w *watcher) begin(ctx context.Context) (loop func()) {
	view := w.listener.view
	source := bridge.ViewOf(view.Source())
	// The channel begins with the present lists, which are no news to the client.
	present := source.Tools()
	tools := view.WatchTools(ctx)
	statuses := view.WatchStatus(ctx)
	events := view.WatchEvents(ctx)
	return func() {
		for {
			select {
			case change, open := <-tools:
				if !open {
					return
				}
				before, isFirst := present[change.Server]
				delete(present, change.Server)
				if !isFirst || before.Version != source.Tools()[change.Server].Version {
					w.onTools(change.Server)
				}
			case change, open := <-statuses:
				if !open {
					return
				}
				w.onStatus(change)
			case event, open := <-events:
				if !open {
					return
				}
				w.onEvent(event)
			}
		}
	}
}

func (w *watcher) profile() *access.Profile {
	return w.configs.current().policy.ProfileOf(w.listener.caller())
}

func (w *watcher) reaches(server string) bool {
	if !w.listener.concerns(server) {
		return false
	}
	profile := w.profile()
	return profile.Includes(server) && w.views.of(w.listener.view.Owner()).catalogue().Under(profile).Reaches(server)
}

func (w *watcher) onTools(server string) {
	// A profile that has just lost the server for a faulty name is told too.
	if w.listener.concerns(server) && w.profile().Includes(server) {
		w.listener.listsChanged(wire.ToolsChanged)
	}
}

func (w *watcher) onStatus(change commands.StatusChange) {
	if change.Removed {
		// The subscriptions went with the server, and a new server of that name has none.
		w.listener.dropSubscriptions(func(_, server string) bool { return server == change.Server })
	}
	isFirst := change.From == "" // the channel begins with the present statuses
	arrived := change.State == commands.Connected && change.From != commands.Connected && change.From != commands.Idle
	left := change.Removed || change.State == commands.Disabled
	changed := (!isFirst && (arrived || left)) || change.Missed > 0
	if changed && change.Capabilities.Resources != nil && w.reaches(change.Server) {
		w.resourcesChanged()
	}
}

func (w *watcher) onEvent(e commands.Event) {
	if !w.reaches(e.Server) {
		return
	}
	l := w.listener
	if e.Missed > 0 { // any of those may have been a change
		l.listsChanged(wire.PromptsChanged)
		w.resourcesChanged()
		l.allUpdated(e.Server)
	}
	switch {
	case e.Kind == commands.PromptsChanged:
		l.listsChanged(wire.PromptsChanged)
	case e.Kind == commands.ResourcesChanged:
		w.resourcesChanged()
	case e.Kind == commands.ResourceUpdated:
		l.resourceUpdated(e.Server, e.URI)
	case e.Method == wire.ElicitationComplete:
		l.visitEnded(e.Server, jsonx.Lenient[wire.Question](e.Params).ID)
	}
}

func (w *watcher) resourcesChanged() {
	w.views.of(w.listener.view.Owner()).resources.markChanged()
	w.listener.listsChanged(wire.ResourcesChanged)
}
