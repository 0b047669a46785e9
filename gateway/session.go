package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// session is a legacy client over HTTP, or the client on stdio.
type session struct {
	name  string // unique, and never shown
	owner string // the caller's id
	// life bounds the session's requests. It ends with the gateway's context, while
	// the session stays to say so until ended is closed.
	life  context.Context
	end   func()
	ended chan struct{}
	// leave ends a session over HTTP, and gives its place back. It can be repeated.
	leave func()
	// mute is closed when no more answers can come.
	mute chan struct{}

	listener *listener
	declared atomic.Pointer[declaration]
	level    atomic.Int32 // an index of levels

	lastID  atomic.Int64
	waiting table[string, chan message] // the gateway's requests, by id

	running table[string, func()] // cancels each of the client's requests over HTTP, by id

	open     atomic.Int32 // HTTP requests in progress
	lastSeen atomic.Int64 // when the latest ended, in Unix nanoseconds
}

func (s *Server) newSession(c *caller) *session {
	sess := &session{name: rand.Text(), owner: c.id, ended: make(chan struct{}), mute: make(chan struct{}), listener: newListener(c)}
	life, cancel := context.WithCancel(s.life)
	sess.life, sess.end = life, sync.OnceFunc(func() {
		cancel()
		close(sess.ended)
	})
	sess.declared.Store(declare(nil))
	sess.level.Store(int32(slices.Index(levels, "info")))
	sess.lastSeen.Store(time.Now().UnixNano())
	return sess
}

// initialize begins a legacy session, if there is room for it and go-sdk's answer succeeds.
func (s *Server) initialize(x *exchange, sdk *mcp.ServerSession, answer func() error) error {
	sess, leave := x.session, func() {}
	if sess == nil {
		if err := s.takePlace(x); err != nil {
			return err
		}
		sess = s.newSession(x.caller)
		leave = sync.OnceFunc(func() {
			sess.end()
			s.sessions.take(sdk.ID())
			s.ledger.give(sess.owner, sessions)
		})
		sess.leave = leave
		s.sessions.add(sdk.ID(), sess)
	}
	if err := answer(); err != nil {
		leave()
		return err
	}

	sess.declared.Store(declare(x.params.Capabilities))
	sess.listener.wanted = []string{toolsChanged.method, promptsChanged.method, resourcesChanged.method}
	s.listeners.add(sess.listener, sess.listener)
	tend := func() {
		s.deliver(sess.life, sess.listener, func(n notice) error {
			// A client with no stream open misses the notice, and keeps its session.
			_, _ = s.sdkSend(sess.life, n.method, &mcp.ServerRequest[*notice]{Session: sdk, Params: &n})
			return nil
		})
		<-sess.ended
		if leave(); x.session == nil {
			_ = sdk.Close()
		}
	}
	if !s.spawn(tend) {
		sess.end()
		go tend()
		return context.Canceled
	}
	return nil
}

// takePlace takes one of the caller's sessions from the ledger. Many clients
// never end theirs, so at a limit its longest-idle one makes room.
func (s *Server) takePlace(x *exchange) error {
	for {
		err := s.ledger.take(x.caller.id, sessions, &x.rules.Settings)
		if err == nil {
			return nil
		}
		var oldest *session
		s.sessions.each(func(sess *session) {
			if sess.owner == x.caller.id && sess.open.Load() == 0 && (oldest == nil || sess.lastSeen.Load() < oldest.lastSeen.Load()) {
				oldest = sess
			}
		})
		if oldest == nil {
			return err
		}
		oldest.leave()
	}
}

func (sess *session) setLevel(level string) error {
	i := slices.Index(levels, level)
	if i < 0 {
		return unknownName("log level", level)
	}
	sess.level.Store(int32(i))
	return nil
}

func (sess *session) idleSince(t time.Time) bool {
	return sess.open.Load() == 0 && sess.lastSeen.Load() < t.UnixNano()
}

// ask puts a server's request to a legacy client, on the stream of the request that caused it.
func (s *Server) ask(ctx context.Context, x *exchange, method string, params json.RawMessage) (json.RawMessage, error) {
	if err := s.ledger.take(x.caller.id, questions, &x.rules.Settings); err != nil {
		refusal := s.wireError(x, err)
		return nil, &commands.ServerError{Code: refusal.Code, Message: refusal.Message}
	}
	defer s.ledger.give(x.caller.id, questions)
	sess := x.session
	id, replied := strconv.FormatInt(sess.lastID.Add(1), 10), make(chan message, 1)
	sess.waiting.add(id, replied)
	defer sess.waiting.take(id)
	if x.send(requestFrame([]byte(id), method, params)) != nil {
		return unanswered(method)
	}
	// ctx ends after the call, and so after the session: no answer gets to a call that is being cancelled.
	select {
	case reply := <-replied:
		if jsonx.IsNull(reply.Error) {
			return reply.Result, nil
		}
		refusal := &commands.ServerError{Code: jsonrpc.CodeInternalError}
		_ = jsonx.Unmarshal(reply.Error, refusal) // it is a refusal, however it is written
		return nil, refusal
	case <-sess.mute:
	case <-ctx.Done():
	}
	withdrawal := notice{method: methodCancelled, RequestID: json.Number(id)}
	if x.notify(withdrawal.method, withdrawal) != nil {
		sess.listener.queue(withdrawal)
	}
	return unanswered(method)
}

// answer takes a client's reply. One that comes too late is dropped.
func (sess *session) answer(reply message) {
	if replied := sess.waiting.take(string(reply.ID)); replied != nil {
		replied <- reply
	}
}
