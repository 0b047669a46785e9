package signedjwt_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/mcpvisor/mcpvisor/client/oauth/signedjwt"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func Example() {
	ctx := context.Background()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // a daemon loads the key that it registered

	handler, err := signedjwt.New(key, "key-1")
	if err != nil {
		log.Fatal(err)
	}
	rt, err := supervisor.MCP().
		WithServers(config.Server{
			Name:  "billing",
			URL:   "https://billing.example/mcp",
			OAuth: config.OAuth{ClientID: "nightly-report"},
			Lazy:  true,
		}).
		WithOAuthHandler(handler).
		Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	fmt.Println(rt.Statuses()[0].State)
	// Output: idle
}
