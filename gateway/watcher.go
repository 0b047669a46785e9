package gateway

import (
	"context"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// watcher tells listeners what has changed in the runtime. It never waits for a client.
type watcher struct {
	rt        *supervisor.Runtime
	configs   *configs
	listeners *listeners
	resources *resources
}

// begin starts to watch, so that no later change is missed. The loop that it
// returns ends with ctx or the runtime.
func (w *watcher) begin(ctx context.Context) (loop func()) {
	tools := w.rt.WatchTools(ctx)
	statuses := w.rt.WatchStatus(ctx)
	events := w.rt.WatchEvents(ctx)
	return func() {
		for {
			select {
			case change, open := <-tools:
				if !open {
					return
				}
				w.onTools(change.Server)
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

func (w *watcher) onTools(server string) {
	for _, p := range w.configs.current().policy.Profiles {
		p.Update()
	}
	// A profile that has just lost the server for a faulty name is told too.
	w.tellIf((*access.Profile).Includes, server, func(l *listener) { l.listsChanged(wire.ToolsChanged) })
}

func (w *watcher) onStatus(change commands.StatusChange) {
	if change.Removed {
		w.resources.forget(change.Server)
		// The subscriptions went with the server. Undoing them later would take
		// away another listener's, at a new server of that name.
		for _, l := range w.listeners.all() {
			l.dropSubscriptions(func(_, server string) bool { return server == change.Server })
		}
	}
	arrived := change.State == commands.Connected && change.From != commands.Connected && change.From != commands.Idle
	left := change.Removed || change.State == commands.Disabled
	if change.Capabilities.Resources != nil && (arrived || left || change.Missed > 0) {
		w.resourcesChanged(change.Server)
	}
}

func (w *watcher) onEvent(e commands.Event) {
	if e.Missed > 0 {
		w.catchUp(e.Server)
	}
	switch {
	case e.Kind == commands.PromptsChanged:
		w.tell(e.Server, func(l *listener) { l.listsChanged(wire.PromptsChanged) })
	case e.Kind == commands.ResourcesChanged:
		w.resourcesChanged(e.Server)
	case e.Kind == commands.ResourceUpdated:
		w.tell(e.Server, func(l *listener) { l.resourceUpdated(e.Server, e.URI) })
	case e.Method == wire.ElicitationComplete:
		w.visitEnded(e.Server, jsonx.Lenient[wire.Question](e.Params).ID)
	}
}

// catchUp follows events of a server's that were missed. Any of them may have been a change.
func (w *watcher) catchUp(server string) {
	w.resources.changed()
	w.tell(server, func(l *listener) {
		l.listsChanged(wire.PromptsChanged, wire.ResourcesChanged)
		l.allUpdated(server)
	})
}

func (w *watcher) resourcesChanged(server string) {
	w.resources.changed()
	w.tell(server, func(l *listener) { l.listsChanged(wire.ResourcesChanged) })
}

func (w *watcher) visitEnded(server, id string) {
	ended := visitOf(server, id)
	w.tell(server, func(l *listener) {
		if l.expects(ended) {
			l.notices.Put(serve.Notice{Method: wire.ElicitationComplete, ElicitationID: id})
		}
	})
}

// tell calls f for each listener whose profile reaches the server.
func (w *watcher) tell(server string, f func(*listener)) {
	w.tellIf((*access.Profile).Reaches, server, f)
}

func (w *watcher) tellIf(has func(*access.Profile, string) bool, server string, f func(*listener)) {
	policy := w.configs.current().policy
	for _, l := range w.listeners.all() {
		if has(policy.ProfileOf(l.caller()), server) {
			f(l)
		}
	}
}
