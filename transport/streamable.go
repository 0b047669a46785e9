package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

// Modern is the first protocol version without a handshake or sessions.
const Modern = "2026-07-28"

// ErrSessionExpired means that the server has forgotten our session.
var ErrSessionExpired = errors.New("the server has forgotten the session")

var errStreamEnded = errors.New("the response ended before the reply")

// streamable is streamable HTTP. go-sdk builds the requests, keeps the session
// id, resumes streams and ends the session. Responses are read below it, in
// RoundTrip, and it never sees one that it would end the session for.
type streamable struct {
	web
	sdk     mcp.Connection
	version atomic.Value // string
	closing sync.Once
	// farewell is the time.Duration that Close allows for ending the session.
	farewell atomic.Int64
}

func dialStreamable(ctx context.Context, s config.Server, opts Options, r Receiver) (Conn, error) {
	e, err := newEndpoint(s, opts, r.Stale)
	if err != nil {
		return nil, err
	}
	c := &streamable{web: web{endpoint: e, receiver: r, limit: s.Limits.MessageBytes}}
	c.version.Store("")
	// The call's own limits bound resumption; go-sdk's would end the session.
	t := &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: e.client(c), MaxRetries: math.MaxInt32}
	if c.sdk, err = t.Connect(detached{ctx}); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.spawn(c.watchSDK)
	return c, nil
}

// detached keeps the dialler's values out of a connection that outlives the dialling.
type detached struct{ context.Context }

func (detached) Value(any) any { return nil }

// watchSDK reads what go-sdk makes of the stand-ins that it is given. Only its
// verdict that a stream ended for good is news.
func (c *streamable) watchSDK() {
	for {
		m, err := c.sdk.Read(c.life)
		if err != nil {
			if c.life.Err() == nil {
				c.receiver.Stale(bare(err))
			}
			return
		}
		if reply, ok := m.(*jsonrpc.Response); ok && reply.Error != nil {
			id, _ := reply.ID.Raw().(int64)
			c.receiver.Doubt()
			c.receiver.Failed(id, errStreamEnded)
		}
	}
}

func (c *streamable) negotiated() string {
	version, _ := c.version.Load().(string)
	return version
}

func (c *streamable) Send(r *Request) {
	x := c.newExchange(r)
	r.exchange = x
	c.spawn(func() {
		err := c.sdk.Write(x, r.sdk())
		switch {
		case x.status/100 > 3:
			c.rejected(x, bare(err))
		case err != nil:
			c.fail(x, err)
		case x.status == http.StatusAccepted && len(x.body) == 0:
			x.cancel() // the reply may yet come on the standing stream
		case x.status != 0:
			// Only now, when go-sdk has noted the session id that the reply may start.
			c.receive(x, x.body)
			c.fail(x, errors.New("the response is not a JSON-RPC reply"))
		}
	})
}

// receive delivers what came in response to a request.
func (c *streamable) receive(x *exchange, data []byte) {
	split(data, func(m *Message) {
		m.Via = x.request.ID
		if id := ParseID(m.ID); m.Method == "" && (id == 0 || id == m.Via) {
			x.answered.Store(true)
		}
		c.receiver.Receive(m)
	}, c.receiver.Noise)
}

// rejected makes sense of an error status.
func (c *streamable) rejected(x *exchange, status error) {
	var reply *Message
	split(x.body, func(m *Message) { reply = m }, func([]byte) {})
	own := reply != nil && reply.Error != nil
	lookup := x.status == http.StatusBadRequest || x.status == http.StatusNotFound || x.status == http.StatusMethodNotAllowed

	switch {
	case lookup && c.sessionGone(x, reply):
		c.receiver.Stale(ErrSessionExpired)
		c.fail(x, fmt.Errorf("%w: %w", commands.ErrUnavailable, ErrSessionExpired))
	case own && ParseID(reply.ID) == x.request.ID:
		c.receive(x, x.body)
		x.cancel()
	default:
		if own {
			status = fmt.Errorf("%w: %s", status, reply.Error.Message)
		}
		if lookup && x.request.Method == "initialize" {
			status = fmt.Errorf("%w: %w", ErrWrongTransport, status)
		}
		if x.status == http.StatusUnauthorized {
			c.receiver.Stale(status) // a new connection reads the entry's credentials again
		}
		c.fail(x, status)
	}
}

// sessionGone tells a forgotten session from a bad request. The protocol says
// 404, but many servers say 400; then a request that cannot be bad decides.
func (c *streamable) sessionGone(x *exchange, reply *Message) bool {
	if c.sdk.SessionID() == "" || x.status == http.StatusMethodNotAllowed ||
		(reply != nil && reply.Error != nil && reply.Error.Code == jsonrpc.CodeMethodNotFound) {
		return false
	}
	if x.status == http.StatusNotFound {
		return true
	}
	check := c.newExchange(&Request{ID: -x.request.ID, Method: "tools/list", Params: []byte("{}"), Caller: x.request.Caller})
	defer check.cancel()
	defer context.AfterFunc(x, check.cancel)()
	_ = c.sdk.Write(check, check.request.sdk())
	return check.status == http.StatusBadRequest || check.status == http.StatusNotFound
}

func (c *streamable) Post(ctx context.Context, m jsonrpc.Message) error {
	if c.negotiated() >= Modern {
		return nil // there are no notifications, and closing a response cancels its request
	}
	x := c.newExchange(nil)
	defer x.cancel()
	defer context.AfterFunc(ctx, x.cancel)()
	err := bare(c.sdk.Write(x, m))
	if note, ok := m.(*jsonrpc.Request); ok && note.Method == "notifications/initialized" {
		c.listen()
	}
	return err
}

func (c *streamable) Negotiated(version string) { c.version.Store(version) }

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
	stream := newEventStream(resp.Body, c.limit)
	stream.skipLong = true
	stream.handle = func(e *event) string {
		if e.id != "" {
			*lastID = e.id
		}
		deliverEvent(e, c.limit, c.receiver)
		return ""
	}
	_, _ = io.Copy(io.Discard, stream)
	c.receiver.Doubt()
	return true
}

func (c *streamable) Close(grace time.Duration) {
	c.closing.Do(func() {
		c.stop()
		c.farewell.Store(int64(grace))
		_ = c.sdk.Close()
		c.receiver.Ended(errClosed)
	})
}
