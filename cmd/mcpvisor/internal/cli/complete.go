package cli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Completion reads only the config and the cache: the Tab key starts no program.

func (a *app) completeServers(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	servers, _ := a.read(presetInput)
	return matching(typed, collect(servers, func(s config.Server) string { return text.Line(s.Name) })), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeServer(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeServers(cmd, args, typed)
}

// completeFirst completes a name and then, if there is a schema for it, key=value.
func (a *app) completeFirst(list lister, schema func(backend, string) json.RawMessage) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		servers, _ := a.read(presetInput)
		directive := cobra.ShellCompDirectiveNoFileComp
		var found []string
		switch {
		case len(args) == 0:
			found = a.fromCache(cmd.Context(), servers, list)
			if len(found) == 0 {
				return cobra.AppendActiveHelp(nil, "Names are known once `mcpvisor tools` has run."), directive
			}
		case schema != nil:
			found = a.fromCache(cmd.Context(), servers, func(rt backend) []string {
				return pairCompletions(commands.FieldsOf(schema(rt, args[0])), args[1:], typed)
			})
			if !strings.Contains(typed, "=") {
				directive |= cobra.ShellCompDirectiveNoSpace
			}
		}
		return matching(typed, found), directive
	}
}

func toolCompletions(rt backend) []string {
	return collect(rt.Tools(), func(t commands.Tool) string { return withDescription(t.Name, t.Description) })
}

func promptCompletions(rt backend) []string {
	return collect(rt.Prompts(), func(p commands.Prompt) string { return withDescription(p.Name, p.Description) })
}

func pairCompletions(fields []commands.Field, given []string, typed string) (found []string) {
	for _, f := range fields {
		key := f.Name + "="
		used := slices.ContainsFunc(given, func(word string) bool { return strings.HasPrefix(word, key) })
		switch {
		case !strings.HasPrefix(typed, key) && (!used || f.Is("array")):
			found = append(found, withDescription(key, f.Description))
		case !strings.HasPrefix(typed, key):
		case f.Is("boolean"):
			found = append(found, key+"true", key+"false")
		default:
			found = append(found, collect(f.Choices, func(c commands.Choice) string { return text.Line(key + jsonx.Text(c.Value)) })...)
		}
	}
	// Shells put a completion on the command line unquoted, and these are a server's words.
	return keep(found, func(completion string) bool {
		word, _, _ := strings.Cut(completion, "\t")
		return shellQuote(word) == word
	})
}

func withDescription(name, description string) string {
	return cobra.CompletionWithDesc(text.Line(name), text.Cut(firstLine(description), 80))
}

func matching(typed string, completions []string) []string {
	return keep(completions, func(completion string) bool { return strings.HasPrefix(completion, typed) })
}
