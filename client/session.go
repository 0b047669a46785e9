package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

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
	// Extensions are the declared extensions: the settings of each, as a JSON object,
	// by its identifier. Both eras get them in the capabilities.
	Extensions map[string]json.RawMessage
	// Notify gets the notifications that the session does not act on itself. It must not block.
	Notify func(method string, params json.RawMessage)
}

// Session is a negotiated connection. It is safe for concurrent use.
type Session struct {
	entry atomic.Pointer[config.Server]
	opts  Options
	log   *zap.Logger
	conn  transport.Conn

	// Fixed by negotiation.
	version  string // empty until then
	greeting mcp.InitializeResult
	modern   atomic.Bool
	declared declaration

	hasListed atomic.Bool // the server has answered tools/list

	born  time.Time
	heard atomic.Int64 // when the server last spoke, by now()

	lost       context.Context // ends, with the cause, when the session takes no more calls
	lose       context.CancelCauseFunc
	life       context.Context // ends when the connection has
	die        context.CancelFunc
	background sync.WaitGroup
	changed    chan struct{} // the lists may have changed

	mu              sync.Mutex
	lastID          int64
	calls           map[int64]*Call // by the id of their latest request
	abandoned       []abandonedCall
	inbound         map[string]*inbound
	visits          map[string]chan struct{} // URL questions that await completion, by id
	listens         map[string]context.CancelFunc
	tasks           int
	quiet           chan struct{} // closed when a drain has no call left
	watchdog        watchdog
	probes          probes
	timer           *time.Timer
	timerAt         time.Duration
	excusedLateness bool // the last tick came late, and judged nothing
	ended           bool
}

// firstID keeps our request ids apart from a server's own, which matters when
// one logs the messages that it receives to stdout.
const firstID = 1_000_000

const abortGrace = 100 * time.Millisecond

// maxTasks bounds the goroutines that a server can make us start.
const maxTasks = 1024

func newSession(server config.Server, opts Options) *Session {
	s := &Session{
		opts: opts, log: opts.Logger, born: time.Now(), lastID: firstID,
		changed: make(chan struct{}, 1),
		calls:   map[int64]*Call{}, inbound: map[string]*inbound{},
		visits: map[string]chan struct{}{}, listens: map[string]context.CancelFunc{},
	}
	s.entry.Store(&server)
	s.lost, s.lose = context.WithCancelCause(context.Background())
	s.life, s.die = context.WithCancel(context.Background())
	return s
}

// server returns the entry in force, with its defaults.
func (s *Session) server() *config.Server { return s.entry.Load() }

// Configure applies the settings of an entry that only the client uses: its time
// limits, limits and prefix. They also hold for the calls in flight.
func (s *Session) Configure(server config.Server) {
	server = server.WithDefaults()
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := *s.server()
	entry.Timeouts, entry.Limits, entry.Prefix = server.Timeouts, server.Limits, server.Prefix
	s.entry.Store(&entry)
	s.watchdog.silence = entry.Timeouts.Probe
	s.wakeAt(s.now())
}

// now is the session's clock, which is cheaper to read and store than a time.Time.
func (s *Session) now() time.Duration { return time.Since(s.born) }

// Greeting returns the protocol version, capabilities, instructions and name of the server.
func (s *Session) Greeting() mcp.InitializeResult { return s.greeting }

// Transport returns the transport in use, which for a URL may not be the configured one.
func (s *Session) Transport() config.Transport { return s.server().Transport }

// PID returns the id of the server's process, or 0.
func (s *Session) PID() int { return s.conn.PID() }

// Lost is closed when the session takes no more calls. Over HTTP, calls that
// are under way may still succeed.
func (s *Session) Lost() <-chan struct{} { return s.lost.Done() }

// Err returns why the session was lost, or nil.
func (s *Session) Err() error { return context.Cause(s.lost) }

// Drain returns when no call is in flight, or ctx has ended.
func (s *Session) Drain(ctx context.Context) {
	s.mu.Lock()
	if s.quiet == nil {
		s.quiet = make(chan struct{})
	}
	quiet := s.quiet
	s.noteQuiet()
	s.mu.Unlock()
	select {
	case <-quiet:
	case <-ctx.Done():
	}
}

func (s *Session) noteQuiet() {
	if s.quiet != nil && !s.hasCallInFlight() {
		close(s.quiet)
		s.quiet = nil
	}
}

// hasCallInFlight leaves out subscriptions. The caller holds s.mu.
func (s *Session) hasCallInFlight() bool {
	for _, c := range s.calls {
		if c.standing == nil {
			return true
		}
	}
	return false
}

// Close fails the calls in flight with cause and stops the server. It returns
// when the session's processes and goroutines are gone, and can be repeated.
func (s *Session) Close(cause error) { s.close(cause, s.server().Timeouts.Stop) }

// Abort is Close for a server that never came into use, and so has no state to save.
func (s *Session) Abort(cause error) { s.close(cause, min(abortGrace, s.server().Timeouts.Stop)) }

func (s *Session) close(cause error, grace time.Duration) {
	s.end(cause)
	s.conn.Close(grace)
	s.background.Wait()
}

// end fails whatever is in flight, since no reply can come.
func (s *Session) end(cause error) {
	s.lose(cause)
	s.mu.Lock()
	s.ended = true
	if s.timer != nil {
		s.timer.Stop()
	}
	calls := make([]*Call, 0, len(s.calls))
	for _, c := range s.calls {
		calls = append(calls, c)
	}
	s.mu.Unlock()

	reason := s.unavailable()
	if errors.Is(cause, commands.ErrClosed) {
		reason = cause
	}
	for _, c := range calls {
		s.abandon(c, reason)
	}
	s.die()
}

// unavailable is the reason given to calls once the session is lost.
func (s *Session) unavailable() error {
	cause := s.Err()
	if errors.Is(cause, commands.ErrUnavailable) {
		return cause
	}
	return fmt.Errorf("%w: %w", commands.ErrUnavailable, cause)
}

// spawn runs f on a goroutine that Close waits for. The caller holds s.mu.
func (s *Session) spawn(f func()) bool {
	if s.ended || s.tasks >= maxTasks+s.server().Limits.Concurrent {
		return false
	}
	s.tasks++
	s.background.Go(func() {
		f()
		s.mu.Lock()
		s.tasks--
		s.mu.Unlock()
	})
	return true
}

// post sends a notification or a reply. One that is lost has no caller to tell.
func (s *Session) post(m wire.Message) {
	ctx, cancel := context.WithTimeout(s.life, s.server().Timeouts.Start)
	defer cancel()
	if err := s.conn.Post(ctx, m); err != nil && s.life.Err() == nil {
		s.log.Debug("a message was not delivered", zap.String("error", s.printable(err.Error())))
	}
}

// RootsChanged tells a legacy server to ask for the roots again. A modern one
// asks whenever it needs them.
func (s *Session) RootsChanged() {
	if s.modern.Load() || s.opts.Roots == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spawn(func() { s.post(wire.Message{Method: wire.RootsChanged}) })
}
