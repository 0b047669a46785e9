package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/params"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func (a *app) callCommand() *cobra.Command {
	return &cobra.Command{
		Use: "call TOOL [JSON | key=value ...]", Short: "Call a tool, starting only its server", Args: takes(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withOwner(cmd.Context(), "tool", args[0], live, toolNames, func(rt *supervisor.Runtime) error {
				return a.call(cmd.Context(), rt, args[0], args[1:])
			})
		},
	}
}

func (a *app) call(ctx context.Context, rt *supervisor.Runtime, name string, words []string) error {
	op, _ := rt.Operation(name)
	inspect := fmt.Sprintf("`%s` shows its arguments.", a.commandLine("inspect", name))
	args, err := params.Parse(op.InputSchema, words)
	if err != nil {
		return misuse(err, inspect)
	}
	res, err := op.Call(ctx, args)
	if res != nil && a.json {
		a.out.result(string(res.Raw) + "\n")
	} else if res != nil {
		a.out.result(res.Text())
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, commands.ErrInvalidArguments):
		return misuse(err, inspect)
	case errors.Is(err, registry.ErrFailed):
		return failed(fmt.Errorf("%s reported a failure", name), inspect)
	}
	return a.requestFailed(rt, op.Group, err)
}
