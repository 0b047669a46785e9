package gateway_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// dialAt is dial for the path of one server.
func (r *rig) dialAt(t testing.TB, server string, d dialing) *client {
	t.Helper()
	c := r.connect(t, d)
	c.url += "/" + server
	c.greet()
	return c
}

// madeBy returns a runtime whose servers all come from one factory.
func madeBy(t testing.TB, factory func(context.Context, config.Server) (*mcp.Server, error), names ...string) *supervisor.Runtime {
	b := supervisor.MCP()
	for _, name := range names {
		b.RegisterInMemoryServer(name, factory).WithServers(modernEntry(name))
	}
	return spawn(t, b)
}

// addNamingTool adds a tool that says whose it is.
func addNamingTool(server *mcp.Server, owner, name string, meta mcp.Meta) {
	server.AddTool(&mcp.Tool{Name: name, Meta: meta, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " of " + owner}}}, nil
		})
}

func branded(_ context.Context, entry config.Server) (*mcp.Server, error) {
	info := &mcp.Implementation{Name: "brand", Title: "Brand " + entry.Name, Version: "7", Icons: []mcp.Icon{{Source: "data:,icon"}}}
	server := mcp.NewServer(info, &mcp.ServerOptions{Instructions: "Ask " + entry.Name})
	addNamingTool(server, entry.Name, "look.up", nil)
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "greeting of " + entry.Name}, nil
	})
	return server, nil
}

func TestOneServerIsServedUnderItsOwnNames(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, madeBy(t, branded, "a", "login", "my server/2"))
	for _, legacy := range []bool{false, true} {
		for path, name := range map[string]string{"a": "a", "login": "login", "my%20server%2F2": "my server/2"} {
			c := r.dialAt(t, path, dialing{legacy: legacy})
			for _, want := range []string{`"title":"Brand ` + name + `"`, `"src":"data:,icon"`, `"instructions":"Ask ` + name + `"`, `"prompts":{`} {
				contains(t, "the handshake", c.greeting.String(), want)
			}
			lacks(t, "the handshake", c.greeting.String(), `"resources"`)
			equal(t, "the tools", c.tools(), words("look.up"))
			equal(t, "a call", c.call("look.up", "").text(), "look.up of "+name)
			equal(t, "another's tool", c.call("a__look_up", "").String(), `error -32602: unknown tool "a__look_up"`)
			equal(t, "the prompts", c.names("prompts/list", "prompts", "name"), words("greet"))
			contains(t, "a prompt", c.do("prompts/get", `"name":"greet"`).String(), "greeting of "+name)
			c.listen() // for "login", at the path of a login's redirect
		}
	}
	contains(t, "the audit log", strings.Join(r.audit.calls(), "\n"), "local a a__look_up_")
}

func TestAServersPathKeepsToTheProfileAndItsSessions(t *testing.T) {
	r := serveRuntime(t, guarded(everything, gateway.Profile{Servers: words("a")}), inMemory(t, "a", "b"))
	bob := dialing{token: bobToken, legacy: true}
	equal(t, "a server outside the profile", r.dialAt(t, "b", bob).greeting.status, http.StatusNotFound)
	equal(t, "one that does not exist", r.dialAt(t, "c", bob).greeting.status, http.StatusNotFound)
	equal(t, "that with no token", r.dialAt(t, "c", dialing{}).greeting.status, http.StatusUnauthorized)
	equal(t, "a write", r.dialAt(t, "a", bob).call("write", "").String(), `error -32602: unknown tool "write"`)
	equal(t, "its record", r.audit.calls(), []string{"token:bob a a__write denied"})

	alice := r.dialAt(t, "a", dialing{token: aliceToken, legacy: true})
	for path, want := range map[string]int{"/mcp": http.StatusNotFound, "/mcp/b": http.StatusNotFound, "/mcp/a": http.StatusOK} {
		alice.url = r.url + path
		equal(t, "the session at "+path, alice.do("ping", "").status, want)
	}
}

func TestAServersClientHearsOnlyOfThatServer(t *testing.T) {
	r := serve(t, gateway.Config{}, shared(scripted("a")), shared(scripted("b")))
	onlyA, all := r.dialAt(t, "a", dialing{legacy: true}), r.dial(t, dialing{legacy: true})
	onlyA.listen()
	all.listen()
	all.call("b__change", `{"text":"new","steps":1}`)
	all.expect("notifications/tools/list_changed")
	onlyA.tools()
	equal(t, "notices of another server", len(onlyA.inbox), 0)
	all.call("a__change", `{"text":"new","steps":1}`)
	onlyA.expect("notifications/tools/list_changed")
}

func TestAGatewayCanServeOnlyOneServer(t *testing.T) {
	rt := madeBy(t, branded, "a", "b")
	if _, err := gateway.NewServer(t.Context(), rt, gateway.Config{}, gateway.WithOneServer("c")); err == nil {
		t.Error("a server that does not exist was taken")
	}
	gw, err := gateway.NewServer(t.Context(), rt, gateway.Config{}, gateway.WithOneServer("b"))
	must(t, err)
	web := httptest.NewServer(gateway.NewMux(gw))
	defer web.Close()
	defer gw.Close()
	r := &rig{Server: gw, url: web.URL, http: web.Client()}
	forEachClient(t, func(t *testing.T, d dialing) {
		equal(t, "a call", r.dial(t, d).call("look.up", "").text(), "look.up of b")
	})
	equal(t, "the other's path", r.dialAt(t, "a", dialing{}).greeting.status, http.StatusNotFound)
}

func TestAServersPathIsAResourceOfItsOwn(t *testing.T) {
	id := newIssuer(t)
	r := serveRuntime(t, id.config(), inMemory(t, "a", "b"))
	c := r.connect(t, dialing{})
	c.url += "/a"
	resp, err := r.http.Do(c.request(t.Context(), http.MethodPost, "{}"))
	must(t, err)
	bodyOf(t, resp)
	contains(t, "the challenge", resp.Header.Get("WWW-Authenticate"), `/.well-known/oauth-protected-resource/team/mcp/a"`)
	_, metadata := r.get(t, "/.well-known/oauth-protected-resource/team/mcp/a")
	contains(t, "the metadata", metadata, `"resource":"`+resource+`/a"`)

	forA := dialing{token: id.mint(jwt.MapClaims{"aud": resource + "/a"})}
	equal(t, "a token for the path", r.dialAt(t, "a", forA).call("echo", `{"text":"hi"}`).text(), "hi")
	equal(t, "it at another", r.dialAt(t, "b", forA).greeting.status, http.StatusUnauthorized)
	equal(t, "it at /mcp", r.dial(t, forA).greeting.status, http.StatusUnauthorized)
	equal(t, "a token for /mcp", r.dialAt(t, "b", dialing{token: id.mint(nil)}).greeting.status, http.StatusOK)
}

func TestAnUnknownMethodGoesToTheOnlyServerThatItCanBeFor(t *testing.T) {
	method, params := testserver.CustomMethod, calling("echo", `{"text":"hi"}`)
	limited := gateway.Profile{Servers: words("a"), Tools: words("*"), ToolsDeny: words("a__crash")}
	r := serve(t, guarded(everything, limited), scripted("a"), scripted("b"))
	for _, legacy := range []bool{false, true} {
		alice, bob := dialing{token: aliceToken, legacy: legacy}, dialing{token: bobToken, legacy: legacy}
		equal(t, "at its path", r.dialAt(t, "a", alice).do(method, params).text(), "hi")
		contains(t, "among two", r.dial(t, alice).do(method, params).String(), "could be for several servers")
		contains(t, "with a part of the server", r.dial(t, bob).do(method, params).String(), "needs a profile that has all")
	}
	r.audit.mu.Lock()
	defer r.audit.mu.Unlock()
	contains(t, "the audit log", r.audit.data.String(), `"event":"request","caller":"token:alice","profile":"alice","server":"a","method":"`+method+`","outcome":"ok"`)
}

func TestAnExtensionIsDeclaredWhereItWorks(t *testing.T) {
	type found struct {
		mcp.ResultBase
		By string `json:"by"`
	}
	extended := func(_ context.Context, entry config.Server) (*mcp.Server, error) {
		declared := map[string]any{"com.example/" + entry.Name: map[string]any{}, "com.example/both": map[string]any{}}
		server := mcp.NewServer(&mcp.Implementation{Name: entry.Name}, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Extensions: declared}})
		return server, mcp.AddReceivingCustomMethod(server, entry.Name+"/find", func(context.Context, *mcp.ServerSession, *mcp.PingParams) (*found, error) {
			return &found{By: entry.Name}, nil
		})
	}
	r := serveRuntime(t, guarded(everything, gateway.Profile{Servers: words("*")}), madeBy(t, extended, "a", "b"))
	alice := r.dial(t, dialing{token: aliceToken})
	contains(t, "the handshake", alice.greeting.String(), `"extensions":{"com.example/a":{},"com.example/b":{},"io.modelcontextprotocol/tasks":{}}`)
	contains(t, "a method", alice.do("b/find", "").String(), `"by":"b"`)
	lacks(t, "a reader's handshake", r.dial(t, dialing{token: bobToken}).greeting.String(), "com.example")
}
