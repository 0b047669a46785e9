package supervisor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Middleware wraps each tool call, to watch, change or refuse it. [commands.OwnerOf] tells whose the call is.
//
// Give next that context, or one made from it: with another, the call is the runtime's own.
// To refuse a call, return an error that wraps [commands.ErrNotSent], so that its caller knows that it did not run.
type Middleware func(next registry.CallFunc) registry.CallFunc

// Use runs every tool call through middleware, the first outermost. That includes the calls of views,
// registries and gateways, and commands that are sent by hand. A panic in it fails that call.
func (b *Builder) Use(middleware ...Middleware) *Builder {
	if slices.ContainsFunc(middleware, func(m Middleware) bool { return m == nil }) {
		return b.fail(errors.New("middleware must not be nil"))
	}
	b.middleware = append(b.middleware, middleware...)
	return b
}

// pastMiddleware is a context's key for the one command that must not go through the middleware again.
type pastMiddleware struct{}

// chain returns nil if there is no middleware.
func (rt *Runtime) chain() registry.CallFunc {
	if len(rt.middleware) == 0 {
		return nil
	}
	call := registry.CallFunc(rt.sendPastMiddleware)
	for _, wrap := range slices.Backward(rt.middleware) {
		call = wrap(call)
	}
	return func(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (res *commands.Result, err error) {
		if panicked := guard.Run(rt.log, "middleware", func() { res, err = call(ctx, tool, args, opts...) }); panicked != nil {
			return nil, callerr.OutcomeUnknown(panicked)
		}
		if res == nil && err == nil {
			return nil, callerr.OutcomeUnknown(errors.New("the middleware returned neither a result nor an error"))
		}
		return res, err
	}
}

func (rt *Runtime) sendPastMiddleware(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	var cmd *commands.CallTool
	cmd = commands.NewCallTool(context.WithValue(ctx, pastMiddleware{}, &cmd), tool, args, opts...)
	return do(&rt.View, cmd)
}

// divertToMiddleware takes a call that was sent by hand, and reports whether it has.
func (m *manager) divertToMiddleware(cmd commands.McpCommand) bool {
	c, isCall := cmd.(*commands.CallTool)
	if !isCall {
		return false
	}
	if past, _ := c.Context().Value(pastMiddleware{}).(**commands.CallTool); past != nil && *past == c {
		return false
	}
	if m.unanswered.Add(1) > maxUnanswered {
		m.unanswered.Add(-1)
		c.Fail(callerr.NotSent(commands.ErrBusy))
		return true
	}
	go func() {
		defer m.unanswered.Add(-1)
		c.Resolve(m.rt.wrappedCall(c.Context(), c.Name, c.Arguments, asOption(c.Options)))
	}()
	return true
}

// asOption sets options, but keeps the defaults that middleware has put before it where those say nothing.
func asOption(options commands.CallOptions) commands.CallOption {
	return func(o *commands.CallOptions) {
		defaults := *o
		*o = options
		o.Caller = cmp.Or(o.Caller, defaults.Caller)
		o.Timeout = cmp.Or(o.Timeout, defaults.Timeout)
		o.Detach = o.Detach || defaults.Detach
		if o.Meta == nil {
			o.Meta = defaults.Meta
		}
		if o.OnProgress == nil {
			o.OnProgress = defaults.OnProgress
		}
		if o.OnElicitation == nil {
			o.OnElicitation = defaults.OnElicitation
		}
		if o.OnLog == nil {
			o.OnLog = defaults.OnLog
		}
	}
}
