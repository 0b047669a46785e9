package supervisortest

import (
	"context"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// process is a server from one crash to the next. Its handler knows the HTTP sessions.
type process struct {
	handler http.Handler
	life    context.Context
	end     context.CancelFunc
}

func (s *Server) newProcess() *process {
	options := &mcp.StreamableHTTPOptions{Stateless: !s.legacy, PropagateRequestCancellation: !s.legacy}
	p := &process{handler: mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.sdk }, options)}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// replaceProcess ends all HTTP sessions, and the tools that run in them. The caller holds s.mu.
func (s *Server) replaceProcess() {
	for x := range s.exchanges {
		x.cut(errCrashed) // before a tool can reply that it was cancelled
	}
	s.process.end()
	s.process = s.newProcess()
	for session := range s.sdk.Sessions() {
		go session.Close() // it waits for the session's tools, one of which may be our caller
	}
}

// Close ends the HTTP sessions of a legacy server. A runtime ends its own, but
// cannot while the server hangs or wants a login, and each holds a goroutine.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replaceProcess()
}

// endWithProcess cancels a request's handler when the process ends.
func (s *Server) endWithProcess(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		s.mu.Lock()
		life := s.process.life
		s.mu.Unlock()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		return next(ctx, method, req)
	}
}

// handler returns what serves the next HTTP request.
func (s *Server) handler() http.Handler {
	s.mu.Lock()
	handler, middleware := s.withLogin(s.process.handler), s.middleware
	s.mu.Unlock()
	for _, wrap := range middleware {
		handler = wrap(handler)
	}
	return handler
}
