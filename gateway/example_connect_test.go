package gateway_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func ExampleConnect() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("notes", testserver.Factory).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	session, err := gateway.Connect(ctx, rt)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	res, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "notes__echo", Arguments: map[string]any{"text": "hello"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Content[0].(*mcp.TextContent).Text)
	// Output: hello
}

func ExampleConnect_user() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("notes", testserver.Factory).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	session, err := gateway.Connect(ctx, rt.User("ann").Session("chat-1"),
		commands.OnProgress(func(p commands.Progress) { fmt.Println(p.Done, "of", p.Total) }),
		commands.OnElicitation(func(question *commands.Elicitation) {
			fmt.Println(question.Owner.User, "is asked:", question.Message)
			question.Decline()
		}))
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()

	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "notes__ask", Arguments: map[string]any{"text": "Your name?"}})
	if err != nil {
		log.Fatal(err)
	}
	// Output: ann is asked: Your name?
}
