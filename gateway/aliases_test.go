package gateway_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
)

// twin has the same URIs as every other twin. Its tool updates a resource, and links to some.
func twin(_ context.Context, entry config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: entry.Name}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{entry.Name + " " + req.Params.Ref.URI}}}, nil
		},
	})
	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "from " + entry.Name}}}, nil
	}
	server.AddResource(&mcp.Resource{Name: "note", URI: "doc://note"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "row", URITemplate: "db://rows/{" + entry.Name + "}"}, read)
	server.AddTool(&mcp.Tool{Name: "touch", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{
				&mcp.ResourceLink{Name: "note", URI: "doc://note"},
				&mcp.ResourceLink{Name: "web", URI: "https://example.com"},
				&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "db://rows/1", Text: "row"}},
			}}, server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "doc://note"})
		})
	return server, nil
}

func TestTwoServersWithOneURICanBothBeReached(t *testing.T) {
	const note, row = "mcpvisor://b/doc://note", "mcpvisor://b/db://rows/1"
	forEachClient(t, func(t *testing.T, d dialing) {
		c := serveRuntime(t, gateway.Config{}, madeBy(t, twin, "a", "b")).dial(t, d)
		lacks(t, "the first's links", c.call("a__touch", "").String(), "mcpvisor://")
		for _, uri := range []string{note, row, "https://example.com"} {
			contains(t, "the second's links", c.call("b__touch", "").String(), `"uri":"`+uri+`"`)
		}
		equal(t, "the list", c.names("resources/list", "resources", "uri"), []string{"doc://note", note})
		equal(t, "the templates", c.names("resources/templates/list", "resourceTemplates", "uriTemplate"), words("db://rows/{a} mcpvisor://b/db://rows/{b}"))
		for uri, want := range map[string]string{"doc://note": "a", "db://rows/1": "a", note: "b", row: "b"} {
			contains(t, uri, c.do("resources/read", `"uri":"`+uri+`"`).String(), `"uri":"`+uri+`","text":"from `+want)
		}
		completion := c.do("completion/complete", `"ref":{"type":"ref/resource","uri":"mcpvisor://b/db://rows/{b}"},"argument":{"name":"b","value":""}`)
		contains(t, "a completion", completion.String(), `["b db://rows/{b}"]`)
		c.listen(note)
		c.call("b__touch", "")
		contains(t, "an update", c.expect("notifications/resources/updated").String(), `"uri":"`+note+`"`)
	})
}

func TestAnAliasLeadsToNoServerOutsideTheProfile(t *testing.T) {
	r := serveRuntime(t, guarded(gateway.Profile{Servers: words("a")}), madeBy(t, twin, "a", "b"))
	c := r.dial(t, dialing{token: aliceToken})
	contains(t, "a read", c.do("resources/read", `"uri":"mcpvisor://b/doc://note"`).String(), "error -32602")
}
