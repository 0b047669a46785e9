// Package serve is the server's side of the protocol, on streamable HTTP and on
// stdio, for clients of both eras. It knows nothing of tools or of other servers.
//
// A transport reads a message within its caller's budget of bytes, and checks
// its envelope, headers and version. A sound [Request] goes to the [Handler],
// whose [Result] is written in the handler's own bytes. Over HTTP all of that
// happens on the connection's goroutine.
//
// A [Session] is a legacy client over HTTP, or the client on stdio. It can be
// asked questions, and be sent [Notices].
package serve

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// partingWait is how long the last replies wait for a client that does not read.
const partingWait = time.Second

// Handler answers a request. It must return soon after ctx ends.
type Handler func(ctx context.Context, r *Request) (Result, *wire.Error)

// SessionHooks follow each [Session]. They must not wait for its client.
type SessionHooks interface {
	// Connected says that the client has a stream for notices open, until ctx ends.
	Connected(ctx context.Context, session *Session)
	// RootsDue says that the client may now be asked for its roots, and whether it has said that they changed.
	RootsDue(session *Session, changed bool)
	// Overdue says that the session has been idle for too long, and is kept only because it has written.
	Overdue(session *Session)
	// Ended is called once.
	Ended(session *Session)
}

// Limits are those of gateway.Settings that the transports keep.
type Limits struct {
	MaxBodyBytes, MaxConnections int
	SessionIdle, Drain           time.Duration
}

// Server serves the protocol to any number of clients. It is safe for concurrent use.
type Server struct {
	handler  Handler
	accounts *access.Accounts
	refused  func(limit string)
	limits   atomic.Pointer[Limits]
	sessions sessions

	// life ends every request. streams is part of it, and ends what only waits for notices.
	life, streams context.Context
	endStreams    context.CancelFunc
}

// New returns a server, which needs [Server.SetLimits] before it serves. Once
// life ends, every request is cancelled. refused is told of each message that a
// limit keeps from the handler.
func New(life context.Context, handler Handler, hooks SessionHooks, accounts *access.Accounts, refused func(limit string)) *Server {
	s := &Server{handler: handler, accounts: accounts, refused: refused, life: life}
	s.sessions.hooks = hooks
	s.streams, s.endStreams = context.WithCancel(life)
	return s
}

// SetLimits changes the limits for further messages.
func (s *Server) SetLimits(limits Limits) { s.limits.Store(&limits) }

// EndStreams ends the streams that only wait for notices, now and from now on.
func (s *Server) EndStreams() { s.endStreams() }

// StreamContext returns the context for a stream of notices to c. It ends with
// ctx, with c's token, and at [Server.EndStreams].
func (s *Server) StreamContext(ctx context.Context, c *access.Caller) (context.Context, context.CancelFunc) {
	ctx, cancel := c.WhileValid(ctx)
	unlink := context.AfterFunc(s.streams, cancel)
	return ctx, func() {
		unlink()
		cancel()
	}
}

// EndIdleSessions ends the HTTP sessions that have had nothing open for
// [Limits.SessionIdle]. Those that have written are kept longer: see [Session.MarkWritten].
func (s *Server) EndIdleSessions() { s.sessions.endIdle(s.limits.Load().SessionIdle) }

// EndSessions ends all HTTP sessions.
func (s *Server) EndSessions() { s.sessions.endAll() }

// answer runs the handler for a request that has been started.
func (s *Server) answer(r *Request) (Result, *wire.Error) {
	defer r.finish() // before the reply, after which the client may use the id again
	result, err := s.handler(r.ctx, r)
	if r.OnUndelivered != nil && r.ctx.Err() != nil {
		r.undelivered()
	}
	return result, err
}
