package gateway_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
)

const (
	knowsApps = `{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}}`
	clockView = "ui://clock/page.html"
)

// clockApp has a view that it does not list.
func clockApp(_ context.Context, entry config.Server) (*mcp.Server, error) {
	declared := &mcp.ServerCapabilities{Resources: &mcp.ResourceCapabilities{}, Extensions: map[string]any{"io.modelcontextprotocol/ui": map[string]any{}}}
	server := mcp.NewServer(&mcp.Implementation{Name: entry.Name}, &mcp.ServerOptions{Capabilities: declared})
	addNamingTool(server, entry.Name, "show", mcp.Meta{"ui": map[string]any{"resourceUri": clockView, "visibility": words("model")}})
	addNamingTool(server, entry.Name, "tick", mcp.Meta{"ui": map[string]any{"visibility": words("app")}})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			if req, ok := req.(*mcp.ReadResourceRequest); ok && req.Params.URI == clockView {
				return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: clockView, Text: "page of " + entry.Name}}}, nil
			}
			return next(ctx, method, req)
		}
	})
	return server, nil
}

func TestAnAppsPageWorks(t *testing.T) {
	r := serveRuntime(t, guarded(everything, gateway.Profile{Servers: words("b"), Tools: words("*")}), madeBy(t, clockApp, "a", "b"))
	for _, legacy := range []bool{false, true} {
		bob := r.dial(t, dialing{token: bobToken, legacy: legacy, capabilities: knowsApps})
		contains(t, "the handshake", bob.greeting.String(), `"io.modelcontextprotocol/ui":{}`)
		contains(t, "the view", bob.do("resources/read", `"uri":"`+clockView+`"`).String(), "page of b")
		equal(t, "the tools", bob.tools(), words("b__show b__tick"))
		equal(t, "a page's call", bob.call("tick", "").text(), "tick of b")
		equal(t, "its call of a model's tool", bob.call("show", "").String(), `error -32602: unknown tool "show"`)
		equal(t, "the tools without Apps", r.dial(t, dialing{token: bobToken, legacy: legacy}).tools(), words("b__show"))

		alice := r.dial(t, dialing{token: aliceToken, legacy: legacy, capabilities: knowsApps})
		const alias = "ui://mcpvisor.b/clock/page.html"
		for uri, page := range map[string]string{clockView: "page of a", alias: "page of b"} {
			contains(t, "the tools of two", alice.do("tools/list", "").String(), `"resourceUri":"`+uri+`"`)
			contains(t, uri, alice.do("resources/read", `"uri":"`+uri+`"`).String(), `"uri":"`+uri+`","text":"`+page)
		}
		contains(t, "a call that could be either's", alice.call("tick", "").String(), `could be any of ["a__tick" "b__tick"]`)
	}
	equal(t, "the record of a page's call", r.audit.calls()[0], "token:bob b b__tick ok")
}
