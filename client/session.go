package client

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Options say how to reach a server and what to offer it. All are optional.
type Options struct {
	transport.Options

	// Info names the client to the server.
	Info mcp.Implementation
	// Legacy says that the server is thought not to know server/discover, so
	// that the probe is tried last.
	Legacy bool
	// LogLevel is the lowest level of log message to ask the server for.
	LogLevel string
	// Meta returns members for a call's _meta, without braces, from its context.
	Meta func(context.Context) []byte
	// Mask hides secrets in the server's errors and log lines.
	Mask func(string) string

	// Elicit, Sample and Roots are the client's capabilities; a nil one is not
	// declared. They take what no call's own handler does.
	Elicit func(*commands.Elicitation)
	Sample func(context.Context, json.RawMessage) (json.RawMessage, error)
	Roots  func() []*mcp.Root
	// Asked, which may be nil, sees each question before a call's own handler does.
	Asked func(commands.Owner, *commands.Elicitation)
	// Extensions are the declared extensions: the settings of each, as a JSON object,
	// by its identifier. Both eras get them in the capabilities.
	Extensions map[string]json.RawMessage
	// Declared, if set, is what the server is told in place of all that, and of Info if it has one.
	Declared *Declared
	// Untied returns what answers a request of the server's that belongs to no
	// call, ahead of Elicit and Sample. It may return nil.
	Untied func() func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// Log gets the log messages that belong to no call. It must not block.
	Log func(commands.LogMessage)
	// Notify gets the notifications that the session does not act on itself. It must not block.
	Notify func(method string, params json.RawMessage)
}

// Declared is another client's name and capabilities, as JSON objects.
type Declared struct{ Info, Capabilities json.RawMessage }

// Session is a negotiated connection. It is safe for concurrent use.
type Session struct {
	core          *core
	calls         *pendingCalls
	prober        *prober
	rounds        *rounds
	requests      *serverRequests
	lists         *lister
	subscriptions *subscriptions
	rootsNotices  goroutineLimit
}

const (
	abortGrace      = 100 * time.Millisecond
	maxRootsNotices = 16
)

func newSession(server config.Server, opts Options) *Session {
	c := newCore(server, opts)
	calls := newPendingCalls(c)
	lists := &lister{core: c, calls: calls, changed: make(chan struct{}, 1)}
	calls.prober = newProber(c, calls, lists.hasListed.Load)
	host := &handlers{core: c}
	s := &Session{
		core: c, calls: calls, prober: calls.prober, lists: lists,
		rounds:        &rounds{core: c, calls: calls, handlers: host, visits: map[string]chan struct{}{}},
		requests:      &serverRequests{core: c, calls: calls, handlers: host, open: map[string]*serverRequest{}},
		subscriptions: &subscriptions{core: c, calls: calls, byURI: map[string]context.CancelFunc{}},
	}
	c.onPanic = s.end
	return s
}

// Configure applies the settings of an entry that only the client uses: its time
// limits, limits and prefix. They also hold for the calls in flight.
func (s *Session) Configure(server config.Server) {
	server = server.WithDefaults()
	entry := *s.core.server()
	entry.Timeouts, entry.Limits, entry.Prefix = server.Timeouts, server.Limits, server.Prefix
	s.core.entry.Store(&entry)
	s.prober.setSilence(entry.Timeouts.Probe)
	s.calls.checkDeadlines()
}

// InitializeResult returns the protocol version, capabilities, instructions and name of the server.
func (s *Session) InitializeResult() mcp.InitializeResult { return s.core.protocol().server }

// Transport returns the transport in use, which for a URL may not be the configured one.
func (s *Session) Transport() config.Transport { return s.core.server().Transport }

// PID returns the id of the server's process, or 0.
func (s *Session) PID() int { return s.core.conn.PID() }

// Stateless reports whether the server is a remote one that has given no session id.
func (s *Session) Stateless() bool { return transport.Sessionless(s.core.conn) }

// Lost is closed when the session takes no more calls. Over HTTP, calls that
// are under way may still succeed.
func (s *Session) Lost() <-chan struct{} { return s.core.usable.Done() }

// Err returns why the session was lost, or nil.
func (s *Session) Err() error { return context.Cause(s.core.usable) }

// Start sends a call and returns at once.
func (s *Session) Start(c *Call) { s.calls.start(c) }

// Do sends a call and waits for its outcome, in place of c.Done.
func (s *Session) Do(c *Call) (json.RawMessage, error) { return s.calls.do(c) }

// Drain returns when no call is in flight, or ctx has ended.
func (s *Session) Drain(ctx context.Context) {
	select {
	case <-s.calls.whenDrained():
	case <-ctx.Done():
	}
}

// RootsChanged tells a legacy server to ask for the roots again. A modern one
// asks whenever it needs them.
func (s *Session) RootsChanged() {
	if s.core.protocol().modern || s.core.opts.Roots == nil {
		return
	}
	s.core.spawnWithin(&s.rootsNotices, maxRootsNotices, func() { s.core.post(wire.Message{Method: wire.RootsChanged}) })
}

// Close fails the calls in flight with cause and stops the server. It returns
// when the session's processes and goroutines are gone, and can be repeated.
func (s *Session) Close(cause error) { s.close(cause, s.core.server().Timeouts.Stop) }

// Abort is Close for a server that never came into use, and so has no state to save.
func (s *Session) Abort(cause error) { s.close(cause, min(abortGrace, s.core.server().Timeouts.Stop)) }

func (s *Session) close(cause error, grace time.Duration) {
	s.end(cause)
	s.core.conn.Close(grace)
	s.core.goroutines.Wait()
}

// end fails whatever is in flight, since no reply can come.
func (s *Session) end(cause error) {
	s.core.lose(cause)
	s.core.stopSpawning()
	s.prober.stop()
	reason := s.core.unavailable()
	if errors.Is(cause, commands.ErrClosed) {
		reason = cause
	}
	for _, c := range s.calls.close() {
		s.calls.abandon(c, reason)
	}
	s.core.endLife()
}
