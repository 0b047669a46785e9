package gateway_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func Example() {
	ctx := context.Background()
	rt, err := gateway.Prepare(supervisor.MCP()).RegisterInMemoryServer("notes", testserver.Factory).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	cfg := gateway.Config{Authorization: &gateway.Authorization{
		Profiles: map[string]gateway.Profile{"reader": {Servers: []string{"notes"}}},
		Callers:  []gateway.Rule{{Local: true, Profile: "reader"}},
	}}
	gw, err := gateway.NewServer(ctx, rt, cfg)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := cfg.Listen(":0")
	if err != nil {
		log.Fatal(err)
	}
	web := gateway.NewHTTPServer(gw)
	go func() { _ = web.Serve(listener) }()
	defer func() {
		_ = gw.Shutdown(ctx) // first, so that open questions can still be answered
		_ = web.Shutdown(ctx)
	}()

	printTools(ctx, "http://"+listener.Addr().String()+"/mcp")
	// Output:
	// notes__echo
	// notes__sleep
}

func printTools(ctx context.Context, url string) {
	client := mcp.NewClient(&mcp.Implementation{Name: "example", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tool.Name)
	}
}

func ExampleWithTLS() {
	ctx := context.Background()
	rt, err := gateway.Prepare(supervisor.MCP()).FromJSONFiles("mcp.json").Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	var cfg gateway.Config
	listener, err := cfg.Listen(":8443")
	if err != nil {
		log.Fatal(err)
	}

	gw, err := gateway.NewServer(ctx, rt, cfg, gateway.WithTLS("cert.pem", "key.pem"))
	if err != nil {
		log.Fatal(err)
	}
	admin, err := gateway.ListenAdmin(":9090")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Print(gateway.NewAdminServer(gw).Serve(admin)) }()
	log.Print(gateway.NewHTTPServer(gw).ServeTLS(listener, "", ""))
}
