package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/registry"
)

func (a *app) inspectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "inspect TOOL", Short: "Show one tool's description and schemas", Args: takes(1, 1)}
	cmd.ValidArgsFunction = a.completeFirst(toolCompletions, nil)
	from := refreshFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withOwner(cmd.Context(), "tool", args[0], from(), toolNames, func(rt backend) error {
			reg, err := registryOf(rt)
			if err != nil {
				return err
			}
			op, err := reg.Inspect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				err = a.out.json(op.Tool)
			} else {
				a.printOperation(op)
			}
			return cmp.Or(err, a.reportTrouble(rt))
		})
	}
	return cmd
}

func (a *app) printOperation(op *registry.Operation) {
	about := []string{"server " + op.Group}
	if op.ReadOnly {
		about = append(about, "read-only")
	}
	if op.Tool.Idempotent {
		about = append(about, "idempotent")
	}
	a.out.printf("%s  %s\n", a.out.paint(bold, op.Name), a.out.paint(faint, text.Line(strings.Join(about, ", "))))
	if description := strings.TrimSpace(op.Description); description != "" {
		a.out.printf("%s", a.out.wrap("  ", text.Block(description)))
	}
	if fields := commands.FieldsOf(op.InputSchema); len(fields) > 0 {
		a.out.printf("\n%s\n", a.out.paint(bold, "Arguments"))
		for _, f := range fields {
			a.out.printf("%s", a.out.wrap("  ", text.Line(f.Name)+"  "+a.out.paint(faint, text.Line(f.Summary()))))
			if description := strings.TrimSpace(f.Description); description != "" {
				a.out.printf("%s", a.out.wrap("      ", text.Block(description)))
			}
		}
	}
	a.printSchema("Input schema", op.InputSchema)
	a.printSchema("Output schema", op.OutputSchema)
	if err := op.SchemaError(); err != nil {
		a.note("Only the server checks this schema in full: %v", err)
	}
}

func (a *app) printSchema(title string, schema json.RawMessage) {
	var indented bytes.Buffer
	if json.Indent(&indented, schema, "  ", "  ") == nil {
		a.out.printf("\n%s\n  %s\n", a.out.paint(bold, title), text.Block(indented.String()))
	}
}
