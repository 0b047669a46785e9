package transport

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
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
	sdk mcp.Connection
	// One of these is set once a version is negotiated: the header that names it,
	// or the end of a params object that does.
	legacyHeader atomic.Pointer[http.Header]
	modernMeta   atomic.Pointer[string]
	closing      sync.Once
	// farewell is the time.Duration that Close allows for ending the session.
	farewell atomic.Int64
}

func dialStreamable(ctx context.Context, s config.Server, opts Options, r Receiver) (Conn, error) {
	e, err := newEndpoint(s, opts, r.Stale)
	if err != nil {
		return nil, err
	}
	c := &streamable{web: web{endpoint: e, receiver: r, limit: s.Limits.MessageBytes}}
	// The call's own limits bound resumption; go-sdk's would end the session.
	t := &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: e.client(c), MaxRetries: math.MaxInt32}
	if c.sdk, err = t.Connect(detached{ctx}); err != nil {
		return nil, err
	}
	c.open()
	return c, nil
}

// detached keeps the dialler's values out of a connection that outlives the dialling.
type detached struct{ context.Context }

func (detached) Value(any) any { return nil }

func (c *streamable) Send(r *Request) {
	x := c.newExchange(r)
	r.exchange = x
	c.spawn(func() {
		switch err := c.sdk.Write(x, c.standIn(r)); {
		case x.held != nil:
			c.receiver.Receive(x.held)
			x.cancel()
		case err == nil: // go-sdk resumes the stream
		case x.status/100 > 3:
			c.rejected(x, bare(err))
		case errors.Is(err, errTaken):
			x.cancel()
		default:
			c.fail(x, err)
		}
	})
}

// standIn returns as much of a request as go-sdk derives headers from, since it
// would decode a call's arguments twice and encode them again.
func (c *streamable) standIn(r *Request) *jsonrpc.Request {
	request := r.sdk()
	if c.legacyHeader.Load() != nil {
		request.Params = nil
	} else if r.Tool != "" {
		request.Params = append(jsonx.AppendString([]byte(`{"name":`), r.Tool), *c.modernMeta.Load()...)
	}
	return request
}

// receive delivers what came in response to a request, or says that its reply is broken.
func (c *streamable) receive(x *exchange, data []byte) error {
	split(data, func(m *Message) {
		m.Via = x.request.ID
		if id := ParseID(m.ID); m.Method == "" && (id == 0 || id == m.Via) {
			if x.answered.Store(true); x.request.Method == "initialize" && x.status/100 == 2 && !x.resumed {
				x.held = m // until go-sdk has noted the session id
				return
			}
		}
		c.receiver.Receive(m)
	}, c.receiver.Noise)
	if !x.answered.Load() && brokenReply(data) == x.request.ID {
		return errMalformed
	}
	return nil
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
		_ = c.receive(x, x.body)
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
// 404, but many servers say 400, and some give a tool's own error either status.
// In doubt, a request that cannot be bad decides.
func (c *streamable) sessionGone(x *exchange, reply *Message) bool {
	if c.sdk.SessionID() == "" || x.status == http.StatusMethodNotAllowed ||
		(reply != nil && reply.Error != nil && reply.Error.Code == jsonrpc.CodeMethodNotFound) {
		return false
	}
	if x.status == http.StatusNotFound && (reply == nil || ParseID(reply.ID) != x.request.ID) {
		return true
	}
	check := c.newExchange(&Request{ID: -x.request.ID, Method: "tools/list", Params: []byte("{}"), Caller: x.request.Caller})
	defer check.cancel()
	defer context.AfterFunc(x, check.cancel)()
	_ = c.sdk.Write(check, c.standIn(check.request))
	return check.status == http.StatusBadRequest || check.status == http.StatusNotFound
}

func (c *streamable) Post(ctx context.Context, m jsonrpc.Message) error {
	if c.modernMeta.Load() != nil {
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

func (c *streamable) Negotiated(version string) {
	if version < Modern {
		c.legacyHeader.Store(&http.Header{"Mcp-Protocol-Version": {version}})
	} else {
		c.modernMeta.Store(new(fmt.Sprintf(`,"_meta":{%q:%q}}`, mcp.MetaKeyProtocolVersion, version)))
	}
}

func (c *streamable) Close(grace time.Duration) {
	c.closing.Do(func() {
		c.stop()
		c.farewell.Store(int64(grace))
		_ = c.sdk.Close()
		c.receiver.Ended(errClosed)
	})
}
