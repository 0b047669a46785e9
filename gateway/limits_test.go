package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func limited(settings gateway.Settings) gateway.Config {
	cfg := guarded(everything, everything)
	cfg.Settings = settings
	return cfg
}

func TestRateAndConcurrencyAreEachCallersOwn(t *testing.T) {
	r := serveRuntime(t, limited(gateway.Settings{RatePerMinute: 1, RateBurst: 2, MaxConcurrent: 1}), inMemory(t, "s"))
	alice, bob := r.dial(t, dialing{token: aliceToken}), r.dial(t, dialing{legacy: true, token: bobToken})
	p := alice.start("tools/call", calling("s__sleep", `{"ms":600000}`))
	r.awaitMetric(t, "mcpvisor_gateway_requests 1")
	equal(t, "a second call at once", alice.call("s__echo", "").String(), "error 429: you have too many requests in progress: the limit is 1")
	for range 2 {
		equal(t, "another caller's", bob.call("s__echo", `{"text":"hi"}`).text(), "hi")
	}
	equal(t, "one too many", bob.call("s__echo", "").String(), "error 429: you have sent too many requests: the limit is 1 a minute")
	equal(t, "the audit", r.audit.calls(), []string{"token:alice s s__echo limited", "token:bob s s__echo ok", "token:bob s s__echo ok", "token:bob s s__echo limited"})
	p.cancel()
	r.awaitMetric(t, "mcpvisor_gateway_requests 0")
	equal(t, "a call after the first", alice.call("s__echo", `{"text":"hi"}`).text(), "hi")
}

func TestSessionsAreLimitedAndEnd(t *testing.T) {
	r := serveRuntime(t, limited(gateway.Settings{MaxSessions: 3, MaxCallerSessions: 2}), inMemory(t, "s"))
	alice, bob := dialing{legacy: true, token: aliceToken}, dialing{legacy: true, token: bobToken}
	first := r.dial(t, alice)
	first.listen()
	r.dial(t, dialing{token: aliceToken}).listen()
	refused := r.dial(t, alice)
	equal(t, "a third of alice's", refused.greeting.String()+refused.session, "error 429: you have too many sessions: the limit is 2")
	r.dial(t, bob).listen()
	equal(t, "a fourth in all", r.dial(t, bob).greeting.String(), "error 429: the gateway has too many sessions")

	p := first.start("tools/call", calling("s__sleep", `{"ms":600000}`))
	r.awaitMetric(t, "mcpvisor_gateway_requests 1")
	resp, err := r.http.Do(first.request(t.Context(), http.MethodDelete, ""))
	must(t, err)
	equal(t, "the deletion", fmt.Sprint(resp.StatusCode, bodyOf(t, resp)), "204")
	equal(t, "its call", p.wait().String(), "error 499: the request was cancelled")
	equal(t, "its next call", first.call("s__echo", "").status, http.StatusNotFound)
	r.awaitMetric(t, "mcpvisor_gateway_sessions 2")
	contains(t, "a new session", r.dial(t, bob).greeting.String(), "mcpvisor")
}

func TestTheCallersLongestIdleSessionMakesRoom(t *testing.T) {
	r := serveRuntime(t, limited(gateway.Settings{MaxCallerSessions: 3}), inMemory(t, "s"))
	alice := dialing{legacy: true, token: aliceToken}
	bobs, streaming := r.dial(t, dialing{legacy: true, token: bobToken}), r.dial(t, alice)
	streaming.listen()
	used, abandoned := r.dial(t, alice), r.dial(t, alice)
	used.send(t.Context(), used.body("0", "ping", ""))
	for _, c := range []*client{r.dial(t, alice), bobs, streaming, used} {
		equal(t, "a session that stays", c.call("s__echo", `{"text":"hi"}`).text(), "hi")
	}
	equal(t, "the abandoned one", abandoned.call("s__echo", "").status, http.StatusNotFound)
}

func TestOpenQuestionsAreLimited(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		r := serve(t, limited(gateway.Settings{MaxQuestions: 1}), testserver.Entry("s", script(t, true)))
		c := r.dial(t, dialing{legacy: legacy, token: aliceToken}.answering())
		q := c.ask("s__ask", "")
		contains(t, "a second question", c.call("s__ask", "").String(), "too many questions wait for your answer: the limit is 1")
		contains(t, "the first", q.answer(accepted).text(), accepted)
	}
}

func TestAParkedCallsAnswerPassesTheRateLimit(t *testing.T) {
	r := serve(t, limited(gateway.Settings{RatePerMinute: 1}), testserver.Entry("s", script(t, true)))
	c := r.dial(t, dialing{token: aliceToken}.answering())
	q := c.ask("s__ask", "")
	contains(t, "another tool with its state", c.do("tools/call", strings.Replace(q.retry(accepted), "s__ask", "s__echo", 1)).String(), "error 429")
	contains(t, "the answer", q.answer(accepted).text(), accepted)
	equal(t, "the audit", r.audit.calls(), []string{"token:alice s s__echo limited", "token:alice s s__ask ok"})
}

func TestBadMessagesAreRefusedAndTheSessionGoesOn(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		c := serveRuntime(t, gateway.Config{Settings: gateway.Settings{MaxBodyBytes: 1000}}, inMemory(t, "s")).dial(t, d)
		long := `{"text":"` + strings.Repeat("x", 200_000) + `"}`
		const tooLong = "error -32600: the message is over the limit of 1000 bytes"
		for _, test := range []struct{ line, want, id string }{
			{"hello", "error -32700: the message is not valid JSON", "null"},
			{`[{"jsonrpc":"2.0","id":90,"method":"ping"}]`, "error -32600: batches are not supported: send one message at a time", "null"},
			{`{"id":91,"method":"ping"}`, "error -32600: the message is not JSON-RPC 2.0", "91"},
			{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, "error -32600: an id must be a string or an integer", "null"},
			{c.body("92", "tools/call", calling("s__echo", long)), tooLong, "92"},
			{`{"method":"tools/call","params":` + long + `,"jsonrpc":"2.0","id":93}`, tooLong, "93"},
		} {
			status := c.send(t.Context(), test.line)
			reply := receive(t, c.inbox)
			for reply.Method != "" {
				reply = receive(t, c.inbox)
			}
			equal(t, "the reply", reply.String(), test.want)
			if d.stdio {
				equal(t, "its id", string(reply.ID), test.id)
			} else {
				equal(t, "it is a 413", status == http.StatusRequestEntityTooLarge, test.want == tooLong)
			}
		}
		if d.legacy {
			contains(t, "a second handshake", c.do("initialize", `"protocolVersion":"2025-11-25"`).String(), `duplicate "initialize"`)
		}
		contains(t, "a cursor", c.do("tools/list", `"cursor":"x"`).String(), "error -32602: invalid cursor")
		equal(t, "the next call", c.call("s__echo", `{"text":"hi"}`).text(), "hi")
	})
}

func TestWithoutAuthOnlyThisMachineIsServed(t *testing.T) {
	mux := gateway.NewMux(serve(t, gateway.Config{}).Server)
	for _, test := range []struct {
		remote, host, origin string
		served               bool
	}{
		{"127.0.0.1:1", "localhost:80", "", true},
		{"[::1]:1", "[::1]:80", "http://localhost:3000", true},
		{"192.0.2.1:1", "localhost", "", false},
		{"127.0.0.1:1", "rebound.example", "", false},
		{"127.0.0.1:1", "localhost.example", "", false},
		{"127.0.0.1:1", "127.0.0.1", "https://site.example", false},
		{"127.0.0.1:1", "127.0.0.1", "null", false},
	} {
		for _, path := range []string{"/mcp", "/metrics"} {
			req, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
			req.RemoteAddr, req.Host = test.remote, test.host
			req.Header.Set("Origin", test.origin)
			mux.ServeHTTP(w, req)
			equal(t, fmt.Sprint(path, test), w.Code != http.StatusForbidden, test.served)
		}
	}

	_, err := gateway.Config{}.Listen("0.0.0.0:0")
	contains(t, "the error", fmt.Sprint(err), "not a loopback address")
	listener, err := gateway.Config{}.Listen(":0")
	must(t, err)
	defer listener.Close()
	contains(t, "the address", listener.Addr().String(), "127.0.0.1:")
}

func TestProbesNeedNoTokenAndNameNothing(t *testing.T) {
	r := serveRuntime(t, guarded(everything), inMemory(t, "payroll"))
	r.dial(t, dialing{token: aliceToken}).call("payroll__echo", "")
	r.dial(t, dialing{token: "wrong"})
	for _, line := range []string{
		`mcpvisor_gateway_tool_call_duration_seconds_count{outcome="ok"} 1`, `mcpvisor_gateway_refusals_total{reason="token"} 1`, `mcpvisor_servers{state="connected"} 1`,
	} {
		r.awaitMetric(t, line)
	}
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		status, body := r.get(t, path)
		equal(t, path, status, http.StatusOK)
		for _, name := range []string{"payroll", "echo", "alice"} {
			lacks(t, path, body, name)
		}
	}
}

func TestMirroredHeadersMustMatchButGiveNoToolAway(t *testing.T) {
	factory := func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.SDK()
		schema := map[string]any{"type": "object", "properties": map[string]any{"region": map[string]any{"type": "string", "x-mcp-header": "Region"}}}
		server.AddTool(&mcp.Tool{Name: "route", InputSchema: schema}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "routed"}}}, nil
		})
		return server, nil
	}
	r := serveRuntime(t, guarded(everything), spawn(t, supervisor.MCP().RegisterInMemoryServer("s", factory).WithServers(modernEntry("s"))))
	for _, test := range [][3]string{{aliceToken, "eu", "routed"}, {aliceToken, "us", "header mismatch"}, {bobToken, "us", "unknown tool"}} {
		c := r.connect(t, dialing{token: test[0]})
		req := c.request(t.Context(), http.MethodPost, c.body("1", "tools/call", calling("s__route", `{"region":"eu"}`)))
		req.Header.Set("Mcp-Param-Region", test[1])
		resp, err := r.http.Do(req)
		must(t, err)
		contains(t, "the response", bodyOf(t, resp), test[2])
	}
}
