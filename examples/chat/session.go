package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const help = `/tools [QUERY]            list or search the tools
/tool NAME [key=value…]   call one; a JSON object works too
/restart SERVER           stop it and start it again
/login SERVER             log in to a hosted server
Tab completes, Up recalls a line, Esc stops an answer or a call, PgUp scrolls, Ctrl-C quits.`

// session does what the person types, one line at a time, off the UI's goroutine.
type session struct {
	rt    *supervisor.Runtime
	tools *registry.Registry
	model model
	send  func(tea.Msg)

	messages []message  // the conversation with the model
	keeper   llm.Keeper // holds long results, for the model to read in parts
}

func (s *session) do(ctx context.Context, line string) error {
	command, rest := firstWord(line)
	switch {
	case command == "/tools" && rest == "":
		s.send(entry{result, cmp.Or(strings.Join(s.toolNames(), "\n"), "There are no tools yet.")})
		return nil
	case command == "/tools":
		return s.search(ctx, rest)
	case command == "/tool" && rest != "":
		return s.callTyped(ctx, rest)
	case command == "/restart" && rest != "":
		return s.showState(s.rt.Restart(ctx, rest))
	case command == "/login" && rest != "":
		return s.showState(s.rt.Authenticate(ctx, rest))
	case strings.HasPrefix(command, "/"):
		s.send(entry{faint, help})
		return nil
	case s.model.name == "":
		return errors.New("there is no model: start the chat with -model, or call a /tool yourself")
	}
	return s.converse(ctx, line)
}

func (s *session) showState(status commands.Status, err error) error {
	if err == nil {
		s.send(entry{result, describe(status)})
	}
	return err
}

func firstWord(line string) (word, rest string) {
	word, rest, _ = strings.Cut(line, " ")
	return word, strings.TrimSpace(rest)
}

func (s *session) toolNames() (names []string) {
	for _, tool := range s.rt.Tools() {
		names = append(names, tool.Name)
	}
	return names
}

func (s *session) search(ctx context.Context, query string) error {
	page, err := s.tools.Search(ctx, registry.Query{Text: query})
	for _, hit := range slices.Backward(page.Hits) { // the best ends up nearest the prompt
		s.send(entry{plain, hit.Name})
		s.send(entry{result.Faint(true), hit.Summary})
	}
	if len(page.Hits) == 0 {
		return cmp.Or(err, errors.New("no tool matches: /tools lists them all"))
	}
	return nil
}

// callTyped runs the person's own call, which needs no confirming.
func (s *session) callTyped(ctx context.Context, line string) error {
	name, rest := firstWord(line)
	if _, listed := s.rt.Tool(name); !listed {
		_ = s.rt.Wait(ctx) // its server may still be starting
	}
	op, ok := s.rt.Operation(name)
	if !ok {
		return fmt.Errorf("unknown tool %q: /tools lists them", name)
	}
	args, err := parseArguments(op.InputSchema, rest)
	if err != nil {
		return err
	}
	res, err := op.Call(ctx, args, s.showProgress(name))
	s.showResult(res, err, llm.Limits{})
	return nil
}

// callForModel returns a failure to the model too, which can often correct its call.
func (s *session) callForModel(ctx context.Context, tools *registry.Registry, name, args string) llm.Content {
	s.send(entry{faint, fmt.Sprintf("→ %s %.200s", name, args)})
	res, err := tools.Invoke(ctx, name, json.RawMessage(args), s.showProgress(name))
	s.showResult(res, err, llm.Limits{Text: 400})
	return s.keeper.Render(ctx, res, err)
}

func (s *session) showProgress(name string) commands.CallOption {
	s.send(doing(name))
	return commands.OnProgress(func(p commands.Progress) {
		done := fmt.Sprint(p.Done)
		if p.Total > 0 {
			done = fmt.Sprintf("%.0f%%", 100*p.Done/p.Total)
		}
		s.send(doing(done + " " + name + " " + p.Message))
	})
}

// showResult shows what a model would get, and then the text that is only for the person.
func (s *session) showResult(res *commands.Result, err error, limits llm.Limits) {
	content := llm.Render(res, err, limits)
	style := result
	if content.IsError {
		style = wrong
	}
	s.send(entry{style, content.String()})
	if res == nil {
		return
	}
	for _, block := range res.Content() {
		if block.UserOnly && block.Text != "" {
			s.send(entry{style, block.Text})
		}
	}
}
