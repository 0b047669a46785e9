package serve

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// maxDescription bounds what a client says of itself in a handshake, where its icons may be.
const maxDescription = 1 << 20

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

	caller      atomic.Pointer[access.Caller]
	handshake   atomic.Pointer[handshake]
	stream      atomic.Pointer[sender] // nil unless one is open for notices
	hooks       SessionHooks
	initialized atomic.Bool  // the client has said so, and may be sent requests
	logLevel    atomic.Int32 // an index of wire.LogLevels

	running table.Table[string, *Request] // the client's requests, by id

	lastQuestionID atomic.Int64
	questions      table.Table[int64, chan wire.Message] // our requests, by id

	http httpState
}

// handshake is what initialize has settled.
type handshake struct {
	version      string
	capabilities Capabilities
	clientInfo   json.RawMessage
	software     Software
}

func newSession(ctx context.Context, c Client, hooks SessionHooks) *Session {
	s := &Session{Name: rand.Text(), Server: c.Server, hooks: hooks, Notices: NewNotices(c.Account), inputEnded: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(ctx)
	context.AfterFunc(s.ctx, s.cancelRequests)
	s.caller.Store(c.Caller)
	s.http.lastUsed.Store(time.Now().UnixNano())
	return s
}

// Initialize begins a legacy session for an initialize request, and sets
// r.Session. It returns the protocol version that the session speaks.
func (s *Server) Initialize(r *Request) (version string, err error) {
	var params struct {
		Version      string          `json:"protocolVersion"`
		Capabilities json.RawMessage `json:"capabilities"`
		ClientInfo   json.RawMessage `json:"clientInfo"`
	}
	if jsonx.Unmarshal(r.Params.Raw, &params) != nil {
		return "", InvalidParams("the protocolVersion must be a string")
	}
	if len(params.Capabilities)+len(params.ClientInfo) > maxDescription {
		return "", InvalidParams("the capabilities and clientInfo may have %d bytes together", maxDescription)
	}
	settled := &handshake{version: params.Version, capabilities: readCapabilities(bytes.Clone(params.Capabilities))}
	if jsonx.IsObject(params.ClientInfo) {
		settled.clientInfo = bytes.Clone(params.ClientInfo)
		settled.software = readSoftware(params.ClientInfo)
	}
	if !wire.Offers(settled.version) || wire.IsModern(settled.version) {
		settled.version = wire.LastLegacy
	}
	if r.Session == nil {
		r.Session, err = s.sessions.begin(s.life, r.Client, len(settled.capabilities.Raw)+len(settled.clientInfo))
		if err != nil {
			return "", err
		}
	}
	if !r.Session.handshake.CompareAndSwap(nil, settled) {
		return "", invalidRequest("duplicate %q: the session has begun already", wire.Initialize)
	}
	r.Capabilities, r.Software = settled.capabilities, settled.software
	return settled.version, nil
}

// ClientInfo returns all that r's client has said of itself, as a JSON object, or nil.
func (r *Request) ClientInfo() json.RawMessage {
	if handshake := r.Session.currentHandshake(); handshake != nil && !r.Modern {
		return handshake.clientInfo
	}
	return r.Params.Meta.ClientInfo
}

// Version is that of the handshake, and the last legacy one before it. s may be nil.
func (s *Session) Version() string {
	if handshake := s.currentHandshake(); handshake != nil {
		return handshake.version
	}
	return wire.LastLegacy
}

// Capabilities are those of the handshake, and none before it.
func (s *Session) Capabilities() Capabilities {
	if handshake := s.currentHandshake(); handshake != nil {
		return handshake.capabilities
	}
	return Capabilities{}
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

// LogLevel is the lowest level of the log messages that the client wants. Until it says, that is all.
func (s *Session) LogLevel() string { return wire.LogLevels[s.logLevel.Load()] }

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
		r.cancel(nil)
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
	case m.Method == wire.Initialized, m.Method == wire.RootsChanged:
		s.initialized.Store(true)
		s.hooks.RootsDue(s, m.Method == wire.RootsChanged)
	case m.Method == wire.Cancelled:
		cancellation := jsonx.Lenient[wire.Cancellation](m.Params)
		if r := s.running.Get(string(cancellation.RequestID)); r != nil {
			r.withdrawn.Store(true)
			r.cancel(&wire.CancelledError{Reason: cancellation.Reason})
		}
	}
}
