package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/transport"
)

const (
	// probeWait is how long server/discover goes alone. Silence can be a legacy
	// server that ignores it or any server that is slow to start, so after this
	// initialize is sent as well, and a late answer to the probe still counts.
	probeWait = 2 * time.Second
	// lateProbeWait is how far that answer may trail the one to initialize.
	lateProbeWait = 250 * time.Millisecond
)

var errProbeAnswered = errors.New("server/discover was answered late")

// handshake answers the requests of go-sdk's client from the server.
type handshake struct {
	session *Session
	ctx     context.Context
	probe   *probe
	failure error // the first that ends the handshake, before go-sdk wraps it
}

// probe is a server/discover request and, once done is closed, its outcome.
type probe struct {
	params json.RawMessage
	cancel context.CancelFunc
	done   chan struct{}
	late   bool
	result json.RawMessage
	err    error
}

func (h *handshake) run(version string) (*mcp.InitializeResult, error) {
	h.failure = nil
	sdk := mcp.NewClient(&h.session.opts.Info, &mcp.ClientOptions{Capabilities: h.session.capabilities()})
	conn := &handshakeConn{handshake: h, replies: make(chan jsonrpc.Message, 1), closed: make(chan struct{})}
	session, err := sdk.Connect(h.ctx, conn, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		if h.failure != nil {
			err = h.failure
		}
		return nil, err
	}
	defer session.Close()
	return session.InitializeResult(), nil
}

func (h *handshake) explain(err error) error {
	lost := h.session.Err()
	switch {
	case h.ctx.Err() != nil:
		return context.Cause(h.ctx)
	case lost == nil || errors.Is(err, transport.ErrWrongTransport):
		return err
	case h.probe != nil && h.session.server().Transport == config.Stdio:
		if <-h.probe.done; !errors.Is(h.probe.err, commands.ErrNotSent) {
			return fmt.Errorf("%w: %w", errDiedOnProbe, lost)
		}
	}
	return lost
}

func (h *handshake) dropProbe() {
	if h.probe != nil {
		h.probe.cancel()
	}
}

// discover repeats a probe that meets a gateway's error. Falling back after a
// passing one would downgrade a modern server, but one that lasts can be a legacy
// server's way to say no.
func (h *handshake) discover(params json.RawMessage) (json.RawMessage, error) {
	for try := 0; ; try++ {
		result, err := h.probeOnce(params)
		status, ok := errors.AsType[*transport.StatusError](err)
		if !ok || status.Code < http.StatusInternalServerError || status.RetryAfter > 0 || try == 2 {
			if !rejectsProbe(err) {
				h.failure = err
			}
			return result, err
		}
		backoff.Sleep(h.ctx, 100*time.Millisecond)
	}
}

func (h *handshake) probeOnce(params json.RawMessage) (json.RawMessage, error) {
	if p := h.probe; p != nil && p.late {
		p.late = false
		return p.result, nil
	}
	ctx, cancel := context.WithCancel(h.ctx)
	h.dropProbe()
	p := &probe{params: params, cancel: cancel, done: make(chan struct{})}
	h.probe = p
	h.session.Start(&Call{Context: ctx, Method: "server/discover", whole: params, Done: func(result json.RawMessage, err error) {
		p.result, p.err = result, err
		close(p.done)
	}})
	select {
	case <-p.done:
		return p.result, p.err
	case <-time.After(probeWait):
		p.late = true
		return nil, errors.New("no answer yet")
	}
}

// rejectsProbe tells a legacy server's "no" from a fault that ends the handshake.
func rejectsProbe(err error) bool {
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		return status.RetryAfter == 0 && status.Code != http.StatusTooManyRequests && status.Code != http.StatusUnauthorized
	}
	return !errors.Is(err, commands.ErrNeedsAuth) && !errors.Is(err, commands.ErrUnavailable) && !errors.Is(err, transport.ErrWrongTransport)
}

func (h *handshake) initialize(params json.RawMessage) (json.RawMessage, error) {
	if h.failure != nil {
		return nil, h.failure
	}
	result, err := h.session.Do(&Call{Context: h.ctx, Method: "initialize", whole: params})
	if p := h.probe; p != nil && p.late {
		wait := lateProbeWait
		if err != nil {
			wait = probeWait
		}
		select {
		case <-p.done:
			var answer struct {
				Versions []string `json:"supportedVersions"`
			}
			if p.err == nil && jsonx.Unmarshal(p.result, &answer) == nil && offersModern(answer.Versions) {
				err = errProbeAnswered
			}
		case <-time.After(wait):
		}
	}
	h.failure = err
	return tidyGreeting(result), err
}

func offersModern(versions []string) bool {
	for _, ours := range mcp.SupportedProtocolVersions() {
		for _, theirs := range versions {
			if ours == theirs && ours >= transport.Modern {
				return true
			}
		}
	}
	return false
}

// handshakeConn is the mcp.Connection that go-sdk negotiates over.
type handshakeConn struct {
	*handshake
	replies chan jsonrpc.Message
	closed  chan struct{}
	closing sync.Once
}

func (c *handshakeConn) Connect(context.Context) (mcp.Connection, error) { return c, nil }

func (c *handshakeConn) SessionID() string { return "" }

func (c *handshakeConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return nil
}

func (c *handshakeConn) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case m := <-c.replies:
		return m, nil
	case <-c.closed:
		return nil, io.EOF
	}
}

func (c *handshakeConn) Write(_ context.Context, m jsonrpc.Message) error {
	req, ok := m.(*jsonrpc.Request)
	if !ok || !req.IsCall() {
		return nil // notifications/initialized follows once the transport knows the version
	}
	ask := c.initialize
	if req.Method == "server/discover" {
		ask = c.discover
	}
	reply := &jsonrpc.Response{ID: req.ID}
	if result, err := ask(req.Params); err != nil {
		reply.Error = wireError(err)
	} else {
		reply.Result = result
	}
	select {
	case c.replies <- reply:
	case <-c.closed:
	}
	return nil
}
