package gateway

import (
	"context"
	"encoding/json"
	"strconv"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// ticketHeader is how a handler finds its exchange: a header is all that go-sdk
// carries from each request of a session to its handler.
const ticketHeader = "Mcpvisor-Ticket"

// exchange is one request and its reply. go-sdk negotiates, validates, dispatches
// and cancels it, but decodes numbers as floats, drops what it does not know and
// copies much. So the payloads go round it, in here: it is shown the params
// without arguments, and is handed a placeholder for the result.
type exchange struct {
	message
	params    params
	meta      meta
	malformed bool // a member of params has the wrong type

	// declared is set once go-sdk has accepted it, which for a modern client may have been in an earlier request.
	declared *declaration

	ticket  string
	caller  *caller
	rules   *rules
	profile *profile
	session *session // nil for a modern request over HTTP, and for initialize there
	// send puts a message on the request's own stream.
	send func(frame) error

	// answers says that the request answers an open question, and so is no new work.
	answers bool
	// question is the result, if that asks for input.
	question json.RawMessage
	// using is the server that the request was last sent to.
	using atomic.Pointer[usage]

	// reply takes the place of go-sdk's, once the request has been performed.
	reply frame
	// turnedAway says that nothing was done, and another replica may take the request.
	turnedAway atomic.Bool
	// withdrawn says that the client has cancelled the request.
	withdrawn atomic.Bool
}

func (s *Server) open(m message, c *caller, sess *session, send func(frame) error) *exchange {
	x := &exchange{message: m, caller: c, session: sess, send: send, rules: s.rules.Load()}
	x.profile = s.profileOf(x.rules, c)
	x.malformed = !x.params.scan(m.Params) || !x.meta.scan(x.params.Meta)
	if x.modern() {
		x.declared = s.declarations.find(&x.meta)
	}
	return x
}

// issue returns the ticket by which intercept finds x, until it is taken from s.exchanges.
func (s *Server) issue(x *exchange) []string {
	x.ticket = strconv.FormatUint(s.lastTicket.Add(1), 36)
	s.exchanges.add(x.ticket, x)
	return []string{x.ticket}
}

func (x *exchange) modern() bool { return x.meta.Version >= wire.Modern }

// shownParams returns the params as go-sdk is to see them.
func (x *exchange) shownParams() json.RawMessage {
	key, name := `{"name":`, x.params.Name
	switch {
	case x.malformed || jsonx.IsNull(x.Params):
		return x.Params
	case x.Method == methodRead:
		key, name = `{"uri":`, x.params.URI
	case x.Method != methodCall && x.Method != methodPrompt:
		return x.Params
	}
	var meta []byte
	if x.declared != nil {
		meta = x.declared.brief
	} else if x.meta.Version != "" {
		meta = x.params.Meta
	}
	b := jsonx.AppendString(append(make([]byte, 0, len(name)+len(meta)+24), key...), name)
	if meta != nil {
		b = append(append(b, `,"_meta":`...), meta...)
	}
	return append(b, '}')
}

func (x *exchange) notify(method string, params any) error {
	return x.send(requestFrame(nil, method, encode(params)))
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}
