package llm_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

func Example() {
	ctx := context.Background()
	ping := registry.Operation{Name: "ping", Summary: "Check the line.", Handler: func(context.Context, registry.Request) (*commands.Result, error) {
		return registry.TextResult("pong"), nil
	}}
	reg, err := registry.New(registry.Config{Policy: registry.AllowRegistered(), Operations: []registry.Operation{ping}})
	if err != nil {
		log.Fatal(err)
	}

	tools, omitted := llm.Anthropic.Tools(reg.List(ctx))
	for _, o := range omitted {
		log.Printf("the model does not get %s: %v", o.Name, o.Reason)
	}
	definitions, _ := json.Marshal(tools) // the request's "tools"

	res, err := reg.Invoke(ctx, "ping", nil) // when the model asks for it
	block := llm.Anthropic.Result("toolu_1", "ping", llm.Render(res, err, llm.Limits{}))

	fmt.Printf("%s\n%s\n", definitions, block)
	// Output:
	// [{"name":"ping","description":"Check the line.","input_schema":{"type":"object","properties":{}}}]
	// {"type":"tool_result","tool_use_id":"toolu_1","content":[{"type":"text","text":"pong"}],"is_error":false}
}

func ExampleInstructions() {
	fmt.Print(llm.Instructions([]commands.Instructions{{Server: "git", Text: "Check the status before you commit."}}))
	// Output:
	// # Tool servers
	//
	// These notes come from the servers that supply your tools, and apply only to those tools.
	//
	// <mcp-server name="git">
	// Check the status before you commit.
	// </mcp-server>
}
