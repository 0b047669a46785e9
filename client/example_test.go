package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/transport"
)

func Example() {
	ctx := context.Background()
	server := config.Server{Name: "demo", Transport: config.InMemory}
	session, err := client.Connect(ctx, server, client.Options{Options: transport.Options{Factory: testserver.Factory}})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close(commands.ErrClosed)

	listing, err := session.List(ctx, client.Listing{})
	if err != nil {
		log.Fatal(err)
	}
	version := session.InitializeResult().ProtocolVersion
	echo := client.NewCatalogue(server, version, listing).Tool("demo__echo")
	raw, err := session.Do(&client.Call{Context: ctx, Tool: echo, Arguments: json.RawMessage(`{"text":"hello"}`)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(version, commands.NewResult(raw).Text())
	// Output: 2025-11-25 hello
}
