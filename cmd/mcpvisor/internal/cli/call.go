package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

func (a *app) callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call TOOL [JSON | key=value ...]",
		Short: "Call a tool, starting only its server",
		Long: `Call a tool, starting only its server, and print the result's text.

In key=value the tool's schema gives the type, and repeating an array's key adds
to it. In key:=value the value is JSON. With no arguments, or with -, a JSON
object is read from standard input.`,
		Example: `  mcpvisor call everything__get-sum a=1 b=2
  mcpvisor call everything__echo '{"message": "hello"}'
  mcpvisor call everything__get-tiny-image -o tiny.png`,
		Args:              takes(1, -1),
		ValidArgsFunction: a.completeFirst(toolCompletions, toolSchema),
	}
	detach := cmd.Flags().Bool("detach", false, "if the server runs the call as a task, print a reference to it and do not wait")
	return a.requesting(cmd, func(ctx context.Context, r *request, args []string) error {
		return a.withOwner(ctx, "tool", args[0], live, toolNames, func(rt backend) error {
			return r.call(ctx, rt, args[0], args[1:], *detach)
		})
	})
}

func toolSchema(rt backend, name string) json.RawMessage {
	tool, _ := rt.Tool(name)
	return tool.InputSchema
}

func (r *request) call(ctx context.Context, rt backend, name string, words []string, detach bool) error {
	op, ok := rt.Operation(name)
	if !ok {
		return failed(fmt.Errorf("its server has just withdrawn %s", name), fmt.Sprintf("`%s` lists the tools.", r.commandLine("tools")))
	}
	inspect := fmt.Sprintf("`%s` shows its arguments.", r.commandLine("inspect", name))
	args, err := r.arguments(ctx, op.InputSchema, words, inspect)
	if err != nil {
		return err
	}
	var res *commands.Result
	err = r.do(ctx, name, func(ctx context.Context, opts ...commands.CallOption) (err error) {
		if detach {
			opts = append(opts, commands.Detach())
		}
		res, err = op.Call(ctx, args, opts...)
		return err
	})
	if res != nil && res.Task != nil {
		return r.printReference(rt, res)
	}
	var undelivered error
	if res != nil {
		if detach {
			r.note("The server ran the call without a task, so this is its result.")
		}
		undelivered = r.deliverToolResult(op.Group, res)
		if res.Restarted {
			r.note("%s", commands.RestartNotice)
		}
	}
	switch {
	case errors.Is(err, commands.ErrInvalidArguments):
		err = misuse(err, inspect)
	case errors.Is(err, registry.ErrFailed):
		err = failed(fmt.Errorf("%s reported a failure", name), inspect)
	case errors.Is(err, registry.ErrInvalidOutput):
		err = failed(err, "The tool has run, and its result is unchanged. The fault is its server's.")
	case err != nil:
		err = r.requestFailed(rt, op.Group, err)
	}
	return cmp.Or(undelivered, err)
}
