package gateway_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	protocol "github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// oracle is served twice: by go-sdk itself, and through the gateway. Its tools
// and prompts have the prefix that the gateway would give them.
func oracle(prefix string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "oracle", Version: "1"}, &mcp.ServerOptions{
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"v"}}}, nil
		},
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	echo := func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, nil
	}
	server.AddTool(&mcp.Tool{Name: prefix + "echo", InputSchema: json.RawMessage(
		`{"type":"object","properties":{"zone":{"type":"string","x-mcp-header":"Zone"},"n":{"type":"integer","x-mcp-header":"N"}}}`)}, echo)
	server.AddPrompt(&mcp.Prompt{Name: prefix + "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "hello"}}}}, nil
	})
	server.AddResource(&mcp.Resource{Name: "note", URI: "test://note"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "test://note", Text: "text"}}}, nil
	})
	return server
}

// probe is one HTTP request, as a change to a sound one.
type probe struct {
	name string
	// only is the eras or versions that it is for, or empty for all.
	only            string
	method, members string
	// body replaces the whole message.
	body string
	verb string
	// headers are "Name: value", "Name:" to remove one, and "+Name: value" to repeat one.
	headers []string
	// ours and why are set where the gateway differs from go-sdk on purpose.
	ours, why string
}

const (
	modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	callEcho   = `"name":"s__echo","arguments":{}`

	whyCoded    = "JSON-RPC 2.0, 5.1, gives this fault a code. go-sdk answers in plain text"
	whyVersions = "streamable-http.mdx (2026-07-28) asks for UnsupportedProtocolVersionError whatever the version. Earlier ones ask only for the 400"
)

func rawRequest(method, params string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":` + params + `}`
}

var probes = []probe{
	{name: "tools", method: "tools/list"},
	{name: "prompts", method: "prompts/list"},
	{name: "resources", method: "resources/list"},
	{name: "templates", method: "resources/templates/list"},
	{name: "a call", method: "tools/call", members: `"name":"s__echo","arguments":{"a":1}`},
	{name: "a prompt", method: "prompts/get", members: `"name":"s__greet"`},
	{name: "a resource", method: "resources/read", members: `"uri":"test://note"`},
	{name: "a completion", method: "completion/complete", members: `"ref":{"type":"ref/prompt","name":"s__greet"},"argument":{"name":"a","value":""}`},
	{name: "ping", method: "ping"},
	{name: "a log level", method: "logging/setLevel", members: `"level":"error"`},
	{name: "subscribing", method: "resources/subscribe", members: `"uri":"test://note"`},
	{name: "unsubscribing", method: "resources/unsubscribe", members: `"uri":"test://note"`},
	{name: "discovery in a session", only: "legacy", method: "server/discover"},
	{name: "initialize with no session", only: "modern", method: "initialize", members: `"protocolVersion":"2025-11-25"`},
	{name: "an unknown tool", method: "tools/call", members: `"name":"nothing"`},
	{name: "an unknown prompt", method: "prompts/get", members: `"name":"nothing"`},
	{name: "an unknown resource", method: "resources/read", members: `"uri":"test://nothing"`},
	{name: "a bad cursor", method: "tools/list", members: `"cursor":"x"`},
	{name: "a name that is a number", only: "legacy", method: "tools/call", members: `"name":1`},
	{name: "a string id", only: "legacy", body: `{"jsonrpc":"2.0","id":"a","method":"ping"}`},
	{name: "null params", only: "legacy", body: rawRequest("tools/list", "null")},
	{name: "params in an array", only: "legacy", body: rawRequest("tools/list", "[]")},
	{name: "a cancellation", body: `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":9}}`},
	{name: "a reply to nothing", body: `{"jsonrpc":"2.0","id":9,"result":{}}`},
	{name: "a batch", only: "2025-03-26 2024-11-05", body: `[` + rawRequest("ping", "{}") + `,{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}]`},
	{name: "a batch of notifications", only: "2025-03-26 2024-11-05", body: `[{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}]`},

	{name: "no JSON", body: "hello", ours: "400 -32700", why: whyCoded},
	{name: "a cut message", body: `{"jsonrpc":"2.0","id":1`, ours: "400 -32700", why: whyCoded},
	{name: "no version tag", body: `{"id":1,"method":"tools/list"}`, ours: "400 -32600", why: whyCoded},
	{name: "an id that is an object", body: `{"jsonrpc":"2.0","id":{},"method":"tools/list"}`, ours: "400 -32600", why: whyCoded},
	{name: "a null id", body: `{"jsonrpc":"2.0","id":null,"method":"tools/list"}`, ours: "400 -32600", why: whyCoded},
	{name: "no id", body: `{"jsonrpc":"2.0","method":"tools/list"}`, ours: "400 -32600", why: whyCoded},
	{name: "an empty batch", body: `[]`, ours: "400 -32600", why: whyCoded},
	{name: "a batch after their removal", only: "2026-07-28 2025-11-25 2025-06-18", body: `[` + rawRequest("ping", "{}") + `]`, ours: "400 -32600", why: whyCoded},
	{name: "an unknown method", only: "modern", method: "nothing"},
	{name: "an unknown method", only: "legacy", method: "nothing", ours: "200 -32601", why: whyCoded},
	{name: "no params", only: "legacy", body: `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`, ours: "200 -32602", why: whyCoded},
	{
		name: "an unknown notification", body: `{"jsonrpc":"2.0","method":"notifications/nothing"}`,
		ours: "202", why: "the transport lets a server accept or refuse it, and a client with an extension should not fail for one",
	},
	{
		name: "a second handshake", only: "legacy", method: "initialize", members: `"protocolVersion":"2025-11-25"`,
		ours: "200 -32600", why: "basic/lifecycle.mdx makes it the client's fault. go-sdk calls it an internal error",
	},

	{name: "another content type", method: "tools/list", headers: []string{"Content-Type: text/plain"}},
	{name: "a content type with a charset", method: "tools/list", headers: []string{"Content-Type: Application/JSON; charset=utf-8"}},
	{name: "accepting neither JSON nor events", method: "tools/list", headers: []string{"Accept: text/html"}, ours: "406", why: "RFC 9110 has this status for it"},
	{name: "accepting anything", method: "tools/list", headers: []string{"Accept: */*;q=0.1"}},
	{name: "PUT", verb: http.MethodPut, method: "tools/list"},
	{name: "GET", only: "modern", verb: http.MethodGet},
	{name: "DELETE", only: "modern", verb: http.MethodDelete},
	{name: "GET that accepts no events", only: "legacy", verb: http.MethodGet, headers: []string{"Accept: application/json"}},
	{name: "DELETE", only: "legacy", verb: http.MethodDelete},
	{name: "an unknown session", method: "tools/list", headers: []string{"Mcp-Session-Id: nothing"}},
	{name: "no version header", method: "tools/list", headers: []string{"Mcp-Protocol-Version:"}},
	{name: "an unknown version header", only: "legacy", method: "tools/list", headers: []string{"Mcp-Protocol-Version: 2020-01-01"}, ours: "400 -32022", why: whyVersions},
	{
		name: "no session", only: "legacy", method: "tools/list", headers: []string{"Mcp-Session-Id:"},
		ours: "400 -32600", why: "basic/transports.mdx, Session Management: a server that needs a session id should answer 400 without one",
	},
	{
		name: "GET with no session", only: "legacy", verb: http.MethodGet, headers: []string{"Mcp-Session-Id:"},
		ours: "405", why: "streamable-http.mdx (2026-07-28) has 405 for a GET, and without a session the era is unknown",
	},

	{name: "a legacy version header", only: "modern", method: "tools/list", headers: []string{"Mcp-Protocol-Version: 2025-11-25"}},
	{name: "two version headers", only: "modern", method: "tools/list", headers: []string{"+Mcp-Protocol-Version: 2026-07-28"}},
	{name: "no _meta", only: "modern", body: rawRequest("tools/list", "{}")},
	{name: "no capabilities", only: "modern", body: rawRequest("tools/list", `{"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}`)},
	{name: "a clientInfo that is a number", only: "modern", body: rawRequest("tools/list", "{"+strings.Replace(modernMeta, "{", `{"io.modelcontextprotocol/clientInfo":1,`, 1)+"}")},
	{
		name: "a later version", only: "modern", headers: []string{"Mcp-Protocol-Version: 2099-01-01"},
		body: rawRequest("tools/list", "{"+strings.Replace(modernMeta, "2026-07-28", "2099-01-01", 1)+"}"),
	},
	{
		name: "an unknown log level", only: "modern",
		body: rawRequest("tools/list", "{"+strings.Replace(modernMeta, "{", `{"io.modelcontextprotocol/logLevel":"loud",`, 1)+"}"),
		ours: "400 -32602", why: "server/utilities/logging.mdx says that a server should reject it",
	},
	{name: "no method header", only: "modern", method: "tools/list", headers: []string{"Mcp-Method:"}},
	{name: "another method header", only: "modern", method: "tools/list", headers: []string{"Mcp-Method: prompts/list"}},
	{name: "no name header", only: "modern", method: "tools/call", members: callEcho, headers: []string{"Mcp-Name:"}},
	{name: "another name header", only: "modern", method: "tools/call", members: callEcho, headers: []string{"Mcp-Name: other"}},
	{name: "two name headers", only: "modern", method: "tools/call", members: callEcho, headers: []string{"+Mcp-Name: other"}},
	{name: "an encoded name header", only: "modern", method: "tools/call", members: callEcho, headers: []string{"Mcp-Name: =?base64?c19fZWNobw==?="}},
	{name: "a badly encoded name header", only: "modern", method: "tools/call", members: callEcho, headers: []string{"Mcp-Name: =?base64?*?="}},
	{name: "another URI header", only: "modern", method: "resources/read", members: `"uri":"test://note"`, headers: []string{"Mcp-Name: test://other"}},
	{name: "a mirrored argument", method: "tools/call", members: `"name":"s__echo","arguments":{"zone":"eu"}`, headers: []string{"Mcp-Param-Zone: eu"}},
	{name: "a mirrored argument that differs", method: "tools/call", members: `"name":"s__echo","arguments":{"zone":"eu"}`, headers: []string{"Mcp-Param-Zone: us"}},
	{name: "a mirrored argument with no header", method: "tools/call", members: `"name":"s__echo","arguments":{"zone":"eu"}`},
	{name: "a header with no argument", method: "tools/call", members: callEcho, headers: []string{"Mcp-Param-Zone: eu"}},
	{name: "a mirrored argument that is not ASCII", only: "modern", method: "tools/call", members: `"name":"s__echo","arguments":{"zone":"é"}`, headers: []string{"Mcp-Param-Zone: é"}},
	{name: "a mirrored number with a point", method: "tools/call", members: `"name":"s__echo","arguments":{"n":42}`, headers: []string{"Mcp-Param-N: 42.0"}},
	{name: "a mirrored number that differs", method: "tools/call", members: `"name":"s__echo","arguments":{"n":42}`, headers: []string{"Mcp-Param-N: 43"}},
}

func TestTheGatewayAgreesWithGoSDKsServer(t *testing.T) {
	factory := func(context.Context, config.Server) (*mcp.Server, error) { return oracle(""), nil }
	for _, version := range protocol.Versions() {
		legacy := !protocol.IsModern(version)
		servers := supervisor.MCP().RegisterInMemoryServer("s", factory)
		if !legacy { // results pass in the server's bytes, so it speaks the client's era
			servers = servers.WithServers(modernEntry("s"))
		}
		ours := serveRuntime(t, gateway.Config{}, spawn(t, servers))
		theirs := serveOracle(t, ours.http, legacy)
		for _, p := range probes {
			if p.only != "" && p.only != era(legacy) && !strings.Contains(p.only, version) {
				continue
			}
			t.Run(version+"/"+p.name, func(t *testing.T) {
				got, want := p.send(t, ours, version), p.send(t, theirs, version)
				if p.ours == "" {
					equal(t, "the response", got, want)
					return
				}
				equal(t, "the response ("+p.why+")", got, p.ours)
				equal(t, "go-sdk still differs", got != want, true)
			})
		}
	}
}

func serveOracle(t *testing.T, client *http.Client, legacy bool) *rig {
	server := oracle("s__")
	options := &mcp.StreamableHTTPOptions{Stateless: !legacy, JSONResponse: true}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options))
	t.Cleanup(func() {
		for session := range server.Sessions() {
			session.Close()
		}
		web.Close()
	})
	return &rig{url: web.URL, http: client}
}

// send returns the response's status, and its error's code or its result.
func (p probe) send(t *testing.T, r *rig, version string) string {
	c := r.dial(t, dialing{legacy: !protocol.IsModern(version), version: version})
	if c.legacy {
		contains(t, "the handshake", c.greeting.String(), `"protocolVersion":"`+version+`"`)
	}
	body := p.body
	if p.method != "" {
		body = c.body("1", p.method, p.members)
	}
	req := c.request(t.Context(), cmp.Or(p.verb, http.MethodPost), body)
	for _, header := range p.headers {
		name, value, _ := strings.Cut(header, ":")
		name, repeat := strings.CutPrefix(name, "+")
		if !repeat {
			req.Header.Del(name)
		}
		if value != "" {
			req.Header.Add(name, strings.TrimSpace(value))
		}
	}
	resp, err := r.http.Do(req)
	must(t, err)
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", gistOf([]byte(bodyOf(t, resp)))))
}

// gistOf leaves out what is each server's own: the words of errors, its name, and its cache hints.
func gistOf(body []byte) string {
	if bytes.HasPrefix(body, []byte("[")) {
		var replies []json.RawMessage
		_ = json.Unmarshal(body, &replies)
		gists := make([]string, len(replies))
		for i, reply := range replies {
			gists[i] = gistOf(reply)
		}
		return fmt.Sprint(gists)
	}
	var reply struct {
		ID     json.RawMessage
		Result map[string]any
		Error  *struct{ Code int }
	}
	if json.Unmarshal(body, &reply) != nil {
		return ""
	}
	if reply.Error != nil {
		return fmt.Sprint(reply.Error.Code)
	}
	for _, own := range words("_meta ttlMs cacheScope") {
		delete(reply.Result, own)
	}
	result, _ := json.Marshal(reply.Result)
	return string(reply.ID) + " " + string(result)
}
