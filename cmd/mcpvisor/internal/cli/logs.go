package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/journal"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

func (a *app) logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs SERVER",
		Short: "Show what a running server has said, and what became of it",
		Long: `Show a server's latest stderr, noise, log messages and changes of state, in the
daemon or in a serve --http. They include those from before its last crash.`,
		Args: takes(1, 1), ValidArgsFunction: a.completeServer,
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on showing lines as they come")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		_, err := a.askRunning(ctx, control.Request{Op: control.Logs, Servers: args, Follow: *follow}, func(reply control.Reply) {
			for _, line := range reply.Lines {
				if a.printLine(line) != nil {
					stop()
				}
			}
		})
		return a.needsRunning(err)
	}
	return cmd
}

func (a *app) printLine(line journal.Line) error {
	if a.json {
		return cmp.Or(a.out.json(line), a.out.err)
	}
	a.out.printf("%s %-6s %s\n", a.out.paint(faint, clockTime(line.Time, time.Now())), line.Kind, text.Line(line.Text))
	return a.out.err
}
