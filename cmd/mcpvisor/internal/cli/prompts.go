package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

func (a *app) promptsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "prompts [SERVER...]", Short: "List the prompts", ValidArgsFunction: a.completeServers}
	from := refreshFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		servers, err := a.load(cmd.Context(), a.named(args...))
		if err != nil {
			return err
		}
		return a.run(cmd.Context(), servers, from(), func(rt backend) error {
			if err := list(a, "prompts", rt.Prompts(), a.promptRow); err != nil {
				return err
			}
			return a.reportTrouble(rt)
		})
	}
	return cmd
}

func (a *app) promptRow(p commands.Prompt) []string {
	return []string{a.out.paint(bold, p.Name), promptUsage(p), firstLine(p.Description)}
}

func promptUsage(p commands.Prompt) string {
	return text.Line(strings.Join(collect(p.Arguments, func(arg commands.PromptArgument) string {
		if arg.Required {
			return arg.Name + "="
		}
		return "[" + arg.Name + "=]"
	}), " "))
}

// list prints items as a table, or as JSON under the key kind.
func list[T any](a *app, kind string, items []T, row func(T) []string) error {
	if a.json {
		return a.out.json(map[string][]T{kind: append([]T{}, items...)})
	}
	a.out.table(collect(items, row))
	if len(items) == 0 {
		a.note("There are no %s.", kind)
	}
	return nil
}

func (a *app) promptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "prompt NAME [JSON | key=value ...]", Short: "Fill in a prompt, and print it",
		Args: takes(1, -1), ValidArgsFunction: a.completeFirst(promptCompletions, promptSchema),
	}
	return a.requesting(cmd, func(ctx context.Context, r *request, args []string) error {
		return a.withOwner(ctx, "prompt", args[0], live, promptNames, func(rt backend) error {
			return r.prompt(ctx, rt, args[0], args[1:])
		})
	})
}

func promptNames(rt backend) []string {
	return collect(rt.Prompts(), func(p commands.Prompt) string { return p.Name })
}

func findPrompt(rt backend, name string) commands.Prompt {
	prompts := rt.Prompts()
	if i := slices.IndexFunc(prompts, func(p commands.Prompt) bool { return p.Name == name }); i >= 0 {
		return prompts[i]
	}
	return commands.Prompt{}
}

// promptSchema describes a prompt's arguments as a tool's would be.
func promptSchema(rt backend, name string) json.RawMessage {
	return fmt.Appendf(nil, `{"properties":%s}`, jsonx.Object(collect(findPrompt(rt, name).Arguments, func(arg commands.PromptArgument) jsonx.Member {
		return jsonx.Member{Key: arg.Name, Value: fmt.Appendf(nil, `{"type":"string","description":%s}`, jsonx.Quote(arg.Description))}
	})))
}

func (r *request) prompt(ctx context.Context, rt backend, name string, words []string) error {
	prompt := findPrompt(rt, name)
	usage := strings.TrimSpace("Usage: " + r.commandLine("prompt", name) + " " + promptUsage(prompt))
	raw, err := r.arguments(ctx, promptSchema(rt, name), words, usage)
	if err != nil {
		return err
	}
	members, _ := jsonx.Members(raw)
	args := map[string]string{}
	for _, m := range members {
		args[m.Key] = jsonx.Text(m.Value)
	}
	for _, arg := range prompt.Arguments {
		if _, given := args[arg.Name]; arg.Required && !given {
			return misuse(fmt.Errorf("%s needs the argument %q", name, arg.Name), usage)
		}
	}

	var res *commands.PromptResult
	err = r.do(ctx, name, func(ctx context.Context, opts ...commands.CallOption) (err error) {
		res, err = rt.GetPrompt(ctx, name, args, opts...)
		return err
	})
	if err != nil {
		return r.requestFailed(rt, prompt.Server, err)
	}
	messages := res.Messages()
	turns := collect(keep(messages, func(m commands.PromptMessage) bool { return m.Content.Text != "" }), func(m commands.PromptMessage) string {
		if len(messages) == 1 {
			return m.Content.Text
		}
		return m.Role + ": " + m.Content.Text
	})
	return r.deliver(prompt.Server, res.Raw, strings.Join(turns, "\n\n"), collect(messages, func(m commands.PromptMessage) commands.Content { return m.Content }))
}
