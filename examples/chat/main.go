// Chat is a terminal chat that shows how a UI consumes a runtime's channels:
// live server states, tool progress, and servers' questions as forms. A model's
// answer shows as it streams.
//
//	go run ./examples/chat -config mcp.json               # /tool commands only
//	export OPENAI_BASE_URL=... OPENAI_API_KEY=...         # any compatible endpoint
//	go run ./examples/chat -config mcp.json -model NAME
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"

	tea "charm.land/bubbletea/v2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func main() {
	file := flag.String("config", "", "the MCP config file")
	name := flag.String("model", "", "a model at $OPENAI_BASE_URL; without one there are only commands")
	flag.Parse()
	if *file == "" {
		fmt.Fprintln(os.Stderr, "usage: chat -config FILE [-model NAME]")
		os.Exit(2)
	}
	m := model{name: *name, url: cmp.Or(os.Getenv("OPENAI_BASE_URL"), "https://api.openai.com/v1"), key: os.Getenv("OPENAI_API_KEY")}
	if err := run(*file, m); err != nil {
		fmt.Fprintln(os.Stderr, "chat:", commands.Printable(err.Error()))
		os.Exit(1)
	}
}

func run(file string, m model) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	rt, err := supervisor.MCP().
		FromJSONFiles(file).
		WithOAuthHandler(oauth.Elicit()). // a login arrives as one more question
		WithStartWait(0).                 // the screen is up while servers start
		Spawn(ctx)
	if err != nil {
		return err
	}
	defer rt.Close()

	s := &session{rt: rt, model: m}
	program := tea.NewProgram(newUI(ctx, s))
	s.send = program.Send
	// The model needs the person's permission for a tool that is not read-only.
	s.tools, err = registry.New(registry.Config{
		Policy:        registry.AllowRegistered().Confirm(),
		Source:        rt.Source(),
		Operations:    []registry.Operation{s.keeper.Operation()},
		OnElicitation: func(question *commands.Elicitation) { program.Send(question) },
	})
	if err != nil {
		return err
	}
	go forward(ctx, rt, program.Send)
	_, err = program.Run()
	return err
}

// forward turns the runtime's channels into messages for the UI.
func forward(ctx context.Context, rt *supervisor.Runtime, send func(tea.Msg)) {
	questions, statuses, tools := rt.Elicitations(), rt.WatchStatus(ctx), rt.WatchTools(ctx)
	for open := true; open; {
		var msg tea.Msg
		select {
		case msg = <-questions:
		case msg, open = <-statuses:
		case msg, open = <-tools:
		}
		if open {
			send(msg)
		}
	}
}
