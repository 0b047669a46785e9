package supervisor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func ExampleView_AwaitTask() {
	ctx := context.Background()
	rt, err := supervisor.MCP().FromJSONFiles("mcp.json").Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	res, err := rt.Call(ctx, "s__job", json.RawMessage(`{"key":"report"}`), commands.Detach())
	if err != nil {
		log.Fatal(err)
	}
	if res.Task == nil { // the server ran it without a task
		fmt.Println(res.Text())
		return
	}
	saved, err := json.Marshal(res.Task)
	if err != nil {
		log.Fatal(err)
	}
	rt.Close()

	later, err := supervisor.MCP().FromJSONFiles("mcp.json").Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer later.Close()
	var task commands.Task
	if err := json.Unmarshal(saved, &task); err != nil {
		log.Fatal(err)
	}
	res, err = later.AwaitTask(ctx, task)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
}
