package cli

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

func (a *app) toolsCommand() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:   "tools [QUERY]",
		Short: "List the tools, or search them",
		Long: `List the tools, or search them by a task or keywords, best match first.
A server that was listed in the last day is not started, unless --refresh is given.`,
		ValidArgsFunction: cobra.NoFileCompletions,
		Example:           "  mcpvisor tools\n  mcpvisor tools rename a file",
	}
	from := refreshFlag(cmd)
	servers := a.serverFlag(cmd)
	cmd.Flags().UintVarP(&limit, "limit", "n", 0, "show at most `N` tools (default all, or 10 for a search)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		picked, err := a.load(cmd.Context(), a.named(*servers...))
		if err != nil {
			return err
		}
		query := registry.Query{Text: strings.TrimSpace(strings.Join(args, " ")), Limit: int(min(limit, math.MaxInt32))}
		if query.Text == "" && limit == 0 {
			query.Limit = math.MaxInt32
		}
		return a.run(cmd.Context(), picked, from(), func(rt backend) error {
			if err := a.printTools(cmd.Context(), rt, query); err != nil {
				return err
			}
			return a.reportTrouble(rt)
		})
	}
	return cmd
}

func (a *app) serverFlag(cmd *cobra.Command) *[]string {
	servers := cmd.Flags().StringArrayP("server", "s", nil, "only those of `SERVER`; repeatable")
	_ = cmd.RegisterFlagCompletionFunc("server", a.completeServers)
	return servers
}

func refreshFlag(cmd *cobra.Command) func() freshness {
	refresh := cmd.Flags().Bool("refresh", false, "ask the servers, not the cache")
	return func() freshness {
		if *refresh {
			return live
		}
		return cached
	}
}

func registryOf(rt backend) (*registry.Registry, error) {
	return registry.New(registry.Config{Policy: registry.AllowRegistered(), Source: rt.Source(), AppTools: true})
}

func (a *app) printTools(ctx context.Context, rt backend, query registry.Query) error {
	reg, err := registryOf(rt)
	if err != nil {
		return err
	}
	page, err := reg.Search(ctx, query)
	if errors.Is(err, commands.ErrInvalidArguments) {
		return misuse(err, "Search with a few words.")
	}
	if err != nil {
		return err
	}
	if a.json {
		return a.out.json(map[string][]commands.Tool{"tools": collect(page.Hits, func(hit registry.Hit) commands.Tool {
			tool, _ := rt.Tool(hit.Name)
			return tool
		})})
	}
	a.out.table(collect(page.Hits, func(hit registry.Hit) []string {
		return []string{a.out.paint(bold, hit.Name), firstLine(hit.Summary)}
	}))
	switch {
	case len(page.Hits) > 0:
	case query.Text != "":
		a.note("No tool matches. `%s` lists them all.", a.commandLine("tools"))
	default:
		a.note("There are no tools. `%s` shows the servers.", a.commandLine("status"))
	}
	return nil
}

func toolNames(rt backend) []string {
	return collect(rt.Tools(), func(t commands.Tool) string { return t.Name })
}
