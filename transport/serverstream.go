package transport

import (
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// serverStreamWait is how long the handshake waits for the server's stream, which is optional.
const serverStreamWait = 50 * time.Millisecond

var errNoStream = errors.New("the response is not an event stream")

// openStream asks a legacy server for an event stream, from after lastID if that
// is set. The stream ends with parent, and goes with parent's caller.
func (c *streamable) openStream(parent *httpRequest, lastID string) (*http.Response, error) {
	hr := &httpRequest{Context: parent, method: http.MethodGet, url: c.endpoint.url, caller: parent.caller}
	hr.header = http.Header{"Accept": acceptEvents}
	c.addProtocolHeaders(hr)
	if id := c.session.Load(); id != nil {
		hr.header[wire.HeaderSession] = []string{*id} // also while the handshake is not over
	}
	if lastID != "" {
		hr.header[wire.HeaderLastEventID] = []string{lastID}
	}
	resp, err := c.endpoint.do(hr)
	if err == nil && !isEventStream(resp) {
		discard(resp)
		return nil, errNoStream
	}
	return resp, err
}

// openServerStream keeps a stream open on which a legacy server can speak first.
func (c *streamable) openServerStream() {
	firstTryOver := make(chan struct{})
	tried := sync.OnceFunc(func() { close(firstTryOver) })
	c.workers.run(func() {
		var place streamPlace
		backoff.Reopen(c.workers.life, func() (again bool) {
			defer tried()
			err := c.contain(func() error { return c.readServerStream(&place, tried) })
			if err != nil {
				return worthReopening(err, &place)
			}
			c.receiver.ProbeNow()
			return backoff.Sleep(c.workers.life, place.retry)
		})
	})
	select {
	case <-firstTryOver:
	case <-time.After(serverStreamWait):
	}
}

// readServerStream delivers one stream's messages until it ends, or says why it did not open.
func (c *streamable) readServerStream(place *streamPlace, opened func()) error {
	resp, err := c.openStream(&httpRequest{Context: c.workers.life}, place.lastID)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	c.receiver.MissedNotifications()
	opened()

	events := wire.NewEventReader(resp.Body, c.limit)
	events.SkipLong = true
	defer events.Release()
	for e, ok := events.Next(); ok; e, ok = events.Next() {
		place.note(&e)
		deliverEvent(&e, c.limit(), c.receiver)
	}
	return nil
}

// worthReopening tells a passing failure from a server that offers no such stream.
func worthReopening(err error, place *streamPlace) bool {
	status, ok := errors.AsType[*StatusError](err)
	if !ok {
		return !errors.Is(err, commands.ErrNeedsAuth) && !errors.Is(err, errNoStream)
	}
	if place.lastID != "" { // it may only have forgotten that event
		place.lastID = ""
		return true
	}
	return status.Code >= http.StatusInternalServerError || status.Code == http.StatusTooManyRequests || status.Code == http.StatusConflict
}
