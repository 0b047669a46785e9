package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
	// transferWait bounds the reading of a body, and each write.
	transferWait = time.Minute
	// retryMargin is how long after the drain a client is to reopen its stream.
	retryMargin = 5 * time.Second
	// smallMessage is the size up to which a stalled transfer holds no more than its connection does, and gets no timer.
	smallMessage = 2048
)

// newSDKHandler leaves the checks of size, host and idleness to the gateway, and the streams to [reply].
func (s *Server) newSDKHandler(stateless bool) http.Handler {
	return mcp.NewStreamableHTTPHandler(s.sdkServerFor, &mcp.StreamableHTTPOptions{
		Stateless: stateless, JSONResponse: true, PropagateRequestCancellation: true,
		DisableLocalhostProtection: true, MaxRequestBodyBytes: -1, StreamKeepAlive: -1,
	})
}

type sdkServerKey struct{}

func (s *Server) sdkServerFor(r *http.Request) *mcp.Server {
	if sdk, ok := r.Context().Value(sdkServerKey{}).(*mcp.Server); ok {
		return sdk
	}
	return s.sdk
}

func (s *Server) serveMCP(w http.ResponseWriter, r *http.Request) {
	rules, c := s.rules.Load(), s.local
	if rules.auth != nil {
		var err error
		if c, err = rules.auth.identify(r); err != nil {
			s.reject(w, r, rules.auth, err)
			return
		}
	}
	modern := r.Header.Get(versionHeader) >= wire.Modern
	var sess *session
	if id := r.Header.Get(sessionHeader); id != "" && !modern {
		if sess = s.sessions.get(id); sess == nil || sess.owner != c.id {
			http.Error(w, "session not found", http.StatusNotFound)
			return
		}
		sess.listener.caller.Store(c)
		sess.open.Add(1)
		defer func() {
			sess.lastSeen.Store(time.Now().UnixNano())
			sess.open.Add(-1)
		}()
	}

	switch {
	case r.Method == http.MethodPost:
		if m, ok := s.readMessage(w, r, rules.MaxBodyBytes); ok {
			s.servePost(w, r, m, c, sess)
		}
	case sess == nil:
		s.stateless.ServeHTTP(w, r)
	case r.Method == http.MethodDelete:
		sess.end()
		s.sessions.take(r.Header.Get(sessionHeader))
		w.WriteHeader(http.StatusNoContent)
	default:
		s.serveStream(w, r, c)
	}
}

// serveStream serves a legacy session's stream of notifications.
func (s *Server) serveStream(w http.ResponseWriter, r *http.Request, c *caller) {
	if s.streaming.Err() != nil {
		// go-sdk's client takes a refusal for the end of the session, and fails its running calls.
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Cache-Control", "no-store")
		fmt.Fprintf(w, "retry: %d\n\n", (time.Duration(s.rules.Load().Drain) + retryMargin).Milliseconds())
		return
	}
	ctx, cancel := c.whileValid(r.Context())
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()
	stream := s.newReply(w)
	defer stream.end()
	s.stateful.ServeHTTP(passThrough{stream}, r.WithContext(ctx))
}

func (s *Server) readMessage(w http.ResponseWriter, r *http.Request, limit int) (message, bool) {
	if r.ContentLength < 0 || r.ContentLength > smallMessage {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferWait)) // net/http lifts it at the body's end
	}
	var body []byte
	var err error
	switch size := r.ContentLength; {
	case size > int64(limit):
		err = &http.MaxBytesError{}
	case size >= 0 && size <= maxPooled:
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
	default:
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limit)))
	}
	status, refusal := http.StatusBadRequest, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the body could not be read"}
	var m message
	if is[*http.MaxBytesError](err) {
		status, refusal = http.StatusRequestEntityTooLarge, s.tooLarge(limit)
	} else if err == nil {
		m, refusal = parseMessage(body)
	}
	if refusal != nil {
		writeJSON(w, status, errorFrame(m.ID, refusal))
	}
	return m, refusal == nil
}

func (s *Server) tooLarge(limit int) *jsonrpc.Error {
	s.metrics.refused.WithLabelValues("maxBodyBytes").Inc()
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("the message is over the limit of %d bytes", limit)}
}
