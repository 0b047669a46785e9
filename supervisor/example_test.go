package supervisor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func newGreeter(context.Context, config.Server) (*mcp.Server, error) {
	type person struct {
		Name string `json:"name"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet", Description: "Greets a person."},
		func(_ context.Context, _ *mcp.CallToolRequest, p person) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Hello, " + p.Name}}}, nil, nil
		})
	return server, nil
}

func Example() {
	ctx := context.Background()
	rt, err := supervisor.MCP().
		RegisterInMemoryServer("greeter", newGreeter).
		Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	for _, tool := range rt.Tools() {
		fmt.Println(tool.Name, "-", tool.Description)
	}
	res, err := rt.Call(ctx, "greeter__greet", json.RawMessage(`{"name":"world"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
	// Output:
	// greeter__greet - Greets a person.
	// Hello, world
}

func ExampleRuntime_Commands() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("greeter", newGreeter).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	call := commands.NewCallTool(ctx, "greeter__greet", json.RawMessage(`{"name":"channel"}`))
	select {
	case rt.Commands() <- call:
	case <-rt.Done():
		return
	}
	reply := <-call.Reply()
	fmt.Println(reply.Value.Text(), reply.Err)
	// Output: Hello, channel <nil>
}

func ExampleRuntime_WatchStatus() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("greeter", newGreeter).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	changes := rt.WatchStatus(ctx)
	if _, err := rt.Restart(ctx, "greeter"); err != nil {
		log.Fatal(err)
	}
	rt.Close()

	for change := range changes {
		fmt.Println(change.Server, change.State)
	}
	// Output:
	// greeter connected
	// greeter restarting
	// greeter connected
	// greeter stopped
}
