package serve

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Client says whom a request is from.
type Client struct {
	Caller  *access.Caller
	Account *access.Account
	// Session is nil for a modern client over HTTP, and for a legacy one until [Server.Initialize].
	Session *Session
	// Server names the one server that the client is served, or is "" for all.
	Server string
}

// Request is a client's request.
type Request struct {
	Client
	ID     json.RawMessage
	Method string
	Params Params
	// Size is that of the message, whose memory the raw fields share. It is 0 in a batch.
	Size int
	// Modern says that the request names a protocol version without a handshake.
	Modern bool
	// Capabilities and Software are the request's own if it is modern, and else its session's.
	Capabilities Capabilities
	Software     Software
	// OnUndelivered may be set by the handler. It is called if the client has gone
	// or cancelled, or if the reply cannot be written.
	OnUndelivered func()

	mistyped bool        // a member of the params has the wrong type
	header   http.Header // nil on stdio
	stream   sender

	ctx       context.Context
	cancel    context.CancelCauseFunc
	unlink    func() bool // from the life of the server
	tracker   *Session    // that knows it by its id, or nil
	withdrawn atomic.Bool // the client has sent notifications/cancelled
}

func newRequest(c Client, m *wire.Message, stream sender) *Request {
	params, ok := readParams(m.Params)
	version := params.Meta.Version
	// A version that we do not know counts as modern, since only that era can say so.
	modern := version != "" && (wire.IsModern(version) || !wire.Offers(version))
	return &Request{Client: c, ID: m.ID, Method: m.Method, Params: params, Modern: modern, mistyped: !ok, stream: stream}
}

// start gives r a context that ends with parent, with its session or else with
// the server's life, and when the client cancels r.
func (r *Request) start(parent, life context.Context) *wire.Error {
	r.ctx, r.cancel = context.WithCancelCause(parent)
	if r.Session == nil {
		r.unlink = context.AfterFunc(life, func() { r.cancel(nil) })
		return nil
	}
	if !r.Session.running.Add(string(r.ID), r) {
		r.cancel(nil)
		return errIDInUse
	}
	r.tracker = r.Session
	if r.Session.ctx.Err() != nil { // it may have cancelled its requests before r was among them
		r.cancel(nil)
	}
	return nil
}

func (r *Request) finish() {
	if r.tracker != nil {
		r.tracker.running.Take(string(r.ID))
	}
	if r.unlink != nil {
		r.unlink()
	}
	r.cancel(nil)
}

// undelivered says that r's reply has not reached the client.
func (r *Request) undelivered() {
	if r.OnUndelivered != nil {
		r.OnUndelivered()
	}
}

// Notify sends a notification that is about r, ahead of its reply.
func (r *Request) Notify(method string, params json.RawMessage) error {
	return r.stream.send(newMessage(wire.Message{Method: method, Params: params}))
}

// LogLevel is the lowest level of the log messages that the client wants, or "" for none.
func (r *Request) LogLevel() string {
	if r.Modern {
		return r.Params.Meta.LogLevel
	}
	return r.Session.LogLevel()
}

// OnStdio reports whether r's client is the one on stdio, whose stream is open for as long as its session lasts.
func (r *Request) OnStdio() bool { return r.Session != nil && r.Session.http.id == "" }

// Version is the protocol version that r's client speaks.
func (r *Request) Version() string {
	if r.Modern {
		return r.Params.Meta.Version
	}
	return r.Session.Version()
}
