package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestMain(m *testing.M) {
	testserver.Main()
	if os.Getenv("BE_THE_CHAT") != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// markup would run two scripts if a page took it for HTML.
const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`

const orderForm = `{"type":"object","required":["street","count"],"properties":{
	"street": {"type":"string","title":"Street","minLength":3},
	"count":  {"type":"integer","title":"Count","minimum":1},
	"size":   {"type":"string","title":"Size","enum":["s","l"],"enumNames":["small","large"],"default":"s"},
	"extras": {"type":"array","title":"Extras","items":{"type":"string","enum":["bag","card"]}},
	"gift":   {"type":"boolean","title":"Gift"}}}`

// chat is the backend on a loopback port, with the servers "shop", "html" and "hosted".
type chat struct {
	*server
	t      *testing.T
	issuer *authtest.Issuer
}

func startChat(t *testing.T, m model) chat {
	issuer := authtest.NewIssuer(t)
	servers := supervisor.MCP().
		RegisterInMemoryServer("shop", newShop).
		RegisterInMemoryServer("html", newMarkupServer).
		WithServers(config.Server{Name: "hosted", URL: authtest.NewServer(t, issuer, true).URL})
	web := httptest.NewUnstartedServer(nil)
	s, err := newServer(t.Context(), servers, m, &url.URL{Scheme: "http", Host: web.Listener.Addr().String()})
	if err != nil {
		t.Fatal(err)
	}
	web.Config.Handler = s.handler()
	web.Start()
	t.Cleanup(func() {
		s.close()
		web.Close()
	})
	return chat{s, t, issuer}
}

// newShop returns a server whose cart is the state of one instance.
func newShop(context.Context, config.Server) (*mcp.Server, error) {
	type addition struct {
		Item string `json:"item"`
	}
	var (
		mu   sync.Mutex
		cart []string
	)
	shop := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(shop, &mcp.Tool{Name: "add", Description: "Puts an item in the cart."},
		func(_ context.Context, _ *mcp.CallToolRequest, in addition) (*mcp.CallToolResult, any, error) {
			mu.Lock()
			defer mu.Unlock()
			cart = append(cart, in.Item)
			return textResult("cart: " + strings.Join(cart, ", ")), nil, nil
		})
	mcp.AddTool(shop, &mcp.Tool{Name: "stock", Description: "Lists the stock.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			rows := strings.Repeat("tea\n", maxResultText)
			return textResult(rows + "saffron\n" + rows), nil, nil
		})
	addAskingTool(shop, "order", "Orders the cart.", &mcp.ElicitParams{Message: "Where to?", RequestedSchema: json.RawMessage(orderForm)})
	return shop, nil
}

// newMarkupServer returns a server that has markup wherever it can put text.
func newMarkupServer(context.Context, config.Server) (*mcp.Server, error) {
	schema := fmt.Sprintf(`{"type":"object","properties":{"remove":{"type":"string","title":%[1]q,"description":%[1]q,"enum":[%[1]q]}}}`, markup)
	server := mcp.NewServer(&mcp.Implementation{Name: "html"}, nil)
	addAskingTool(server, "form", markup, &mcp.ElicitParams{Message: markup, RequestedSchema: json.RawMessage(schema)})
	return server, nil
}

// addAskingTool adds a tool that asks a question, and returns the answer.
func addAskingTool(server *mcp.Server, name, description string, question *mcp.ElicitParams) {
	mcp.AddTool(server, &mcp.Tool{Name: name, Description: description},
		func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			answer, asked := req.Params.InputResponses["q"].(*mcp.ElicitResult)
			if !asked {
				return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": question}}, nil, nil
			}
			return textResult(fmt.Sprint(answer.Action, " ", answer.Content)), nil, nil
		})
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
