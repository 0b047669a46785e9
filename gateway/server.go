package gateway

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/version"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Server is a runtime served as one MCP server. It is safe for concurrent use.
type Server struct {
	rt          *supervisor.Runtime
	tools, meta *registry.Registry
	log         *zap.Logger
	client      *http.Client
	local       *caller

	sdk                 *mcp.Server
	sdkSend             mcp.MethodHandler
	stateful, stateless http.Handler

	configuring sync.Mutex
	rules       atomic.Pointer[rules]
	audit       auditLog
	audited     commands.CallOption // stops a call that was waiting for its server when the log broke
	ledger      ledger
	metrics     *metrics

	declarations declarations

	lastTicket atomic.Uint64
	exchanges  table[string, *exchange] // by ticket
	sessions   table[string, *session]  // over HTTP, by id
	parked     table[string, *flight]   // by request state
	listeners  table[*listener, *listener]
	listings   table[string, *listing] // by server
	usages     sync.Map                // of *usage, by server
	// resourceVersion changes whenever a list of resources may have.
	resourceVersion atomic.Uint64

	started  chan struct{} // closed when listings need no longer wait
	draining atomic.Bool
	// life ends every request, and streaming, which is part of it, only the subscriptions.
	life, streaming    context.Context
	cancel, endStreams context.CancelFunc

	working sync.RWMutex // guards closed, and so the start of workers
	closed  bool
	workers sync.WaitGroup
}

// Option adjusts a [Server].
type Option func(*Server)

// WithLogger logs rejections, faulty profiles and the causes of errors to log. By default nothing is logged.
func WithLogger(log *zap.Logger) Option { return func(s *Server) { s.log = log } }

// WithHTTPClient sets the client that fetches the issuer's metadata and keys.
func WithHTTPClient(client *http.Client) Option { return func(s *Server) { s.client = client } }

// Prepare has b's runtime declare sampling to its servers and ask for all their
// log messages. A legacy server learns of both once, before any client calls.
func Prepare(b *supervisor.Builder) *supervisor.Builder {
	return b.WithServerLogLevel("debug").OnSampling(func(context.Context, string, *mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
		return nil, &commands.ServerError{Code: jsonrpc.CodeInvalidRequest, Message: "it cannot be told which client this request is for"}
	})
}

// NewServer returns a gateway to rt. It fails if cfg is unsound, or names a
// server or tool that rt lacks; the tools of a server that has not listed yet
// are checked when it does.
//
// Once ctx is done, every request in progress or arriving is cancelled. To let
// calls finish, use [Server.Shutdown] first.
func NewServer(ctx context.Context, rt *supervisor.Runtime, cfg Config, opts ...Option) (*Server, error) {
	tools, err := registry.New(registry.Config{Policy: profilePolicy, Source: rt.Source(), SkipToolOutput: true, AppTools: true})
	if err != nil {
		return nil, err
	}
	s := &Server{
		rt: rt, tools: tools, meta: tools.Meta(), log: zap.NewNop(), client: http.DefaultClient,
		local: &caller{id: localID}, ledger: ledger{accounts: map[string]*account{}}, started: make(chan struct{}),
	}
	for _, opt := range opts {
		opt(s)
	}
	if err := s.Reconfigure(cfg); err != nil {
		return nil, err
	}
	s.life, s.cancel = context.WithCancel(ctx)
	s.streaming, s.endStreams = context.WithCancel(s.life)
	s.metrics, s.audited = newMetrics(s), commands.Admit(s.audit.admit)
	s.sdk = s.newSDKServer()
	s.sdk.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		s.sdkSend = next // go-sdk has no other way to notify one legacy session of a change
		return next
	})
	s.stateful, s.stateless = s.newSDKHandler(false), s.newSDKHandler(true)

	s.spawn(s.follow(s.life))
	s.spawn(func() {
		defer close(s.started)
		ctx, cancel := context.WithTimeout(s.life, time.Duration(s.rules.Load().StartWait))
		defer cancel()
		if errors.Is(rt.Wait(ctx), context.DeadlineExceeded) {
			s.log.Warn("some servers are still starting; clients are told when their tools arrive")
		}
	})
	return s, nil
}

var implementation = &mcp.Implementation{Name: "mcpvisor", Version: version.String()}

// declared has everything, since a reload can bring a server that has it.
var declared = &mcp.ServerCapabilities{
	Tools:       &mcp.ToolCapabilities{ListChanged: true},
	Prompts:     &mcp.PromptCapabilities{ListChanged: true},
	Resources:   &mcp.ResourceCapabilities{ListChanged: true, Subscribe: true},
	Completions: &mcp.CompletionCapabilities{},
	Logging:     &mcp.LoggingCapabilities{},
}

func (s *Server) newSDKServer() *mcp.Server {
	sdk := mcp.NewServer(implementation, &mcp.ServerOptions{Capabilities: declared})
	sdk.AddReceivingMiddleware(s.intercept)
	return sdk
}

// spawn runs f on a goroutine that Close waits for, unless Close has begun.
func (s *Server) spawn(f func()) bool {
	s.working.RLock()
	defer s.working.RUnlock()
	if !s.closed {
		s.workers.Go(f)
	}
	return !s.closed
}

// EndSubscriptions ends the streams that only wait for notifications, now and
// from now on, and leaves calls alone. Such streams would hold up
// http.Server.Shutdown, so it suits RegisterOnShutdown.
func (s *Server) EndSubscriptions() { s.endStreams() }

// Shutdown ends subscriptions, refuses new requests, lets calls finish and
// closes. Answers to open questions are still taken, so keep listening until it
// returns. When ctx ends or [Settings.Drain] is over, it cancels the remaining
// calls and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.Close()
	s.draining.Store(true)
	s.EndSubscriptions()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.rules.Load().Drain))
	defer cancel()
	select {
	case <-s.ledger.quiet():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close cancels all requests, ends all sessions, and returns when the last
// audit record is written. It leaves the runtime running, and can be repeated.
// The error is always nil.
func (s *Server) Close() error {
	s.cancel()
	s.working.Lock()
	s.closed = true
	s.working.Unlock()
	s.parked.each(s.expire)
	<-s.ledger.quiet()
	s.sessions.each(func(sess *session) { sess.end() })
	s.workers.Wait()
	s.audit.close()
	return nil
}
