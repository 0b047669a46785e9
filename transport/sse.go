package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// endpointWait is how long an open stream may take to name its endpoint. A
// streamable server opens one too, and never does.
const endpointWait = 3 * time.Second

// sse is the HTTP+SSE transport: go-sdk posts the messages, and all replies come
// on one event stream, whose end is the end of the session.
type sse struct {
	web
	sdk     mcp.Connection
	opened  func() // called when the stream's headers have come
	closing sync.Once
}

func dialSSE(ctx context.Context, s config.Server, opts Options, r Receiver) (Conn, error) {
	e, err := newEndpoint(s, opts, r.Stale)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	mute := time.AfterFunc(time.Hour, func() { cancel(fmt.Errorf("%w: the stream names no endpoint", ErrWrongTransport)) })
	defer mute.Stop()

	c := &sse{web: web{endpoint: e, receiver: r, limit: s.Limits.MessageBytes}, opened: func() { mute.Reset(endpointWait) }}
	t := &mcp.SSEClientTransport{Endpoint: s.URL, HTTPClient: e.client(c)}
	if c.sdk, err = t.Connect(ctx); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, bare(err)
	}
	c.open()
	go func() {
		_, _ = c.sdk.Read(c.life) // it is given no messages, so this waits for the stream's end
		c.shut(errors.New("the server closed its event stream"))
	}()
	return c, nil
}

// RoundTrip is the layer below go-sdk, which reads only the stream's endpoint.
func (c *sse) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.do(req, exchangeOf(req), nil)
	if err != nil || resp.StatusCode/100 == 3 {
		return resp, err
	}
	status := &StatusError{Code: resp.StatusCode, RetryAfter: retryAfter(resp)}
	switch {
	case req.Method == http.MethodPost && status.Code/100 == 2:
		discard(resp)
		resp.Body = io.NopCloser(http.NoBody)
		return resp, nil
	case req.Method == http.MethodPost && status.Code == http.StatusNotFound:
		c.receiver.Stale(ErrSessionExpired)
		err = fmt.Errorf("%w: %w", commands.ErrUnavailable, ErrSessionExpired)
	case isEventStream(resp):
		c.opened()
		resp.Body = &sseBody{Closer: resp.Body, stream: newEventStream(resp.Body, c.limit, true), receiver: c.receiver}
		return resp, nil
	case req.Method == http.MethodGet && (status.Code/100 == 2 || status.Code == http.StatusBadRequest ||
		status.Code == http.StatusNotFound || status.Code == http.StatusMethodNotAllowed):
		err = fmt.Errorf("%w: %w", ErrWrongTransport, status)
	default:
		err = status
	}
	discard(resp)
	return nil, err
}

// sseBody delivers a stream's messages while go-sdk waits to read from it.
type sseBody struct {
	io.Closer
	stream   *eventStream
	receiver Receiver
	endpoint strings.Reader
}

func (b *sseBody) Read(p []byte) (int, error) {
	if b.endpoint.Len() == 0 {
		b.stream.deliver(b.receiver, func(e *event) bool {
			if e.name == "endpoint" {
				b.endpoint.Reset("event: endpoint\ndata: " + string(e.data) + "\n\n")
			}
			return b.endpoint.Len() == 0
		})
	}
	return b.endpoint.Read(p)
}

func (c *sse) Send(r *Request) {
	x := c.newExchange(r)
	r.exchange = x
	c.spawn(func() {
		defer x.cancel()
		if err := c.sdk.Write(x, &jsonrpc.Request{Method: r.Method}); err != nil { // the body is put in below
			c.fail(x, err)
		}
	})
}

func (c *sse) Post(ctx context.Context, m jsonrpc.Message) error { return bare(c.sdk.Write(ctx, m)) }

func (c *sse) Negotiated(string) {}

func (c *sse) Close(time.Duration) { c.shut(errClosed) }

func (c *sse) shut(cause error) {
	c.closing.Do(func() {
		c.stop()
		_ = c.sdk.Close()
		c.receiver.Ended(cause)
	})
}
