package gateway

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

func (s *Server) servePost(w http.ResponseWriter, r *http.Request, m message, c *caller, sess *session) {
	if m.isReply() {
		if sess != nil {
			sess.answer(m)
		}
		w.WriteHeader(http.StatusAccepted)
		return
	}
	out := s.newReply(w)
	defer out.end()
	x := s.open(m, c, sess, out.send)
	if m.isCall() && takesOver(m.Method) {
		s.serveRequest(out, r, x)
		return
	}
	if m.Method == methodCancelled && sess != nil {
		if cancel := sess.running.get(string(x.params.RequestID)); cancel != nil {
			cancel()
		}
	}
	said := s.show(r, x, s.issue(x))
	s.exchanges.take(x.ticket)
	if id := said.header[sessionHeader]; id != nil && s.sessions.get(id[0]) != nil {
		out.setHeader(sessionHeader, id)
	}
	s.repeat(out, x, said)
}

// serveRequest performs a request once go-sdk has passed it.
func (s *Server) serveRequest(out *reply, r *http.Request, x *exchange) {
	ctx, sess := r.Context(), x.session
	if !x.modern() {
		ctx = context.WithoutCancel(ctx) // only a modern client cancels by hanging up
	}
	ctx, cancel, release := s.bind(ctx, x)
	defer release()
	id := string(x.ID)
	if sess != nil && !sess.running.add(id, cancel) {
		out.finish(http.StatusBadRequest, errorFrame(x.ID, errIDInUse))
		return
	}
	var err error
	said := s.show(r, x, nil)
	if said.passed() {
		err = s.perform(ctx, x)
	}
	if sess != nil {
		sess.running.take(id) // before the reply, on which the client may use the id again
	}
	switch {
	case x.reply != nil:
		out.finish(http.StatusOK, x.reply)
	case err != nil:
		refusal := s.wireError(x, err)
		out.finish(x.status(refusal.Code), errorFrame(x.ID, refusal))
	default:
		s.repeat(out, x, said)
	}
}

// status is that of a response with an error. The modern protocol prescribes some.
func (x *exchange) status(code int64) int {
	switch {
	case x.turnedAway.Load():
		return http.StatusServiceUnavailable
	case x.modern() && code == jsonrpc.CodeMethodNotFound:
		return http.StatusNotFound
	case x.modern() && (code == jsonrpc.CodeInvalidParams || code == mcp.CodeMissingRequiredClientCapabilities):
		return http.StatusBadRequest
	}
	return http.StatusOK
}

// show has go-sdk serve x, and returns its response.
func (s *Server) show(r *http.Request, x *exchange, ticket []string) *transcript {
	ctx, handler, params := r.Context(), s.stateful, x.shownParams()
	if x.modern() || r.Header.Get(versionHeader) >= wire.Modern {
		handler = s.stateless
		if sdk := s.headerChecker(x); sdk != nil {
			ctx, params = context.WithValue(ctx, sdkServerKey{}, sdk), x.Params
		}
	}
	if params == nil {
		params = []byte("{}")
	}
	shown := r.WithContext(ctx)
	if ticket != nil || r.Header[ticketHeader] != nil { // a client's own is overwritten
		shown.Header = maps.Clone(r.Header)
		shown.Header[ticketHeader] = ticket
	}
	shown.Body = io.NopCloser(bytes.NewReader(bytes.Join(requestFrame(x.ID, x.Method, params), nil)))
	said := &transcript{}
	handler.ServeHTTP(said, shown)
	return said
}

// repeat gives the client go-sdk's response.
func (s *Server) repeat(out *reply, x *exchange, said *transcript) {
	switch message := said.message(); {
	case x.turnedAway.Load():
		out.finish(http.StatusServiceUnavailable, frame{message})
	case x.isCall() && len(message) == 0: // the session ended under it
		out.finish(http.StatusOK, errorFrame(x.ID, s.wireError(x, context.Canceled)))
	case bytes.HasPrefix(message, []byte("{")):
		out.finish(said.status, frame{message})
	default:
		out.replay(said)
	}
}

// headerChecker returns a go-sdk server that knows x's tool, if that has
// arguments which are repeated in headers and must match them. A tool that the
// caller lacks gets none, or a mismatch would give it away.
func (s *Server) headerChecker(x *exchange) (sdk *mcp.Server) {
	tool, ok := s.rt.Tool(x.params.Name)
	if !ok || x.Method != methodCall || !bytes.Contains(tool.InputSchema, []byte(`x-mcp-header"`)) || !x.profile.allows(&tool) {
		return nil
	}
	// go-sdk panics on a schema that it does not like. Such a tool's headers go unchecked, and are never passed on.
	_ = guard.Run(s.log, "reading a tool's header marks", func() {
		checker := s.newSDKServer()
		checker.AddTool(&mcp.Tool{Name: tool.Name, InputSchema: tool.InputSchema}, nil)
		sdk = checker
	})
	return sdk
}
