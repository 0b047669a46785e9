package supervisor

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
)

// Call runs a tool. args is a JSON object, or nil. If the server is on its way
// up, the call waits for it. A tool that reports a failure gives a result with
// IsError; for errors, see [commands.ErrNotSent].
func (v *View) Call(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	if v.rt.wrappedCall != nil && v.err == nil {
		return v.rt.wrappedCall(v.own(ctx), tool, args, opts...)
	}
	return do(v, commands.NewCallTool(v.own(ctx), tool, args, opts...))
}

// GetPrompt fills in one of the prompts that [View.Prompts] lists.
func (v *View) GetPrompt(ctx context.Context, prompt string, args map[string]string, opts ...commands.CallOption) (*commands.PromptResult, error) {
	return do(v, commands.NewGetPrompt(v.own(ctx), prompt, args, opts...))
}

// ListPrompts asks a server for its prompts, starting it if it is idle.
func (v *View) ListPrompts(ctx context.Context, server string) ([]commands.Prompt, error) {
	return do(v, commands.NewListPrompts(v.own(ctx), server))
}

// ListResources asks a server for its resources.
func (v *View) ListResources(ctx context.Context, server string) ([]commands.Resource, error) {
	return do(v, commands.NewListResources(v.own(ctx), server))
}

// ListResourceTemplates asks a server for its resource templates.
func (v *View) ListResourceTemplates(ctx context.Context, server string) ([]commands.ResourceTemplate, error) {
	return do(v, commands.NewListResourceTemplates(v.own(ctx), server))
}

// ReadResource reads a resource of a server.
func (v *View) ReadResource(ctx context.Context, server, uri string, opts ...commands.CallOption) (*commands.ResourceResult, error) {
	return do(v, commands.NewReadResource(v.own(ctx), server, uri, opts...))
}

// Subscribe has changes of a resource reported on [View.WatchEvents]. See [commands.Subscribe].
func (v *View) Subscribe(ctx context.Context, server, uri string) error {
	_, err := do(v, commands.NewSubscribe(v.own(ctx), server, uri))
	return err
}

// Unsubscribe undoes one Subscribe.
func (v *View) Unsubscribe(ctx context.Context, server, uri string) error {
	_, err := do(v, commands.NewUnsubscribe(v.own(ctx), server, uri))
	return err
}

// Complete asks for values that an argument of a prompt or resource template could take.
func (v *View) Complete(ctx context.Context, partial commands.Partial) (*commands.Completion, error) {
	return do(v, commands.NewComplete(v.own(ctx), partial))
}

// Request sends a server any method, such as one of an extension. See [commands.Request].
func (v *View) Request(ctx context.Context, server, method string, params json.RawMessage, opts ...commands.CallOption) (json.RawMessage, error) {
	return do(v, commands.NewRequest(v.own(ctx), server, method, params, opts...))
}

// Add starts one more server. See [commands.Add].
func (rt *Runtime) Add(ctx context.Context, server config.Server) (commands.Status, error) {
	return do(&rt.View, commands.NewAdd(ctx, server))
}

// Remove stops a server and drops it. See [commands.Remove].
func (rt *Runtime) Remove(ctx context.Context, server string) (commands.Status, error) {
	return do(&rt.View, commands.NewRemove(ctx, server))
}

// Restart stops a server and starts it again. See [commands.Restart].
func (v *View) Restart(ctx context.Context, server string) (commands.Status, error) {
	return do(v, commands.NewRestart(v.own(ctx), server))
}

// Enable starts a disabled server. See [commands.Enable].
func (rt *Runtime) Enable(ctx context.Context, server string) (commands.Status, error) {
	return do(&rt.View, commands.NewEnable(ctx, server))
}

// Disable stops a server and withdraws its tools. See [commands.Disable].
func (rt *Runtime) Disable(ctx context.Context, server string) (commands.Status, error) {
	return do(&rt.View, commands.NewDisable(ctx, server))
}

// Authenticate logs in to a server with the builder's handler. See [commands.Authenticate].
func (v *View) Authenticate(ctx context.Context, server string) (commands.Status, error) {
	return do(v, commands.NewAuthenticate(v.own(ctx), server))
}

// Logout deletes a server's tokens. See [commands.Logout].
func (v *View) Logout(ctx context.Context, server string) (commands.Status, error) {
	return do(v, commands.NewLogout(v.own(ctx), server))
}

// Reload reads the config files again. See [commands.Reload].
func (rt *Runtime) Reload(ctx context.Context) (commands.Changes, error) {
	return do(&rt.View, commands.NewReload(ctx))
}

// SetServers replaces the set of servers. See [commands.SetServers].
func (rt *Runtime) SetServers(ctx context.Context, servers ...config.Server) (commands.Changes, error) {
	return do(&rt.View, commands.NewSetServers(ctx, servers...))
}

// SetRoots replaces the roots of [Builder.WithRoots], or gives a session its own. See [commands.SetRoots].
func (v *View) SetRoots(ctx context.Context, roots ...string) error {
	_, err := do(v, commands.NewSetRoots(v.own(ctx), roots...))
	return err
}

func do[T any](v *View, cmd commands.Command[T]) (T, error) {
	if v.err != nil {
		cmd.Fail(callerr.NotSent(v.err))
	} else if err := v.rt.send(cmd); err != nil {
		cmd.Fail(callerr.NotSent(err))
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
