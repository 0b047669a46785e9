package supervisor

import (
	"encoding/json"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/feed"
)

// announce gives an event to the watchers. For one who falls behind, it can push
// out only older events of the same server and kind.
func (b *board) announce(event commands.Event) {
	post := feed.Post[commands.Event]{
		Value: event,
		Group: string(event.Kind) + "\x00" + event.Server,
		Size:  len(event.URI) + len(event.Method) + len(event.Params),
	}
	// These only say "look again", so the latest stands for all.
	if event.Server != "" && event.Kind != commands.Notification {
		post.Key = post.Group + "\x00" + event.URI
	}
	b.eventFeed.Publish(post)
}

// notified passes on a notification. It runs on the goroutine that reads the server.
func (s *shared) notified(method string, params json.RawMessage) {
	// What is in a channel's buffer cannot be taken back, so it must be bounded on the way in.
	if size := len(method) + len(params); size > feed.GroupBytes {
		s.outputLog.Warn("a notification is too large to be passed on",
			zap.String("method", text.Line(text.Cut(method, 128))), zap.Int("bytes", size), zap.Int("limit", feed.GroupBytes))
		return
	}
	event := commands.Event{Server: s.name}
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
	}
	s.rt.board.announce(event)
}
