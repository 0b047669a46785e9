package supervisor

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// Call runs a tool. args is a JSON object, or nil. If the server is on its way
// up, the call waits for it. A tool that reports a failure gives a result with
// IsError; for errors, see [commands.ErrNotSent].
func (rt *Runtime) Call(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	return do(rt, commands.NewCallTool(ctx, tool, args, opts...))
}

// GetPrompt fills in one of the prompts that [Runtime.Prompts] lists.
func (rt *Runtime) GetPrompt(ctx context.Context, prompt string, args map[string]string, opts ...commands.CallOption) (*commands.PromptResult, error) {
	return do(rt, commands.NewGetPrompt(ctx, prompt, args, opts...))
}

// ListPrompts asks a server for its prompts, starting it if it is idle.
func (rt *Runtime) ListPrompts(ctx context.Context, server string) ([]commands.Prompt, error) {
	return do(rt, commands.NewListPrompts(ctx, server))
}

// ListResources asks a server for its resources.
func (rt *Runtime) ListResources(ctx context.Context, server string) ([]commands.Resource, error) {
	return do(rt, commands.NewListResources(ctx, server))
}

// ListResourceTemplates asks a server for its resource templates.
func (rt *Runtime) ListResourceTemplates(ctx context.Context, server string) ([]commands.ResourceTemplate, error) {
	return do(rt, commands.NewListResourceTemplates(ctx, server))
}

// ReadResource reads a resource of a server.
func (rt *Runtime) ReadResource(ctx context.Context, server, uri string, opts ...commands.CallOption) (*commands.ResourceResult, error) {
	return do(rt, commands.NewReadResource(ctx, server, uri, opts...))
}

// Subscribe has changes of a resource reported on [Runtime.WatchEvents]. See [commands.Subscribe].
func (rt *Runtime) Subscribe(ctx context.Context, server, uri string) error {
	_, err := do(rt, commands.NewSubscribe(ctx, server, uri))
	return err
}

// Unsubscribe undoes one Subscribe.
func (rt *Runtime) Unsubscribe(ctx context.Context, server, uri string) error {
	_, err := do(rt, commands.NewUnsubscribe(ctx, server, uri))
	return err
}

// Complete asks for values that an argument of a prompt or resource template could take.
func (rt *Runtime) Complete(ctx context.Context, partial commands.Partial) (*commands.Completion, error) {
	return do(rt, commands.NewComplete(ctx, partial))
}

// Request sends a server any method, such as one of an extension. See [commands.Request].
func (rt *Runtime) Request(ctx context.Context, server, method string, params json.RawMessage, opts ...commands.CallOption) (json.RawMessage, error) {
	return do(rt, commands.NewRequest(ctx, server, method, params, opts...))
}

// Add starts one more server. See [commands.Add].
func (rt *Runtime) Add(ctx context.Context, server config.Server) (commands.Status, error) {
	return do(rt, commands.NewAdd(ctx, server))
}

// Remove stops a server and drops it. See [commands.Remove].
func (rt *Runtime) Remove(ctx context.Context, server string) (commands.Status, error) {
	return do(rt, commands.NewRemove(ctx, server))
}

// Restart stops a server and starts it again. See [commands.Restart].
func (rt *Runtime) Restart(ctx context.Context, server string) (commands.Status, error) {
	return do(rt, commands.NewRestart(ctx, server))
}

// Enable starts a disabled server. See [commands.Enable].
func (rt *Runtime) Enable(ctx context.Context, server string) (commands.Status, error) {
	return do(rt, commands.NewEnable(ctx, server))
}

// Disable stops a server and withdraws its tools. See [commands.Disable].
func (rt *Runtime) Disable(ctx context.Context, server string) (commands.Status, error) {
	return do(rt, commands.NewDisable(ctx, server))
}

// Authenticate logs in to a server with the builder's handler. See [commands.Authenticate].
func (rt *Runtime) Authenticate(ctx context.Context, server string) (commands.Status, error) {
	return do(rt, commands.NewAuthenticate(ctx, server))
}

// Logout deletes a server's tokens. See [commands.Logout].
func (rt *Runtime) Logout(ctx context.Context, server string) (commands.Status, error) {
	return do(rt, commands.NewLogout(ctx, server))
}

// Reload reads the config files again. See [commands.Reload].
func (rt *Runtime) Reload(ctx context.Context) (commands.Changes, error) {
	return do(rt, commands.NewReload(ctx))
}

// SetServers replaces the set of servers. See [commands.SetServers].
func (rt *Runtime) SetServers(ctx context.Context, servers ...config.Server) (commands.Changes, error) {
	return do(rt, commands.NewSetServers(ctx, servers...))
}

// SetRoots replaces the roots of [Builder.WithRoots].
func (rt *Runtime) SetRoots(ctx context.Context, roots ...string) error {
	_, err := do(rt, commands.NewSetRoots(ctx, roots...))
	return err
}

func do[T any](rt *Runtime, cmd commands.Command[T]) (T, error) {
	if err := rt.send(cmd); err != nil {
		cmd.Fail(notSent(err))
	}
	return cmd.Wait()
}

func (rt *Runtime) send(cmd commands.McpCommand) (err error) {
	defer func() {
		if recover() != nil { // the host has closed the channel
			err = commands.ErrClosed
		}
	}()
	select {
	case rt.commands <- cmd: // the usual case, without the cost of waiting on three channels
		return nil
	default:
	}
	select {
	case rt.commands <- cmd:
		return nil
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case <-rt.done:
		return commands.ErrClosed
	}
}
