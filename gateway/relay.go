package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const methodElicit = "elicitation/create"

var levels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// question is what the gateway reads of a server's request.
type question struct {
	Mode string `json:"mode"`
	ID   string `json:"elicitationId"`
}

// unanswered is what a server is told when its request cannot be put to the client.
func unanswered(method string) (json.RawMessage, error) {
	if method == methodElicit {
		return encode(commands.Answer{Action: commands.Cancelled}), nil
	}
	return nil, &commands.ServerError{Code: jsonrpc.CodeMethodNotFound, Message: "the client cannot answer " + method}
}

// upstream makes a request of a server.
type upstream func(context.Context, ...commands.CallOption) (json.RawMessage, error)

// relay runs a request that may cause progress, log messages and questions, and passes those on.
//
// A legacy client is asked on the request's stream. A modern one is asked by a
// result: that of a modern server, or else one for which the call is parked.
func (s *Server) relay(ctx context.Context, x *exchange, run upstream) (json.RawMessage, error) {
	switch {
	case !x.modern():
		return s.relayToLegacy(ctx, x, run)
	case x.resumes():
		return s.resume(ctx, x)
	case x.mayPark():
		return s.launch(ctx, x, run)
	}
	return run(ctx, x.options(func() *exchange { return x }, refuseAll))
}

func refuseAll(_ context.Context, method string, _ json.RawMessage) (json.RawMessage, error) {
	return unanswered(method)
}

func (s *Server) relayToLegacy(ctx context.Context, x *exchange, run upstream) (json.RawMessage, error) {
	serve := func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		if !x.declared.canAnswer(method, params) {
			return unanswered(method)
		}
		var q question
		if _ = jsonx.Unmarshal(params, &q); q.Mode == "url" && q.ID == "" { // a modern server gives no id
			params = withMember(params, "elicitationId", encode(rand.Text()))
		}
		x.session.listener.expect(visit{x.using.Load().server, q.ID})
		return s.ask(ctx, x, method, params)
	}
	raw, err := run(ctx, x.options(func() *exchange { return x }, serve))
	if refusal, ok := errors.AsType[*commands.ServerError](err); ok && refusal.Code == mcp.CodeURLElicitationRequired {
		var data struct {
			Questions []question `json:"elicitations"`
		}
		_ = jsonx.Unmarshal(refusal.Data, &data) // the client gets the error all the same
		for _, q := range data.Questions {
			x.session.listener.expect(visit{x.using.Load().server, q.ID})
		}
	}
	return raw, err
}

// options has notifications go to whichever request is current, if any.
func (x *exchange) options(current func() *exchange, serve func(context.Context, string, json.RawMessage) (json.RawMessage, error)) commands.CallOption {
	relay := &commands.Relay{Serve: serve, Capabilities: x.declared.passed, LogLevel: x.logLevel()}
	if x.modern() {
		relay.Rounds, relay.InputResponses, relay.RequestState = true, x.params.InputResponses, x.params.RequestState
	}
	return func(o *commands.CallOptions) {
		o.Relay, o.Caller = relay, x.client()
		if !jsonx.IsNull(x.meta.ProgressToken) {
			o.OnProgress = func(p commands.Progress) { current().progress(p) }
		}
		if relay.LogLevel != "" {
			o.OnLog = func(m commands.LogMessage) {
				if m.Tied || !x.using.Load().shared.Load() { // else it may be about another caller's earlier call
					current().logMessage(m)
				}
			}
		}
	}
}

// client names the calls that may see each other's questions. Without a session
// or a token, nothing says that two requests are from the same client.
func (x *exchange) client() string {
	switch {
	case x.session != nil:
		return x.session.name
	case x.caller.id != localID:
		return x.caller.id
	}
	return ""
}

// logLevel is empty if the client wants no log messages.
func (x *exchange) logLevel() string {
	if x.modern() {
		return x.meta.LogLevel
	}
	return levels[x.session.level.Load()]
}

func (x *exchange) progress(p commands.Progress) {
	if x == nil || jsonx.IsNull(x.meta.ProgressToken) {
		return
	}
	_ = x.notify("notifications/progress", struct { // a client that has gone needs no progress
		Token    json.RawMessage `json:"progressToken"`
		Progress float64         `json:"progress"`
		Total    float64         `json:"total,omitempty"`
		Message  string          `json:"message,omitempty"`
	}{x.meta.ProgressToken, p.Done, p.Total, p.Message})
}

func (x *exchange) logMessage(m commands.LogMessage) {
	if x != nil && x.logLevel() != "" && slices.Index(levels, m.Level) >= max(0, slices.Index(levels, x.logLevel())) {
		_ = x.notify("notifications/message", m)
	}
}
