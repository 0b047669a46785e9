package transport

import (
	"cmp"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

// listen opens the standing stream of a legacy session, on which the server
// speaks first. It is optional, so it is awaited only for a moment.
func (c *streamable) listen() {
	opened := make(chan struct{})
	tried := sync.OnceFunc(func() { close(opened) })
	c.spawn(func() {
		var lastID string
		backoff.Reopen(c.life, func() bool {
			defer tried()
			return c.standingStream(&lastID, tried)
		})
	})
	select {
	case <-opened:
	case <-time.After(50 * time.Millisecond):
	}
}

func (c *streamable) standingStream(lastID *string, opened func()) (again bool) {
	req, err := http.NewRequestWithContext(c.life, http.MethodGet, c.url.String(), nil)
	if err != nil {
		return false
	}
	req.Header.Set("Accept", "text/event-stream")
	for name, value := range map[string]string{"Mcp-Session-Id": c.sdk.SessionID(), "Last-Event-ID": *lastID} {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	resp, err := c.client(c).Do(req)
	if status, ok := errors.AsType[*StatusError](err); ok {
		resumed := *lastID != ""
		*lastID = ""
		return resumed || status.Code >= 500 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusConflict
	} else if err != nil {
		return !errors.Is(err, commands.ErrNeedsAuth)
	}
	defer resp.Body.Close()
	if !isEventStream(resp) {
		return false
	}
	c.receiver.Missed()
	opened()
	newEventStream(resp.Body, c.limit, true).deliver(c.receiver, func(e *event) bool {
		*lastID = cmp.Or(e.id, *lastID)
		return true
	})
	c.receiver.Doubt()
	return true
}
