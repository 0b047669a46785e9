package supervisor

import (
	"encoding/json"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/feed"
)

// announce gives the runtime's own watchers an event that is about no server.
func (b *board) announce(event commands.Event) { b.plain.watch.announce(event) }

// announceFrom gives an instance's event to the sessions that use it.
func (b *board) announceFrom(r *row, event commands.Event) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	b.eachWatcher(r.user.Load(), func(s *session) {
		if r.entry.rowFor(s) == r && r.mayTell(s, event) {
			s.watch.announce(event)
		}
	})
}

// mayTell keeps an event that may be about another user's call or subscription from a session.
func (r *row) mayTell(s *session, event commands.Event) bool {
	if r.usedOnlyBy(s.user) || event.Kind == commands.ResourcesChanged {
		return true
	}
	if event.Kind != commands.ResourceUpdated {
		return r.entry.sharing.shared || event.Method == wire.ElicitationComplete // which holds only an id
	}
	if bd := s.bindings[r.entry.name]; bd != nil {
		for uri := range bd.subscribed {
			if wire.IsPartOf(event.URI, uri) {
				return true
			}
		}
	}
	return false
}

// announce publishes an event. For a reader who falls behind, it can push out only
// older events of the same server and kind.
func (w *watch) announce(event commands.Event) {
	post := feed.Post[commands.Event]{
		Value: event,
		Group: string(event.Kind) + "\x00" + event.Server,
		Size:  len(event.URI) + len(event.Method) + len(event.Params),
	}
	// These only say "look again", so the latest stands for all.
	if event.Server != "" && event.Kind != commands.Notification {
		post.Key = post.Group + "\x00" + event.URI
	}
	w.events.Publish(post)
}

// notified passes on a notification. It runs on the goroutine that reads the server.
func (a *actorCore) notified(method string, params json.RawMessage) {
	// What is in a channel's buffer cannot be taken back, so it must be bounded on the way in.
	if size := len(method) + len(params); size > feed.GroupBytes {
		a.outputLog.Warn("a notification is too large to be passed on",
			zap.String("method", text.Line(text.Cut(method, 128))), zap.Int("bytes", size), zap.Int("limit", feed.GroupBytes))
		return
	}
	event := commands.Event{Server: a.name}
	switch method {
	case wire.ResourcesChanged:
		event.Kind = commands.ResourcesChanged
	case wire.ResourceUpdated:
		var updated struct {
			URI string `json:"uri"`
		}
		if json.Unmarshal(params, &updated) != nil {
			return
		}
		event.Kind, event.URI = commands.ResourceUpdated, updated.URI
	default:
		event.Kind, event.Method, event.Params = commands.Notification, method, params
		if client := a.rt.board.clientOf(a.row); client != nil && client.OnNotification != nil {
			client.OnNotification(a.name, method, params)
		}
	}
	a.rt.board.announceFrom(a.row, event)
}
