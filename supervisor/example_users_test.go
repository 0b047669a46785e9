package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// newCart returns a server that keeps a count between calls.
func newCart(context.Context, config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "cart"}, nil)
	items := 0
	mcp.AddTool(server, &mcp.Tool{Name: "add"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		items++
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(items, " in the cart")}}}, nil, nil
	})
	return server, nil
}

func ExampleRuntime_User() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("cart", newCart).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	add := func(chat *supervisor.View) {
		res, err := chat.Call(ctx, "cart__add", nil)
		switch {
		case errors.Is(err, commands.ErrStateLost):
			fmt.Println("start the job again") // and not just this call
		case err != nil:
			fmt.Println(err)
		default:
			fmt.Println(res.Text())
		}
	}

	first := rt.User("user-1").Session("chat-1")
	second := rt.User("user-2").Session("chat-1")
	add(first)  // 1 in the cart
	add(first)  // 2 in the cart
	add(second) // 1 in the cart

	_, _ = first.Restart(ctx, "cart")
	add(first)
	// Output:
	// 1 in the cart
	// 2 in the cart
	// 1 in the cart
	// start the job again
}
