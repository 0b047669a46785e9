package supervisor

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// readingMethods are known to change nothing. A [commands.Request] of any other is a write.
var readingMethods = []string{
	wire.Ping, wire.ListTools, wire.ListPrompts, wire.ListResources, wire.ListTemplates, wire.GetPrompt, wire.ReadResource, wire.Complete,
}

// newJob returns the job for a command that needs a connection, or nil.
func newJob(rt *Runtime, cmd commands.McpCommand) *job {
	j := &job{rt: rt, cmd: cmd, ctx: cmd.Context(), owner: commands.OwnerOf(cmd.Context())}
	switch c := cmd.(type) {
	case *commands.CallTool:
		j.method, j.name, j.tool = wire.CallTool, c.Name, c
		j.size, j.options = len(c.Arguments), c.Options
	case *commands.GetPrompt:
		j.method, j.name, j.prompt = wire.GetPrompt, c.Name, true
		j.options = c.Options
		request(j, &c.Future, func(ctx context.Context, peer *client.Session, prompt string) (*commands.PromptResult, error) {
			return peer.GetPrompt(ctx, prompt, c.Arguments, &j.options)
		})
	case *commands.Complete:
		j.method, j.name, j.prompt = wire.Complete, c.Partial.Server, c.Partial.Prompt != ""
		if j.prompt {
			j.name = c.Partial.Prompt
		}
		request(j, &c.Future, func(ctx context.Context, peer *client.Session, prompt string) (*commands.Completion, error) {
			partial := c.Partial
			partial.Prompt = prompt
			return peer.Complete(ctx, partial)
		})
	case *commands.ListPrompts:
		j.method, j.name = wire.ListPrompts, c.Server
		list(j, &c.Future, (*client.Session).Prompts)
	case *commands.ListResources:
		j.method, j.name = wire.ListResources, c.Server
		list(j, &c.Future, (*client.Session).Resources)
	case *commands.ListResourceTemplates:
		j.method, j.name = wire.ListTemplates, c.Server
		list(j, &c.Future, (*client.Session).ResourceTemplates)
	case *commands.ReadResource:
		j.method, j.name = wire.ReadResource, c.Server
		j.options = c.Options
		request(j, &c.Future, func(ctx context.Context, peer *client.Session, _ string) (*commands.ResourceResult, error) {
			return peer.ReadResource(ctx, c.URI, &j.options)
		})
	case *commands.Subscribe:
		j.method, j.name = wire.Subscribe, c.Server
		request(j, &c.Future, func(ctx context.Context, peer *client.Session, _ string) (struct{}, error) {
			return struct{}{}, j.subscribe(ctx, peer, c.URI)
		})
	case *commands.Request:
		j.method, j.name, j.size = c.Method, c.Server, len(c.Params)
		j.options, j.write = c.Options, !slices.Contains(readingMethods, c.Method)
		request(j, &c.Future, func(ctx context.Context, peer *client.Session, _ string) (json.RawMessage, error) {
			return peer.Request(ctx, c.Method, c.Params, &j.options)
		})
	case *bridge.TaskRequest:
		j.method, j.name, j.size = c.Method, c.Task.Server, len(c.InputResponses)
		j.options, j.task = c.Options, &taskJob{Task: c.Task}
		request(j, &c.Future, func(ctx context.Context, peer *client.Session, _ string) (json.RawMessage, error) {
			return j.requestAboutTask(ctx, peer, c)
		})
	case *commands.AwaitTask:
		j.method, j.name = wire.TaskResult, c.Task.Server
		j.options, j.task = c.Options, &taskJob{Task: c.Task, follower: &follower{job: j}, awaiter: c}
	default:
		return nil
	}
	// Two users may well give their callers the same id.
	if j.options.Caller != "" && j.owner.User != "" {
		j.options.Caller = strconv.Itoa(len(j.owner.User)) + "\x00" + j.owner.User + j.options.Caller
	}
	if rt.telemetry != nil {
		j.trace.taken()
	}
	return j
}

// request makes f the job's work. If the job is about a prompt, f gets the
// server's own name for it.
func request[T any](j *job, future *commands.Future[T], f func(ctx context.Context, peer *client.Session, prompt string) (T, error)) {
	j.request = func(ctx context.Context, peer *client.Session, catalogue *client.Catalogue) (func(), error) {
		var original string
		if j.prompt {
			prompt := catalogue.Prompt(j.name)
			if prompt == nil {
				return nil, callerr.NotSent(commands.ErrUnknownPrompt)
			}
			original = prompt.OriginalName
		}
		value, err := f(ctx, peer, original)
		return func() { future.Resolve(value, nil) }, err
	}
}

func list[T any](j *job, future *commands.Future[T], f func(*client.Session, context.Context) (T, error)) {
	request(j, future, func(ctx context.Context, peer *client.Session, _ string) (T, error) { return f(peer, ctx) })
}
