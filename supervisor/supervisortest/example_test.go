package supervisortest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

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
