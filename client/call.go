package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Call is a request to the server, through all its rounds of input. A Call is
// used once.
type Call struct {
	Context context.Context
	Method  string
	// Params is the members of the params object, without braces.
	Params []byte
	// Tool and Arguments make it a tool call, in place of Method and Params.
	Tool      *Tool
	Arguments json.RawMessage
	// Options is nil for a request that causes no questions or progress.
	Options *commands.CallOptions
	// Done gets the outcome, once, on any goroutine. It must not block. An error
	// matches one of commands.ErrNotSent, commands.ErrOutcomeUnknown and
	// *commands.ServerError; if it matches both ErrNotSent and ErrUnavailable, the
	// session is lost and the call belongs on the next one.
	Done func(result json.RawMessage, err error)

	handshake *handshakeParams       // set for a request of the handshake, in place of Params
	name      string                 // of the prompt or resource that the request is about
	standing  chan<- json.RawMessage // of a subscription, which has no time limit: gets its acknowledgement
	header    http.Header
	meta      []byte
	// For a raw request: the _meta in its params, and the members there that answer an earlier round.
	paramsMeta    json.RawMessage
	firstInput    []byte
	anyResultType bool

	// Guarded by the session's lock.
	first    transport.Request
	request  *transport.Request // the latest round's
	rounds   int
	started  time.Duration
	sent     time.Duration // the latest round
	active   time.Duration // the latest sign of progress
	paused   int           // open questions
	asking   context.CancelFunc
	inbound  []*inbound // the server's open requests that this call may have caused
	unwatch  func() bool
	courier  *courier
	visited  map[string]bool // URL questions that were accepted
	finished bool
}

// Start sends a call and returns at once.
func (s *Session) Start(c *Call) {
	err := c.prepare(s)
	if err == nil {
		s.mu.Lock()
		if err = s.send(c, &c.first, c.firstInput); err == nil && c.Context.Done() != nil {
			c.unwatch = context.AfterFunc(c.Context, func() { s.abandon(c, c.Context.Err()) })
		}
		s.mu.Unlock()
	}
	if err != nil {
		c.Done(nil, fmt.Errorf("%w: %w", commands.ErrNotSent, err))
	}
}

// Do sends a call and waits for its outcome, in place of c.Done.
func (s *Session) Do(c *Call) (result json.RawMessage, err error) {
	done := make(chan struct{})
	c.Done = func(r json.RawMessage, e error) {
		result, err = r, e
		close(done)
	}
	s.Start(c)
	<-done
	return result, err
}

func (c *Call) prepare(s *Session) error {
	if s.opts.Meta != nil && c.Options != nil {
		c.meta = s.opts.Meta(c.Context)
	}
	if c.Options != nil && (c.Options.Meta != nil || c.paramsMeta != nil) {
		var err error
		if c.meta, err = mergeMeta(slices.Concat([]byte("{"), c.meta, []byte("}")), c.paramsMeta, c.Options.Meta); err != nil {
			return err
		}
	}
	if err := c.Context.Err(); err != nil || c.Tool == nil {
		return err
	}
	c.Method, c.Params, c.name = wire.CallTool, c.Tool.params, c.Tool.OriginalName
	if limit := s.server().Limits.MessageBytes; len(c.Arguments) > limit {
		return fmt.Errorf("%w: the arguments are over the limit of %d bytes", commands.ErrTooLarge, limit)
	}
	if jsonx.IsNull(c.Arguments) {
		c.Arguments = json.RawMessage("{}")
	} else if !jsonx.IsObject(c.Arguments) || !jsonx.Valid(c.Arguments) {
		return fmt.Errorf("%w: they must be one JSON object", commands.ErrInvalidArguments)
	}
	c.header = c.Tool.mirrored.Headers(c.Arguments)
	return nil
}

// send sends one round of c. It happens under the lock, so that a call that is
// abandoned as not sent cannot go out afterwards.
func (s *Session) send(c *Call, r *transport.Request, input []byte) error {
	// A call that is under way may go on over a stale connection, as may its later rounds.
	if s.ended || (s.lost.Err() != nil && c.request == nil) {
		return s.unavailable()
	}
	s.lastID++
	*r = transport.Request{ID: s.lastID, Method: c.Method, Params: s.params(c, s.lastID, input), Version: s.version, Name: c.name, Header: c.header}
	r.MoreMayFollow = len(s.calls) > 1 // one may be a subscription
	r.Harmless = c.Tool == nil && c.Options == nil
	r.Caller = c.Context
	if c.handshake != nil {
		r.Version, r.Caller = c.handshake.version, nil
	}
	c.sent = s.now()
	if c.active = c.sent; c.request == nil {
		c.started = c.sent
	} else {
		delete(s.calls, c.request.ID)
	}
	c.request = r
	s.calls[r.ID] = c
	s.conn.Send(r)
	if at, ok := s.deadline(c); ok {
		s.wakeAt(at)
	}
	return nil
}

// release takes c out of the session, and reports whether it was still there.
// The caller holds s.mu, and then owes c its outcome.
func (s *Session) release(c *Call) bool {
	if c.finished {
		return false
	}
	c.finished = true
	delete(s.calls, c.request.ID)
	if c.unwatch != nil {
		c.unwatch()
	}
	if c.asking != nil {
		c.asking()
	}
	for _, in := range c.inbound {
		in.release()
	}
	s.noteQuiet()
	return true
}

// finish gives c its outcome, unless it has one.
func (s *Session) finish(c *Call, result json.RawMessage, err error) {
	s.mu.Lock()
	owed := s.release(c)
	s.mu.Unlock()
	if owed {
		s.conclude(c, result, err)
	}
}

// conclude delivers a released call's outcome, behind any progress.
func (s *Session) conclude(c *Call, result json.RawMessage, err error) {
	if c.courier == nil {
		c.Done(result, err)
		return
	}
	c.courier.last(func() { c.Done(result, err) })
}

// abandon gives up on c, and tells the server if it may be working on it.
func (s *Session) abandon(c *Call, reason error) {
	s.mu.Lock()
	between := c.asking != nil
	if !s.release(c) {
		s.mu.Unlock()
		return
	}
	outcome := commands.ErrNotSent
	if sent := !between && s.conn.Recall(c.request); sent {
		outcome = commands.ErrOutcomeUnknown
		s.disown(c, reason)
	} else if c.rounds > 0 {
		outcome = commands.ErrOutcomeUnknown
	}
	s.mu.Unlock()
	s.conclude(c, nil, fmt.Errorf("%w: %w", outcome, reason))
}

// disown deals with a request that the server has and nobody waits for.
func (s *Session) disown(c *Call, reason error) {
	if c.handshake != nil {
		return // the handshake cannot be cancelled
	}
	if c.standing == nil {
		s.remember(c)
		if !s.conn.Unread(c.request) {
			s.watchdog.abandoned(c.sent, s.now())
		}
		if errors.Is(reason, context.DeadlineExceeded) {
			s.probeNow()
		}
	}
	params := encode(wire.Cancellation{RequestID: strconv.AppendInt(nil, c.request.ID, 10), Reason: "the caller stopped waiting"})
	s.spawn(func() { s.post(wire.Message{Method: wire.Cancelled, Params: params}) })
}
