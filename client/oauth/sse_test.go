package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// serveSSE starts a server on the HTTP+SSE transport that wants issuer's tokens.
func serveSSE(t *testing.T, issuer *authtest.Issuer, path string) (url string) {
	tools := mcp.NewServer(&mcp.Implementation{Name: "old", Version: "1"}, nil)
	hello := &mcp.Tool{Name: "hello", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(tools, hello, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "hello"}}}, nil, nil
	})
	events := mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return tools }, nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		origin := "http://" + req.Host
		switch _, known := issuer.Scopes(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), origin+path); {
		case req.URL.Path == "/metadata":
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"resource":%q,"authorization_servers":[%q]}`, origin+path, issuer.URL)
		case !known:
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+origin+`/metadata", scope="read"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			events.ServeHTTP(w, req)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + path
}

func TestLoginAndRefreshOverSSE(t *testing.T) {
	for name, path := range map[string]string{"tried first": "/sse", "as the fallback": "/events"} {
		t.Run(name, func(t *testing.T) {
			issuer := authtest.NewIssuer(t)
			entry := config.Server{Name: "old", URL: serveSSE(t, issuer, path)}
			rt, err := supervisor.MCP().WithServers(entry).WithOAuthHandler(authtest.Person()).Spawn(t.Context())
			must(t, err)
			defer rt.Close()
			hello := func() error {
				_, err := rt.Call(t.Context(), "old__hello", nil)
				return err
			}
			wantNeedsAuth := func() {
				t.Helper()
				if err := hello(); !errors.Is(err, commands.ErrNeedsAuth) || !errors.Is(err, commands.ErrNotSent) {
					t.Fatalf("got %v, want a call that was not sent for want of a login", err)
				}
			}
			login := func() {
				t.Helper()
				_, err := rt.Authenticate(t.Context(), "old")
				must(t, err)
				must(t, hello())
			}

			wantNeedsAuth()
			login()
			issuer.ExpireAccess()
			must(t, hello())
			wantCount(t, issuer, "refresh_token", 1)
			issuer.RevokeAll()
			wantNeedsAuth()
			login()
		})
	}
}
