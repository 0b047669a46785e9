package gateway_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// library lists "doc://both" and a resource of its own, and also has one that it does not list.
func library(_ context.Context, entry config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: entry.Name}, nil)
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "from " + entry.Name}}}, nil
	}
	for _, uri := range []string{"doc://both", "doc://" + entry.Name} {
		server.AddResource(&mcp.Resource{Name: uri, URI: uri}, read)
	}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if req, ok := req.(*mcp.ReadResourceRequest); ok && req.Params.URI == "doc://unlisted-"+entry.Name {
				return read(ctx, req)
			}
			return next(ctx, method, req)
		}
	})
	return server, nil
}

func TestEachURIGoesToItsServerWithinTheProfile(t *testing.T) {
	rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", library).RegisterInMemoryServer("b", library).WithServers(modernEntry("a")))
	r := serveRuntime(t, guarded(everything, gateway.Profile{Servers: words("b")}), rt)
	alice, bob := r.dial(t, dialing{token: aliceToken}), r.dial(t, dialing{token: bobToken})
	equal(t, "the list", alice.names("resources/list", "resources", "uri"), words("doc://a doc://both doc://b mcpvisor://b/doc://both"))
	for uri, want := range map[string][2]string{
		"doc://both":       {"from a", "from b"},
		"doc://a":          {"from a", "error -32602"},
		"doc://b":          {"from b", "from b"},
		"doc://unlisted-a": {"from a", "error -32602"},
		"doc://unlisted-b": {"from b", "from b"},
		"other://x":        {"error -32602", "error -32602"},
	} {
		contains(t, uri+" for alice", alice.do("resources/read", `"uri":"`+uri+`"`).String(), want[0])
		contains(t, uri+" for bob", bob.do("resources/read", `"uri":"`+uri+`"`).String(), want[1])
	}

	contains(t, "a resource behind a token", alice.do("resources/read", `"uri":"doc://a"`).String(), `"cacheScope":"private"`)
	open := serveRuntime(t, gateway.Config{}, rt)
	contains(t, "one with no token", open.dial(t, dialing{}).do("resources/read", `"uri":"doc://a"`).String(), `"cacheScope":"public"`)
	equal(t, "a legacy client's error", open.dial(t, dialing{legacy: true}).do("resources/read", `"uri":"other://x"`).String(), "error -32002: Resource not found")
}

func TestAReadGoesOnOnlyAfterNotFound(t *testing.T) {
	rows := func(_ context.Context, entry config.Server) (*mcp.Server, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: entry.Name}, nil)
		server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "row", URITemplate: "db://rows/{id}"},
			func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
				switch {
				case entry.Name == "b":
					return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "from b"}}}, nil
				case strings.HasSuffix(req.Params.URI, "slow"):
					return nil, errors.New("database timeout")
				}
				return nil, mcp.ResourceNotFoundError(req.Params.URI)
			})
		return server, nil
	}
	rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", rows).RegisterInMemoryServer("b", rows))
	c := serveRuntime(t, gateway.Config{}, rt).dial(t, dialing{})
	equal(t, "the list", c.names("resources/templates/list", "resourceTemplates", "name"), words("row row"))
	contains(t, "a row that the first lacks", c.do("resources/read", `"uri":"db://rows/1"`).String(), "from b")
	contains(t, "one that it fails on", c.do("resources/read", `"uri":"db://rows/slow"`).String(), "database timeout")
}

func TestASubscriptionToARemovedServerUndoesNobodyElses(t *testing.T) {
	r := serve(t, gateway.Config{}, onSDK("s"))
	early, late := r.dial(t, dialing{legacy: true}), r.dial(t, dialing{legacy: true})
	early.listen(testserver.NoteURI)
	_, err := r.rt.Remove(t.Context(), "s")
	must(t, err)
	early.expect("notifications/resources/list_changed")
	_, err = r.rt.Add(t.Context(), onSDK("s"))
	must(t, err)
	must(t, r.rt.Wait(t.Context()))
	late.listen(testserver.NoteURI)
	early.do("resources/unsubscribe", `"uri":"`+testserver.NoteURI+`"`)
	eventually(t, "an update", func() bool {
		late.call("s__touch", "")
		return late.unread("notifications/resources/updated") != nil
	})
}

func TestASubscriptionGetsTheUpdatesOfItsSubResources(t *testing.T) {
	server := testserver.Script{Legacy: true}.SDK()
	suffixes := make(chan string, 2)
	server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if update, ok := req.GetParams().(*mcp.ResourceUpdatedNotificationParams); ok {
				update.URI += <-suffixes
			}
			return next(ctx, method, req)
		}
	})
	factory := func(context.Context, config.Server) (*mcp.Server, error) { return server, nil }
	c := serveRuntime(t, gateway.Config{}, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", factory).WithServers(modernEntry("s")))).dial(t, dialing{legacy: true})
	c.listen(testserver.NoteURI)
	for _, suffix := range []string{"book", "/1"} {
		suffixes <- suffix
		c.call("s__touch", "")
	}
	equal(t, "the first update", string(c.expect("notifications/resources/updated").Params), `{"uri":"`+testserver.NoteURI+`/1"}`)
}
