// Agent lets a model use the tools of your MCP servers until it has an answer.
// It asks before it runs a tool that is not read-only.
//
//	export OPENAI_API_KEY=... OPENAI_BASE_URL=...   # any compatible endpoint
//	go run . -config mcp.json -model NAME "What is in README.md?"
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/openai/openai-go/v3"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func main() {
	file := flag.String("config", "", "the MCP config file")
	model := flag.String("model", "", "the model's name at the endpoint")
	flag.Parse()
	if *file == "" || *model == "" || flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: agent -config FILE -model NAME TASK")
		os.Exit(2)
	}
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	answer, err := run(ctx, supervisor.MCP().FromJSONFiles(*file), openai.NewClient(), *model, strings.Join(flag.Args(), " "), newTerminal(os.Stdin, os.Stderr))
	stop()
	if err != nil {
		log.Fatal(printable(err.Error()))
	}
	fmt.Println(printable(answer))
}

func run(ctx context.Context, servers *supervisor.Builder, client openai.Client, model, task string, user *terminal) (string, error) {
	rt, err := servers.OnElicitation(user.ask).Spawn(ctx)
	if err != nil {
		return "", err
	}
	defer rt.Close()
	for _, status := range rt.Statuses() {
		if status.State == commands.Failed || status.State == commands.NeedsAuth {
			user.say("%s is %s: %v", status.Server, status.State, status.Cause)
		}
	}

	var keeper llm.Keeper // lets the model read what is cut from a long result
	tools, err := registry.New(registry.Config{
		Operations:    []registry.Operation{keeper.Operation()},
		Policy:        registry.AllowRegistered().Confirm(),
		Source:        rt.Source(),
		OnElicitation: user.ask,
	})
	if err != nil {
		return "", err
	}
	a := agent{client: client, model: model, tools: tools, keeper: &keeper, user: user}
	return a.solve(ctx, llm.Instructions(rt.Instructions()), task)
}
