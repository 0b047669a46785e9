package oauth_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// A token that one process stores is there for the next, in its namespace only.
func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "tokens")
	defer os.RemoveAll(dir)
	open := func(user string) *oauth.Authorizer {
		return oauth.New(oauth.Options{
			Server:    config.Server{Name: "tracker", URL: "https://tracker.example/mcp"},
			Store:     oauth.NewFileStore(dir),
			Namespace: user,
		})
	}

	if err := open("user-1").Login(ctx, nil, &oauth2.Token{AccessToken: "opaque"}); err != nil {
		log.Fatal(err)
	}
	for _, user := range []string{"user-1", "user-2"} {
		token, _ := open(user).Token(ctx)
		fmt.Printf("%s: %q\n", user, token)
	}
	// Output:
	// user-1: "opaque"
	// user-2: ""
}

func ExampleBrowser() {
	ctx := context.Background()
	dir, _ := os.UserConfigDir()

	rt, err := supervisor.MCP().
		FromJSONFiles("mcp.json").
		WithOAuthHandler(oauth.Browser(os.Stderr)).
		WithTokenStore(oauth.NewFileStore(filepath.Join(dir, "myagent", "tokens")), "").
		Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	for _, status := range rt.Statuses() {
		if status.State == commands.NeedsAuth {
			if _, err := rt.Authenticate(ctx, status.Server); err != nil {
				log.Print(err)
			}
		}
	}
}

func ExampleCallback() {
	ctx, store, userID := context.Background(), oauth.NewFileStore("tokens"), "user-1"

	callback := oauth.NewCallback("https://chat.example/oauth/callback")
	http.Handle("/oauth/callback", callback)

	rt, err := supervisor.MCP().
		FromJSONFiles("mcp.json").
		WithOAuthHandler(callback).
		WithTokenStore(store, userID).
		Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	questions := rt.Elicitations()
	rt.Commands() <- commands.NewAuthenticate(ctx, "tracker")
	if q := <-questions; q.Login {
		fmt.Println("show a button that leads to", q.URL)
		<-q.Done()
	}
}

func ExampleWorkloadIdentity() {
	ctx := context.Background()
	var fetchJWT func(ctx context.Context, audience string) (string, error) // from your platform's SDK

	handler := oauth.WorkloadIdentity(func(ctx context.Context, server string) (string, error) {
		return fetchJWT(ctx, "https://login.example")
	})
	rt, err := supervisor.MCP().FromJSONFiles("mcp.json").WithOAuthHandler(handler).Spawn(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
}
