package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry"
)

// tools lists and calls tools.
type tools struct {
	startup   *startup
	relay     *relay
	recorder  *recorder
	errors    *errorWriter
	logins    *logins
	resources *resources
	tasks     *tasks
	long      *longResults
	// whileAudited stops a call that was waiting for its server when the audit log broke.
	whileAudited commands.CallOption
}

func newTools(start *startup, relay *relay, recorder *recorder, errs *errorWriter, logins *logins, resources *resources) *tools {
	whileAudited := bridge.Admit(func(commands.Tool) error {
		if recorder.audit.Broken() {
			return audit.ErrBroken
		}
		return nil
	})
	return &tools{startup: start, relay: relay, recorder: recorder, errors: errs, logins: logins, resources: resources, whileAudited: whileAudited}
}

func isMetaTool(name string) bool {
	return name == registry.SearchTool || name == registry.InspectTool || name == registry.CallTool
}

// offersMetaTools does not go by deferred tools for a server that is served alone, which lists them as it would directly.
func (r *request) offersMetaTools() bool {
	return (r.config.MetaTools && len(r.profile.Servers) > 0) || (r.Server == "" && r.profile.HasDeferred())
}

func (t *tools) list(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, t.awaitTools, "tools", func() []json.RawMessage {
		var ops []*registry.Operation
		if !r.config.MetaTools {
			ops = r.catalogue.registries().tools.List(ctx)
			slices.SortFunc(ops, func(a, b *registry.Operation) int { // A server puts first what a model should see first.
				return cmp.Or(cmp.Compare(a.Tool.Server, b.Tool.Server), cmp.Compare(a.Tool.Position, b.Tool.Position))
			})
		}
		if !r.Capabilities.Apps { // it would offer a page's tools to its model
			ops = slices.DeleteFunc(ops, func(op *registry.Operation) bool { return op.AppOnly })
		}
		if r.offersMetaTools() {
			ops = slices.DeleteFunc(ops, func(op *registry.Operation) bool { return op.Deferred || isMetaTool(op.Name) })
			ops = append(ops, r.catalogue.registries().meta.List(ctx)...)
		}
		return t.logins.definitions(ctx, r, t.long.withReader(ctx, r, ops))
	})
}

// awaitTools waits for the servers that have yet to list, and for those that r's user has just logged in to.
func (t *tools) awaitTools(ctx context.Context, r *request) error {
	if err := t.startup.awaitTools(ctx, r); err != nil {
		return err
	}
	t.logins.catchUp(ctx, r)
	r.refresh()
	return nil
}

// toolCall is a call, and the record that is made of it.
type toolCall struct {
	audit.Record
	// isMeta says that the gateway answers it, and no server.
	isMeta bool
	view   *view
	// start is nil unless the client takes a task for an answer.
	start *taskStart
	// hidesTask says that a legacy server will run the call as a task, of which the client is not to know.
	hidesTask bool
}

// newToolCall looks through call_tool, so that the record names the tool that runs.
func newToolCall(r *request) *toolCall {
	c := &toolCall{view: r.view, Record: r.newRecord(time.Now())}
	c.Tool, c.Arguments = r.Params.Name, r.Params.Arguments
	c.isMeta = isMetaTool(c.Tool) && r.offersMetaTools()
	if !c.isMeta {
		c.Tool = r.catalogueName(c.Tool)
	}
	if c.isMeta && c.Tool == registry.CallTool {
		if name, arguments, err := registry.Target(c.Arguments); err == nil {
			c.Tool, c.Arguments = name, arguments
			c.Indirect, c.isMeta = true, false
		}
	}
	return c
}

func (r *request) registryOf(c *toolCall) *registry.Registry {
	if c.isMeta {
		return r.catalogue.registries().meta
	}
	return r.catalogue.registries().tools
}

func (t *tools) call(ctx context.Context, r *request) (serve.Result, error) {
	c, op, err := t.find(ctx, r)
	if err != nil && t.long.isRead(ctx, r, c, err) {
		return t.readKept(ctx, r, c)
	}
	result, err := t.answer(ctx, r, c, op, err)
	if err == nil && !r.Modern && c.start != nil && c.Task == "" {
		return t.tasks.hold(ctx, r, c, result.Join()), nil
	}
	return result, err
}

// answer takes what [tools.find] has returned.
func (t *tools) answer(ctx context.Context, r *request, c *toolCall, op *registry.Operation, err error) (serve.Result, error) {
	if login := t.logins.dialogueFor(ctx, r, c, op); login != nil {
		return t.divertToLogin(ctx, c, login)
	}
	if err == nil {
		err = t.recorder.audit.Check()
	}
	if err == nil {
		c.start, err = t.tasks.prepare(r, op.Tool)
	}
	if err != nil {
		return t.failure(r, c, t.recorder.record(r.withoutCode(c), err))
	}
	if op.Tool != nil {
		if !c.Indirect {
			// Only now, so that a mismatch gives away no tool that the caller lacks.
			if mismatch := r.CheckMirroredHeaders(op.Tool.InputSchema); mismatch != nil {
				return nil, mismatch
			}
		}
		c.Server = op.Tool.Server
		c.hidesTask = c.start == nil && r.host == nil && op.Tool.TaskSupport == commands.TaskRequired
		t.relay.noteTarget(r, c.Server)
		if !op.Tool.ReadOnly && r.Session != nil {
			r.Session.MarkWritten()
		}
	}

	res, err := t.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		return t.invoke(ctx, r, c, opt)
	})
	if refusal, ok := errors.AsType[notStartedError](err); ok {
		return nil, t.recorder.record(c, refusal.error)
	}
	if login := t.logins.dialogueAfter(ctx, r, c, err); login != nil {
		return t.logIn(ctx, login)
	}
	if err != nil {
		return t.failure(r, c, err)
	}
	res.raw = t.forClient(ctx, r, c.Server, c.Tool, res.raw)
	return r.passOn(res), nil
}

// forClient returns a tool's result with the client's URIs, as its protocol version and its limit of size allow it.
func (t *tools) forClient(ctx context.Context, r *request, server, tool string, result json.RawMessage) json.RawMessage {
	result = t.resources.withOwnLinks(ctx, r, server, result)
	result = r.noteChange("a tool's result", server, tool, result, adapt.ToolResult(result, r.Version()))
	return t.long.fit(ctx, r, tool, result)
}

// find returns the call that r makes, also with an error.
func (t *tools) find(ctx context.Context, r *request) (*toolCall, *registry.Operation, error) {
	c := newToolCall(r)
	op, err := r.registryOf(c).Inspect(ctx, c.Tool)
	if err != nil || c.isMeta { // a server may not have listed yet
		if err := t.awaitListings(ctx, r, c); err != nil {
			return c, nil, err
		}
		c = newToolCall(r)
		op, err = r.registryOf(c).Inspect(ctx, c.Tool)
	}
	if err != nil && !c.isMeta && !c.Indirect && r.Server == "" {
		name, ambiguous := r.pageTool(c.Tool)
		if ambiguous != nil {
			return c, nil, ambiguous
		}
		if name != c.Tool {
			c.Tool = name
			op, err = r.registryOf(c).Inspect(ctx, name)
		}
	}
	switch {
	case ctx.Err() != nil:
		return c, nil, ctx.Err()
	case err == nil && c.Indirect && op.AppOnly: // call_tool is for models, and a page calls its tools by name
		return c, nil, fmt.Errorf("%w %q", commands.ErrUnknownTool, c.Tool)
	}
	return c, op, err
}

// awaitListings waits for the servers that may have the tool which c calls or inspects. A meta-tool
// first waits for all servers, as a listing does.
func (t *tools) awaitListings(ctx context.Context, r *request, c *toolCall) error {
	if !c.isMeta {
		return t.awaitTool(ctx, r, c.Tool)
	}
	if err := t.awaitTools(ctx, r); err != nil {
		return err
	}
	name, _ := jsonx.String(jsonx.Field(c.Arguments, "name"))
	if c.Tool != registry.InspectTool || name == "" {
		return nil
	}
	// The registry goes by the profile, so a hidden tool takes as long as one that does not exist.
	if _, err := r.catalogue.registries().tools.Inspect(ctx, name); err == nil {
		return nil
	}
	return t.awaitTool(ctx, r, name)
}

// awaitTool waits for the servers that may have a tool, and for those that r's user has just logged in to.
func (t *tools) awaitTool(ctx context.Context, r *request, name string) error {
	if err := t.startup.awaitTool(ctx, r, name); err != nil {
		return err
	}
	t.logins.catchUp(ctx, r)
	r.refresh()
	return nil
}

// invoke runs the tool, and gives out its result only once the call is recorded.
func (t *tools) invoke(ctx context.Context, r *request, c *toolCall, opt commands.CallOption) (serverResult, error) {
	var result serverResult
	if c.start != nil {
		opt = c.start.option(opt)
	} else if c.hidesTask {
		opt = hidingTask(opt)
	}
	res, err := r.registryOf(c).Invoke(ctx, c.Tool, c.Arguments, t.whileAudited, opt)
	if lacksLogin(err) && t.logins.catchUp(ctx, r) {
		res, err = r.registryOf(c).Invoke(ctx, c.Tool, c.Arguments, t.whileAudited, opt)
	}
	if res != nil {
		result = r.serverResult(res.Raw)
		if c.hidesTask {
			result.raw = adapt.Unrelated(result.raw)
		}
		if res.Restarted && result.resultType != wire.ResultInputRequired { // a question has no content
			result.raw = withRestartNotice(result.raw)
		}
	}
	if c.start != nil {
		if announcement, started := c.start.finish(ctx, res); started != nil {
			result, c.Task = announcement, started.digest()
		}
	}
	if failure := t.recorder.recordResult(c, result, err); failure != nil {
		markUndelivered(err)
		return serverResult{}, failure
	}
	if err != nil && !errors.Is(err, registry.ErrFailed) {
		return serverResult{}, err
	}
	return result, nil
}

// recordRefusal records a call that never got to its handler. See [recorder.record].
func (t *tools) recordRefusal(r *request, why error) error {
	return t.recorder.record(r.withoutCode(newToolCall(r)), why)
}

// failure makes a result of each error that a model can act on, since hosts show it those.
func (t *tools) failure(r *request, c *toolCall, err error) (serve.Result, error) {
	var words string
	switch outcome := outcomeOf(err); {
	case errors.Is(err, commands.ErrStateLost):
		r.OnUndelivered = func() { markUndelivered(err) }
		words = t.errors.explain(r, err)
	case outcome == audit.Denied || outcome == audit.UnknownTool:
		if !c.isMeta && !c.Indirect {
			return nil, unknownName("tool", r.Params.Name)
		}
		words = err.Error()
	case outcome == audit.Invalid && isModelsMistake(err):
		words = err.Error()
	case outcome != audit.Cancelled && gotNoAnswer(err):
		words = t.errors.explain(r, err)
	default:
		return nil, err
	}
	return r.passOn(serverResult{raw: registry.ErrorResult(words).Raw}), nil
}

func isModelsMistake(err error) bool {
	return errors.Is(err, commands.ErrInvalidArguments) || errors.Is(err, registry.ErrInvalidCursor)
}
