package serve

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Session is a legacy client over HTTP, or the client on stdio.
type Session struct {
	// Name tells sessions apart. Unlike the id in the HTTP header, it gives no access.
	Name string
	// Server is [Client.Server] of the request that began it. No other can use it.
	Server string
	// Notices wait here for the session's stream.
	Notices *Notices

	ctx    context.Context
	cancel context.CancelFunc
	// inputEnded is closed when no more answers can come.
	inputEnded chan struct{}

	caller    atomic.Pointer[access.Caller]
	handshake atomic.Pointer[handshake]
	logLevel  atomic.Int32 // an index of wire.LogLevels

	running table.Table[string, *Request] // the client's requests, by id

	lastQuestionID atomic.Int64
	questions      table.Table[int64, chan wire.Message] // our requests, by id

	http httpState
}

// handshake is what initialize has settled.
type handshake struct {
	version      string
	capabilities Capabilities
}

func newSession(ctx context.Context, c Client) *Session {
	s := &Session{Name: rand.Text(), Server: c.Server, Notices: NewNotices(c.Account), inputEnded: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(ctx)
	context.AfterFunc(s.ctx, s.cancelRequests)
	s.caller.Store(c.Caller)
	s.SetLogLevel("info")
	s.http.lastUsed.Store(time.Now().UnixNano())
	return s
}

// Initialize begins a legacy session for an initialize request, and sets
// r.Session. It returns the protocol version that the session speaks.
func (s *Server) Initialize(r *Request) (version string, err error) {
	var params struct {
		Version      string          `json:"protocolVersion"`
		Capabilities json.RawMessage `json:"capabilities"`
	}
	if jsonx.Unmarshal(r.Params.Raw, &params) != nil {
		return "", InvalidParams("the protocolVersion must be a string")
	}
	settled := &handshake{version: params.Version, capabilities: readCapabilities(params.Capabilities)}
	if !wire.Offers(settled.version) || wire.IsModern(settled.version) {
		settled.version = wire.LastLegacy
	}
	if r.Session == nil {
		r.Session, err = s.sessions.begin(s.life, r.Client, len(settled.capabilities.ForServers))
		if err != nil {
			return "", err
		}
	}
	if !r.Session.handshake.CompareAndSwap(nil, settled) {
		return "", invalidRequest("duplicate %q: the session has begun already", wire.Initialize)
	}
	return settled.version, nil
}

// currentHandshake is nil before initialize. s may be nil.
func (s *Session) currentHandshake() *handshake {
	if s == nil {
		return nil
	}
	return s.handshake.Load()
}

// Context ends with the session, or with the server.
func (s *Session) Context() context.Context { return s.ctx }

// Caller returns the session's caller, with the latest token that it has shown.
func (s *Session) Caller() *access.Caller { return s.caller.Load() }

// SetLogLevel reports false if there is no such level.
func (s *Session) SetLogLevel(level string) bool {
	i := slices.Index(wire.LogLevels, level)
	if i >= 0 {
		s.logLevel.Store(int32(i))
	}
	return i >= 0
}

// end cancels the session's requests, and drops its notices.
func (s *Session) end() {
	s.cancel()
	s.Notices.Close()
}

func (s *Session) cancelRequests() {
	for _, r := range s.running.Values() {
		r.cancel()
	}
}

// receive takes a message that gets no reply. s may be nil. One that is unknown, or comes too late, is dropped.
func (s *Session) receive(m wire.Message) {
	switch {
	case s == nil:
	case m.IsReply():
		if answered := s.questions.Take(wire.NumericID(m.ID)); answered != nil {
			answered <- m
		}
	case m.Method == wire.Cancelled:
		id := jsonx.Lenient[wire.Cancellation](m.Params).RequestID
		if r := s.running.Get(string(id)); r != nil {
			r.withdrawn.Store(true)
			r.cancel()
		}
	}
}

// Ask puts a server's request to a legacy client, on r's stream, and returns the
// client's reply. If ctx ends first, the client is told that the question is withdrawn.
func (r *Request) Ask(ctx context.Context, method string, params json.RawMessage) (wire.Message, error) {
	session := r.Session
	id := session.lastQuestionID.Add(1)
	rawID := strconv.AppendInt(nil, id, 10)
	answered := make(chan wire.Message, 1)
	session.questions.Add(id, answered)
	defer session.questions.Take(id)

	if err := r.stream.send(newMessage(wire.Message{ID: rawID, Method: method, Params: params})); err != nil {
		return wire.Message{}, err
	}
	select {
	case reply := <-answered:
		return reply, nil
	case <-session.inputEnded:
	case <-ctx.Done():
	}
	select {
	case reply := <-answered: // it was the last of the input
		return reply, nil
	default:
	}
	withdrawal := Notice{Method: wire.Cancelled, RequestID: id}
	if r.Notify(withdrawal.Method, Encode(withdrawal)) != nil {
		session.Notices.Put(withdrawal)
	}
	return wire.Message{}, ErrGone
}
