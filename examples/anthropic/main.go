// Anthropic gives the tools of your MCP servers to the tool runner of Anthropic's Go SDK.
// The runner asks nobody before a call, so mcp.json allows only tools that read.
//
//	export ANTHROPIC_API_KEY=...
//	go run . "What is in this folder?"
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicmcp "github.com/anthropics/anthropic-sdk-go/v2/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func main() {
	file := flag.String("config", "mcp.json", "the MCP config file")
	model := flag.String("model", anthropic.ModelClaudeSonnet5_5, "the model's name")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: anthropic [-config FILE] [-model NAME] TASK")
		os.Exit(2)
	}
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	answer, err := run(ctx, supervisor.MCP().FromJSONFiles(*file), anthropic.NewClient(), *model, strings.Join(flag.Args(), " "))
	stop()
	if err != nil {
		log.Fatal(commands.Printable(err.Error()))
	}
	fmt.Println(commands.Printable(answer))
}

func run(ctx context.Context, servers *supervisor.Builder, client anthropic.Client, model, task string) (string, error) {
	rt, err := servers.RequireAll().Spawn(ctx)
	if err != nil {
		return "", err
	}
	defer rt.Close()

	tools, err := toolsOf(ctx, rt)
	if err != nil {
		return "", err
	}
	runner := client.Beta.Messages.NewToolRunner(tools, anthropic.BetaToolRunnerParams{
		BetaMessageNewParams: anthropic.BetaMessageNewParams{
			Model:     model,
			MaxTokens: 4096,
			Messages:  []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock(task))},
		},
		MaxIterations: 20,
	})
	last, err := runner.RunToCompletion(ctx)
	if err != nil {
		return "", err
	}
	var answer strings.Builder
	for _, block := range last.Content {
		answer.WriteString(block.Text)
	}
	return answer.String(), nil
}

// toolsOf is all the glue. Its session ends with the runtime.
func toolsOf(ctx context.Context, rt *supervisor.Runtime) ([]anthropic.BetaTool, error) {
	session, err := gateway.Connect(ctx, rt)
	if err != nil {
		return nil, err
	}
	listed, err := session.ListTools(ctx, nil)
	if err != nil {
		return nil, err
	}
	return anthropicmcp.NewBetaTools(listed.Tools, session)
}
