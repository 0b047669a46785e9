package gateway

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// serverCall makes a request of a server, with the given option.
type serverCall func(context.Context, commands.CallOption) (serverResult, error)

// askFunc gets the client's answer to a server's request.
type askFunc func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)

// relay passes on to a client what its request causes at a server: progress, log messages and questions.
type relay struct {
	parked    *parkedCalls
	rounds    *openRounds
	listeners *listeners
	errors    *errorWriter
	targets   sync.Map // of *target, by server
}

// target is a server that requests go to, and whether more than one user's have.
// That outlasts restarts, as what a server knows of its callers may.
type target struct {
	server, firstUser string
	severalUsers      atomic.Bool
}

// noteTarget must come before anything of r's is sent to the server.
func (rl *relay) noteTarget(r *request, server string) {
	known, found := rl.targets.Load(server)
	if !found {
		known, _ = rl.targets.LoadOrStore(server, &target{server: server, firstUser: r.Caller.User})
	}
	t, _ := known.(*target)
	if t.firstUser != r.Caller.User && !t.severalUsers.Load() {
		t.severalUsers.Store(true)
	}
	r.target.Store(t)
}

// hasTargetToItself reports whether no other user can have used the instance that r went to.
func (r *request) hasTargetToItself() bool {
	t := r.target.Load()
	if !t.severalUsers.Load() {
		return true
	}
	status, _ := r.view.Status(t.server)
	return status.Owner.User != "" && status.Owner.User == r.Caller.User // a common instance is the runtime's
}

// run makes the call for r.
//
// A legacy client is asked questions on its request's stream. A modern one is asked
// by a result: that of a modern server, or else one for which the call is parked.
func (rl *relay) run(ctx context.Context, r *request, call serverCall) (res serverResult, err error) {
	if !r.Modern {
		return rl.runForLegacy(ctx, r, call)
	}
	if r.Capabilities.Roots {
		if asking, err := r.clients.rootsRound(ctx, r); err != nil || asking.raw != nil {
			return asking, err
		}
	}
	switch {
	case r.resumesParkedCall():
		res, err = rl.parked.resume(ctx, r)
	case r.Capabilities.AnswersAny():
		res, err = rl.parked.start(ctx, r, call)
	default:
		res, err = call(ctx, r.callOption(r.itself, nil))
	}
	if err == nil && res.resultType == wire.ResultInputRequired {
		rl.rounds.open(r, res.raw)
	}
	return res, err
}

func (rl *relay) runForLegacy(ctx context.Context, r *request, call serverCall) (serverResult, error) {
	ask := func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		return rl.askLegacy(ctx, r, method, params)
	}
	res, err := call(ctx, r.callOption(r.itself, ask))
	if refusal, ok := errors.AsType[*commands.ServerError](err); ok && refusal.Code == wire.CodeVisitRequired {
		for _, question := range jsonx.Lenient[wire.VisitRequired](refusal.Data).Questions {
			rl.expectVisit(r.asking(), jsonx.Lenient[wire.Question](question))
		}
	}
	return res, err
}

// askClient sends a legacy client a request on one of its streams.
type askClient func(ctx context.Context, method string, params json.RawMessage) (wire.Message, error)

// asking is a server's way to a legacy client.
type asking struct {
	serve.Client
	server string
	ask    askClient
}

func (r *request) asking() asking {
	way := asking{Client: r.Client, ask: r.Ask}
	if t := r.target.Load(); t != nil { // a login's question is the gateway's own
		way.server = t.server
	}
	return way
}

func (rl *relay) askLegacy(ctx context.Context, r *request, method string, params json.RawMessage) (json.RawMessage, error) {
	return rl.ask(ctx, r.asking(), method, params)
}

func (rl *relay) ask(ctx context.Context, way asking, method string, params json.RawMessage) (json.RawMessage, error) {
	if err := way.Account.Take(access.Questions); err != nil {
		rl.errors.metrics.countRefusal("maxQuestions")
		return nil, &commands.ServerError{Code: serve.CodeLimited, Message: err.Error()}
	}
	defer way.Account.Give(access.Questions)
	question := jsonx.Lenient[wire.Question](params)
	if question.IsVisit() && question.ID == "" { // a modern server gives no id, and a legacy client needs one
		params = jsonx.WithMember(params, "elicitationId", jsonx.Quote(rand.Text()))
	}
	rl.expectVisit(way, question)

	params, err := way.fitted(rl.errors.log, method, params)
	if err != nil {
		return unanswered(method)
	}
	reply, err := way.ask(ctx, method, params)
	switch {
	case err != nil:
		return unanswered(method)
	case reply.Error != nil:
		return nil, asServerError(reply.Error)
	}
	return reply.Result, nil
}

// expectVisit has a session told when the server is done with a URL question.
func (rl *relay) expectVisit(way asking, q wire.Question) {
	if l := rl.listeners.of(way.Session); l != nil && q.ID != "" {
		l.expectVisit(visitOf(way.server, q.ID))
	}
}

func asServerError(e *wire.Error) error {
	return &commands.ServerError{Code: e.Code, Message: e.Message, Data: e.Data}
}

// unanswered is what a server is told when its request cannot be put to the client.
func unanswered(method string) (json.RawMessage, error) {
	if method == wire.Elicit {
		return serve.Encode(commands.Answer{Action: commands.Cancelled}), nil
	}
	return nil, &commands.ServerError{Code: wire.CodeMethodNotFound, Message: "the client cannot answer " + method}
}

// canGoInResult reports whether a server's request can be passed to a modern
// client. Such a client is asked in a result, which has no place for an extension's request.
func canGoInResult(method string) bool { return method == wire.Elicit || method == wire.Sample }

func (r *request) itself() *request { return r }

// callOption makes a call on behalf of r's client. ask gets only what the client
// can answer. Notifications go to the request that waits for the call at that
// moment, which for a parked call is none or a later one.
func (r *request) callOption(waiting func() *request, ask askFunc) commands.CallOption {
	if r.host != nil {
		return r.host.callOption(r)
	}
	relay := &bridge.Relay{Capabilities: r.Capabilities.Raw, LogLevel: r.LogLevel()}
	relay.Serve = func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
		if !r.Capabilities.CanAnswer(method, params) || (r.Modern && !canGoInResult(method)) {
			return unanswered(method)
		}
		return ask(ctx, method, params)
	}
	if r.Modern {
		relay.Rounds = true
		relay.InputResponses, relay.RequestState = r.Params.InputResponses, r.Params.RequestState
	}
	return func(o *commands.CallOptions) {
		bridge.Options(o).Relay = relay
		o.Caller = r.questionScope()
		o.Meta = adapt.UnrelatedMeta(r.Params.Meta.ForServers) // it could name another user's task at a shared server
		if r.wantsProgress() {
			o.OnProgress = func(p commands.Progress) { waiting().sendProgress(p) }
		}
		if relay.LogLevel != "" {
			o.OnLog = func(m commands.LogMessage) {
				if m.Tied || r.hasTargetToItself() { // else it may be about another user's earlier call
					waiting().sendLog(m)
				}
			}
		}
	}
}

// questionScope is the same for calls that may see each other's questions. Without
// a session or a token, nothing says that two requests are from the same client.
func (r *request) questionScope() string {
	if r.Session != nil {
		return r.Session.Name
	}
	return r.Caller.User
}

func (r *request) wantsProgress() bool { return !jsonx.IsNull(r.Params.Meta.ProgressToken) }

// sendProgress does nothing if r is nil.
func (r *request) sendProgress(p commands.Progress) {
	if r == nil || !r.wantsProgress() {
		return
	}
	_ = r.Notify(wire.Progress, r.progressParams(p)) // a client that has gone needs no progress
}

func (r *request) progressParams(p commands.Progress) json.RawMessage {
	params := struct {
		Token    json.RawMessage `json:"progressToken"`
		Progress float64         `json:"progress"`
		Total    float64         `json:"total,omitempty"`
		Message  string          `json:"message,omitempty"`
	}{r.Params.Meta.ProgressToken, p.Done, p.Total, p.Message}
	return serve.Encode(params)
}

// sendLog does nothing if r is nil.
func (r *request) sendLog(m commands.LogMessage) {
	if r != nil && isWanted(m, r.LogLevel()) {
		_ = r.Notify(wire.Log, serve.Encode(m))
	}
}

// isWanted takes the lowest level that a client wants, or "" for none.
func isWanted(m commands.LogMessage, lowest string) bool {
	return lowest != "" && slices.Index(wire.LogLevels, m.Level) >= slices.Index(wire.LogLevels, lowest)
}
