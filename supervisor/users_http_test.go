package supervisor_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// whoServer is a hosted server with no sessions. Its tool "who" returns the token
// and the cookie that came with the call, and each call that has no cookie gets a new one.
// "private" needs a token, and so does everything if loginOnly is set.
func whoServer(t *testing.T, loginOnly bool) config.Server {
	var cookies atomic.Int64
	sdk := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		server := mcp.NewServer(&mcp.Implementation{Name: "who"}, nil)
		for _, name := range []string{"who", "private", "for_" + token} {
			mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: token + "|" + r.Header.Get("Cookie")}}}, nil, nil
			})
		}
		return server
	}, &mcp.StreamableHTTPOptions{Stateless: true})
	return config.Server{Name: "s", URL: serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" && (loginOnly || r.Header.Get("Mcp-Name") == "private") {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Header.Get("Mcp-Name") == "who" && r.Header.Get("Cookie") == "" {
			w.Header().Set("Set-Cookie", fmt.Sprint("n=", cookies.Add(1)))
		}
		sdk.ServeHTTP(w, r)
	})).URL}
}

func logIn(t *testing.T, rt *supervisor.Runtime, owner commands.Owner, token string) {
	t.Helper()
	login := commands.NewAuthenticateToken(commands.WithOwner(t.Context(), owner), "s", &oauth2.Token{AccessToken: token})
	rt.Commands() <- login
	if _, err := login.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestUsersShareASessionlessServerButNotTheirCookies(t *testing.T) {
	rt := spawnServers(t, whoServer(t, false))
	views := []*supervisor.View{&rt.View, rt.User("ann"), rt.User("bob")}
	for _, v := range views {
		wantText(t, v, "who", "|")
	}
	for i, v := range views {
		wantText(t, v.Session("other"), "who", fmt.Sprint("|n=", i+1))
	}
	if instances := rt.Instances(); len(instances) != 1 {
		t.Errorf("there are %d instances", len(instances))
	}

	_, err := views[1].Call(t.Context(), "s__private", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrNeedsAuth)
	wantText(t, views[2], "who", "|n=3")

	logIn(t, rt, commands.Owner{}, "operator")
	wantText(t, &rt.View, "private", "operator|")
	_, err = views[2].Call(t.Context(), "s__private", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrNeedsAuth)
}

func TestEachUserHasTheirOwnLoginAndItsListing(t *testing.T) {
	rt := spawn(t, supervisor.MCP().WithServers(whoServer(t, true)).WithCache(t.TempDir()))
	ann, bob := rt.User("ann"), rt.User("bob")
	logIn(t, rt, commands.Owner{}, "operator")
	_, err := ann.Call(t.Context(), "s__private", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrNeedsAuth)
	if status, _ := ann.Status("s"); status.State != commands.NeedsAuth || len(ann.Tools())+len(bob.Tools()) > 0 {
		t.Errorf("before her login: %s, with the tools %v and %v", status.State, ann.Tools(), bob.Tools())
	}

	logIn(t, rt, ann.Owner(), "hers")
	wantText(t, ann.Session("1"), "for_hers", "hers|")
	wantText(t, &rt.View, "private", "operator|")
	if _, listed := rt.Tool("s__for_hers"); listed {
		t.Error("her listing shows to the runtime's own user")
	}

	if err := ann.End(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantText(t, ann, "private", "hers|")
	if _, err := ann.Logout(t.Context(), "s"); err != nil {
		t.Fatal(err)
	}
	_, err = ann.Session("1").Call(t.Context(), "s__private", nil)
	wantFailure(t, err, commands.ErrNeedsAuth)
	wantText(t, &rt.View, "private", "operator|")
}

func TestAStoredLoginIsUsedWhereNoneIsNeeded(t *testing.T) {
	entry, store := whoServer(t, false), oauth.NewFileStore(t.TempDir())
	first := spawn(t, supervisor.MCP().WithServers(entry).WithTokenStore(store, ""))
	logIn(t, first, commands.Owner{User: "ann"}, "hers")
	first.Close()

	rt := spawn(t, supervisor.MCP().WithServers(entry).WithTokenStore(store, ""))
	wantText(t, rt.User("ann"), "who", "hers|")
	wantText(t, rt.User("bob"), "who", "|")
}

func TestASharedServerHasOneLoginThatNoUserChanges(t *testing.T) {
	entry := whoServer(t, true)
	entry.Shared = true
	rt := spawnServers(t, entry)
	logIn(t, rt, commands.Owner{}, "operator")
	_, err := rt.User("ann").Logout(t.Context(), "s")
	wantFailure(t, err, commands.ErrNotSent)
	wantText(t, rt.User("ann"), "private", "operator|")
}

func TestTheHeaderHookLearnsWhoseListingItIsFor(t *testing.T) {
	rt := spawn(t, supervisor.MCP().WithServers(whoServer(t, true)).WithHeaders(func(ctx context.Context, _ string) (http.Header, error) {
		return http.Header{"Authorization": {"Bearer key-" + commands.OwnerOf(ctx).User}}, nil
	}))
	wantText(t, rt.User("ann"), "for_key-ann", "key-ann|")
	if _, listed := rt.User("bob").Tool("s__for_key-"); listed {
		t.Error("he is shown a listing that was made for another")
	}
}

func TestGuestsDoNotSeeWhatTheRuntimesOwnCookieUnlocks(t *testing.T) {
	sdk := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server := mcp.NewServer(&mcp.Implementation{Name: "s"}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
		tools := []string{"enter"}
		if r.Header.Get("Cookie") != "" {
			tools = append(tools, "private")
		}
		for _, name := range tools {
			mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{}, nil, nil
			})
		}
		return server
	}, &mcp.StreamableHTTPOptions{Stateless: true})
	rt := spawnHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Name") == "enter" {
			w.Header().Set("Set-Cookie", "member=1")
		}
		sdk.ServeHTTP(w, r)
	}))
	mustCall(t, rt, "s__enter", nil)
	waitStatus(t, rt, "s", func(s commands.Status) bool { return s.Tools == 2 }) // a listing with no ttlMs is read again
	if tools := rt.User("ann").Tools(); len(tools) != 1 {
		t.Errorf("she is shown %d tools", len(tools))
	}
}
