package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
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

func ExampleMCP() {
	ctx := context.Background()
	rt, err := supervisor.MCP().
		RegisterInMemoryServer("greeter", newGreeter). // a factory, called again on each restart
		FromJSONFiles("base.json", "overrides.json").  // on a name collision the last file wins
		WithRoots(".").
		Spawn(ctx) // ctx bounds the start only; Close ends the runtime
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
}

func ExampleRuntime_Call() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("greeter", newGreeter).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	res, err := rt.Call(ctx, "greeter__wave", json.RawMessage(`{"name":"world"}`),
		commands.OnProgress(func(p commands.Progress) { fmt.Println(p.Done, "of", p.Total) }))
	switch {
	case errors.Is(err, commands.ErrNotSent):
		fmt.Println("it did not run:", err)
	case errors.Is(err, commands.ErrOutcomeUnknown):
		fmt.Println("it may have run:", err)
	case err != nil:
		fmt.Println("the server refused:", err)
	default:
		fmt.Println(res.Text(), res.IsError)
	}
	// Output: it did not run: greeter__wave: not sent: unknown tool
}

func ExampleRuntime_Elicitations() {
	ctx := context.Background()
	rt, err := supervisor.MCP().FromJSONFiles("mcp.json").Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	statuses := rt.WatchStatus(ctx)
	for {
		select {
		case question := <-rt.Elicitations():
			if err := question.Accept(map[string]bool{"confirm": true}); err != nil {
				question.Decline() // an invalid answer leaves it open
			}
		case change, open := <-statuses:
			if !open {
				return
			}
			fmt.Println(change.Server, "is", change.State)
		}
	}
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
