package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

func isMetaName(name string) bool {
	return name == registry.SearchTool || name == registry.InspectTool || name == registry.CallTool
}

func (x *exchange) offersMeta() bool {
	return x.rules.MetaTools && len(x.profile.Servers) > 0 || x.profile.hasDeferred()
}

func (s *Server) listTools(ctx context.Context, x *exchange) (frame, error) {
	return s.list(ctx, x, "tools", func() (definitions []json.RawMessage) {
		var ops []*registry.Operation
		if !x.rules.MetaTools {
			ops = s.tools.List(ctx)
		}
		if x.offersMeta() {
			ops = slices.DeleteFunc(ops, func(op *registry.Operation) bool { return op.Deferred || isMetaName(op.Name) })
			ops = append(ops, s.meta.List(ctx)...)
		}
		for _, op := range ops {
			definitions = append(definitions, op.Definition())
		}
		return definitions
	})
}

// toolCall is a call, and the record that is made of it.
type toolCall struct {
	record
	registry *registry.Registry
	// resultType is that of the result, once there is one.
	resultType string
}

// newRecord looks through call_tool, so that the record names the tool that runs.
func (s *Server) newRecord(x *exchange) *toolCall {
	c := &toolCall{registry: s.tools, record: record{
		start: time.Now(), caller: x.caller.id, profile: x.profile.name, tool: x.params.Name, arguments: x.params.Arguments,
	}}
	if !isMetaName(c.tool) || !x.offersMeta() {
		return c
	}
	if name, arguments, err := registry.Target(c.arguments); err == nil && c.tool == registry.CallTool {
		c.tool, c.arguments, c.indirect = name, arguments, true
	} else {
		c.registry = s.meta
	}
	return c
}

func (s *Server) callTool(ctx context.Context, x *exchange) (frame, error) {
	c := s.newRecord(x)
	op, err := c.registry.Inspect(ctx, c.tool)
	if err != nil && s.awaitStart(ctx) == nil { // its server may not have listed yet
		c = s.newRecord(x)
		op, err = c.registry.Inspect(ctx, c.tool)
	}
	if err == nil && c.indirect && op.AppOnly { // call_tool is for models, and a page calls its tools by name
		err = fmt.Errorf("%w %q", commands.ErrUnknownTool, c.tool)
	}
	if ended := cmp.Or(ctx.Err(), s.life.Err()); ended != nil {
		err = ended
	} else if err == nil {
		err = s.audit.check()
	}
	if err != nil {
		return s.toolFailure(x, c, s.record(c, err))
	}

	if op.Tool != nil {
		s.use(x, op.Tool.Server)
	}
	raw, err := s.relay(ctx, x, func(ctx context.Context, opts ...commands.CallOption) (json.RawMessage, error) {
		res, err := c.registry.Invoke(ctx, c.tool, c.arguments, append(opts, s.audited)...)
		if res != nil {
			c.resultType = x.resultType(res.Raw)
		}
		if err = s.record(c, err); err != nil && !errors.Is(err, registry.ErrFailed) {
			return nil, err
		}
		return res.Raw, nil
	})
	switch {
	case errors.Is(err, errNotParked):
		return nil, s.record(c, err)
	case err != nil:
		return s.toolFailure(x, c, err)
	case x.mayPark(): // the result may be the gateway's question, or that of an earlier request's call
		return x.passed(raw, x.resultType(raw)), nil
	}
	return x.passed(raw, c.resultType), nil
}

// record writes the record of a call that ended with err. It returns err, or
// the failure to write, in which case the caller must get nothing else.
func (s *Server) record(c *toolCall, err error) error {
	c.took, c.outcome = time.Since(c.start), outcomeOf(err)
	if err == nil && c.resultType == "input_required" {
		c.outcome = outcomeInputRequired
	}
	if tool, ok := s.rt.Tool(c.tool); ok && c.registry == s.tools {
		c.server = tool.Server
	}
	s.metrics.observe(c.outcome, c.took)
	if failure := s.audit.write(&c.record); failure != nil {
		s.log.Error("a call could not be recorded; no tool runs until the audit log works again", zap.String("caller", c.caller),
			zap.String("server", c.server), zap.String("outcome", string(c.outcome)), zap.Error(failure))
		return failure
	}
	return err
}

// toolFailure makes a result of each failure that a model can act on, since hosts show it those.
func (s *Server) toolFailure(x *exchange, c *toolCall, err error) (frame, error) {
	var words string
	switch outcomeOf(err) {
	case outcomeDenied, outcomeUnknownTool:
		if c.registry == s.tools && !c.indirect {
			return nil, unknownName("tool", c.tool)
		}
		words = err.Error()
	case outcomeInvalid:
		if errors.Is(err, commands.ErrInvalidArguments) || errors.Is(err, registry.ErrInvalidCursor) {
			words = err.Error()
		}
	case outcomeNotSent, outcomeUnknown:
		if errors.Is(err, commands.ErrNotSent) || errors.Is(err, commands.ErrOutcomeUnknown) {
			words = s.explain(x, err)
		}
	}
	if words == "" {
		return nil, err
	}
	return x.passed(registry.ErrorResult(words).Raw, ""), nil
}
