package supervisortest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func Example() {
	ctx := context.Background()
	bank := supervisortest.NewServer("bank", "pay")
	rt, err := supervisortest.Connect(supervisor.MCP(), bank).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	bank.CrashInNextCall()
	_, err = rt.Call(ctx, "bank__pay", nil)
	fmt.Println("may have paid:", errors.Is(err, commands.ErrOutcomeUnknown), "- runs:", len(bank.Calls()))

	bank.AskInNextCall(commands.Question{Message: "Pay again?"})
	_, err = rt.Call(ctx, "bank__pay", nil, commands.OnElicitation((*commands.Elicitation).Decline))
	fmt.Println("answer:", bank.Calls()[1].Answer.Action, err)

	bank.RequireLogin()
	_, err = rt.Call(ctx, "bank__pay", nil)
	fmt.Println("needs a login:", errors.Is(err, commands.ErrNeedsAuth))
	status, err := rt.Authenticate(ctx, "bank")
	fmt.Println(status.State, err)
	// Output:
	// may have paid: true - runs: 1
	// answer: decline <nil>
	// needs a login: true
	// connected <nil>
}

func ExampleConnect() {
	ctx := context.Background()
	production := supervisor.MCP().FromJSON([]byte(`{"mcpServers": {
		"bank": {"command": "bank-server", "prefix": "money", "denyTools": ["close_*"]},
		"mail": {"url": "https://mail.example/mcp"}
	}}`))

	bank := supervisortest.NewServer("bank", "pay", "close_account")
	rt, err := supervisortest.Connect(production, bank).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	for _, tool := range rt.Tools() {
		fmt.Println(tool.Name)
	}
	mail, _ := rt.Status("mail") // it is not faked, and so was not contacted
	fmt.Println("mail:", mail.State)
	// Output:
	// money__pay
	// mail: failed
}

func ExampleNewLegacyServer() {
	ctx := context.Background()
	cart := supervisortest.NewLegacyServer("cart")
	defer cart.Close()
	cart.AddTool(&mcp.Tool{Name: "add"}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		items := fmt.Sprint(len(cart.History(req)), " in the cart")
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: items}}}, nil
	})
	rt, err := supervisortest.Connect(supervisor.MCP(), cart).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	add := func(user string) {
		result, err := rt.User(user).Call(ctx, "cart__add", nil)
		switch {
		case errors.Is(err, commands.ErrStateLost):
			fmt.Println(user, "is told that the cart is gone")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println(user, "has", result.Text())
		}
	}
	add("ann")
	add("ann")
	add("bob")
	cart.Crash()
	add("ann")
	add("ann")
	// Output:
	// ann has 1 in the cart
	// ann has 2 in the cart
	// bob has 1 in the cart
	// ann is told that the cart is gone
	// ann has 1 in the cart
}
