// Quickstart starts the servers of mcp.json, lists their tools and calls one.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/supervisor"
)

func main() {
	ctx := context.Background()
	rt, err := supervisor.MCP().FromJSONFiles("mcp.json").RequireAll().Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	for _, tool := range rt.Tools() {
		fmt.Println(tool.Name)
	}
	res, err := rt.Call(ctx, "files__list_directory", []byte(`{"path": "."}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.Text())
}
