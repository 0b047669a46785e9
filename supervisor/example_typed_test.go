package supervisor_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

type (
	terms struct{ A, B int }
	total struct{ Sum int }
)

func newAdder(context.Context, config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "math"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add"}, func(_ context.Context, _ *mcp.CallToolRequest, in terms) (*mcp.CallToolResult, total, error) {
		return nil, total{in.A + in.B}, nil
	})
	return server, nil
}

func ExampleView_CallTyped() {
	ctx := context.Background()
	rt, err := supervisor.MCP().RegisterInMemoryServer("math", newAdder).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	var out total
	_, err = rt.CallTyped(ctx, "math__add", terms{A: 1, B: 2}, &out, commands.WithTimeout(2*time.Hour))
	fmt.Println(out.Sum, err)
	// Output: 3 <nil>
}
