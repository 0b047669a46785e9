package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const (
	methodCall   = "tools/call"
	methodPrompt = "prompts/get"
	methodRead   = "resources/read"
	methodListen = "subscriptions/listen"

	methodCancelled = "notifications/cancelled"

	// greetingWait bounds the wait for the servers' instructions. Clients give a handshake little time.
	greetingWait = 5 * time.Second
)

// handlers answer the requests that count against a caller's limits.
var handlers = map[string]func(*Server, context.Context, *exchange) (frame, error){
	methodCall:                 (*Server).callTool,
	methodPrompt:               (*Server).getPrompt,
	methodRead:                 (*Server).readResource,
	"tools/list":               (*Server).listTools,
	"prompts/list":             (*Server).listPrompts,
	"resources/list":           (*Server).listResources,
	"resources/templates/list": (*Server).listTemplates,
	"resources/subscribe":      (*Server).subscribe,
	"resources/unsubscribe":    (*Server).unsubscribe,
	"completion/complete":      (*Server).complete,
}

// placeholder is the result that go-sdk encodes, in vain.
type placeholder struct{ mcp.ResultBase }

var (
	standIn = &placeholder{}
	// stamped keeps go-sdk from adding its own server info to the shared standIn.
	stamped = map[string]any{mcp.MetaKeyServerInfo: nil}
)

func (*placeholder) GetMeta() map[string]any { return stamped }
func (*placeholder) SetMeta(map[string]any)  {}

// takesOver reports whether the gateway answers a method with no help from go-sdk.
func takesOver(method string) bool { return handlers[method] != nil || method == methodListen }

// intercept gets the requests that go-sdk has found sound. One without a ticket
// is only passed: its HTTP handler performs it, on a stack that is already grown.
func (s *Server) intercept(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (res mcp.Result, err error) {
		if !req.GetID().IsValid() {
			return next(ctx, method, req)
		}
		ticket := req.GetExtra().Header[ticketHeader]
		if ticket == nil {
			return standIn, nil
		}
		x := s.exchanges.get(ticket[0])
		if x == nil { // its client has gone already
			return nil, s.wireError(nil, context.Canceled)
		}
		bound, _, release := s.bind(ctx, x)
		defer release()
		if takesOver(method) {
			res, err = standIn, s.perform(bound, x)
		} else if err = s.refusal(x); err == nil {
			panicked := guard.Run(s.log, "the gateway", func() { res, err = s.negotiate(bound, x, req, next) })
			err = cmp.Or(panicked, err)
		}
		if x.withdrawn.Store(ctx.Err() != nil); err != nil {
			return nil, s.wireError(x, err)
		}
		return res, nil
	}
}

// bind returns x's context, which also ends with its session or the gateway.
func (s *Server) bind(ctx context.Context, x *exchange) (_ context.Context, cancel, release func()) {
	life := s.life
	if x.session != nil {
		life = x.session.life
	}
	ctx, cancel = context.WithCancel(context.WithValue(ctx, exchangeKey{}, x))
	stop := context.AfterFunc(life, cancel)
	return ctx, cancel, func() {
		stop()
		cancel()
	}
}

// perform gives x its result, or fails.
func (s *Server) perform(ctx context.Context, x *exchange) (err error) {
	if !x.modern() && x.session != nil {
		x.declared = x.session.declared.Load()
	} else if x.modern() && x.declared == nil {
		x.declared = s.declarations.add(&x.meta)
	}
	var result frame
	panicked := guard.Run(s.log, "the gateway", func() {
		if x.Method != methodListen {
			result, err = s.admit(ctx, x, handlers[x.Method])
		} else if err = s.refusal(x); err == nil {
			result, err = s.listen(ctx, x)
		}
	})
	if err = cmp.Or(panicked, err); err == nil {
		x.reply = append(append(append(make(frame, 0, len(result)+4), replyHead, x.ID, resultKey), result...), closeBrace)
	}
	return err
}

var errDraining = errors.New("the gateway is shutting down")

// refusal says why x is not to be served at all, if so.
func (s *Server) refusal(x *exchange) error {
	switch {
	case s.life.Err() != nil:
		return context.Canceled
	case x.malformed:
		return invalidParams("a member of the params has the wrong type")
	case s.draining.Load() && x.Method != "ping" && !x.answers:
		x.turnedAway.Store(true)
		return errDraining
	}
	return nil
}

// admit runs handler within the caller's limits.
func (s *Server) admit(ctx context.Context, x *exchange, handler func(*Server, context.Context, *exchange) (frame, error)) (frame, error) {
	limits := &x.rules.Settings
	if x.answers = s.answersParked(x); x.answers {
		limits = nil // the call was admitted when it began
	}
	// The request is counted first, so that a drain either waits for it or is seen by it.
	err := s.ledger.take(x.caller.id, requests, limits)
	if err == nil {
		defer s.ledger.give(x.caller.id, requests)
		x.answers = x.answers || s.closeRound(x)
		err = s.refusal(x)
	}
	switch {
	case err == nil:
		result, err := handler(s, ctx, x)
		if x.question != nil {
			s.openRound(x)
		}
		return result, err
	case x.Method == methodCall:
		return nil, s.record(s.newRecord(x), err)
	}
	return nil, err
}

// negotiate lets go-sdk answer, and adds what depends on the caller.
func (s *Server) negotiate(ctx context.Context, x *exchange, req mcp.Request, next mcp.MethodHandler) (res mcp.Result, err error) {
	switch x.Method {
	case "server/discover":
		// go-sdk's answer would settle the era on stdio, and so refuse a client that
		// has stopped waiting for its probe and gone on to initialize.
		return &mcp.DiscoverResult{
			SupportedVersions: mcp.SupportedProtocolVersions(), Capabilities: declared,
			Instructions: s.instructions(ctx, x), Cacheable: mcp.Cacheable{CacheScope: "private"},
		}, nil
	case "initialize":
		sdk, _ := req.GetSession().(*mcp.ServerSession)
		err = s.initialize(x, sdk, func() error {
			if res, err = next(ctx, x.Method, req); err != nil {
				return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: err.Error()}
			}
			return nil
		})
		if greeting, ok := res.(*mcp.InitializeResult); ok && err == nil {
			greeting.Instructions = s.instructions(ctx, x)
		}
		return res, err
	case "logging/setLevel":
		if err := x.session.setLevel(x.params.Level); err != nil {
			return nil, err
		}
	}
	return next(ctx, x.Method, req)
}

// instructions puts each server's under its name, unless only one has any.
func (s *Server) instructions(ctx context.Context, x *exchange) string {
	ctx, cancel := context.WithTimeout(ctx, greetingWait)
	defer cancel()
	_ = s.awaitStart(ctx) // those that are there will do
	var sections []string
	var last string
	for _, in := range s.rt.Instructions() {
		if x.profile.reaches(in.Server) {
			sections, last = append(sections, "# "+in.Server+"\n\n"+in.Text), in.Text
		}
	}
	if len(sections) == 1 {
		return last
	}
	return strings.Join(sections, "\n\n")
}

func (s *Server) awaitStart(ctx context.Context) error {
	select {
	case <-s.started:
		return s.life.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
