package gateway_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const cancelled = "error 499: the request was cancelled"

func TestShutdownEndsSubscriptionsAndLetsCallsFinish(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		cfg := gateway.Config{Settings: gateway.Settings{Drain: gateway.Duration(patience)}}
		r := serve(t, cfg, testserver.Entry("s", script(t, true)))
		c := r.dial(t, d.answering())
		stream := c.listen()
		q := c.ask("s__ask", "")

		stopped := make(chan error, 1)
		go func() { stopped <- r.Shutdown(t.Context()) }()
		if !d.legacy {
			contains(t, "the end of the subscription", receive(t, stream).String(), `"resultType":"complete"`)
		} else if !d.stdio {
			receive(t, stream)
		}
		eventually(t, "it is not ready", func() bool { _, body := r.get(t, "/readyz"); return body == "stopping\n" })
		refusal := c.call("s__echo", "")
		equal(t, "a new call", refusal.String(), "error 503: the gateway is shutting down")
		equal(t, "it is a 503", refusal.status == http.StatusServiceUnavailable, !d.stdio)

		contains(t, "the call in progress", q.answer(accepted).text(), accepted)
		must(t, receive(t, stopped))
		equal(t, "the audit", r.audit.calls(), []string{"local s s__echo not_sent", "local s s__ask ok"})
	})
}

func TestEndingSubscriptionsLeavesCallsAlone(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true)))
		c := r.dial(t, dialing{legacy: legacy}.answering())
		stream, q := c.listen(), c.ask("s__ask", "")
		r.EndSubscriptions()
		receive(t, stream)
		contains(t, "the call in progress", q.answer(accepted).text(), accepted)
		equal(t, "a new call", c.call("s__echo", `{"text":"hi"}`).text(), "hi")
	}
}

func TestTheDrainIsBounded(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		cfg := gateway.Config{Settings: gateway.Settings{Drain: gateway.Duration(time.Millisecond)}}
		r := serve(t, cfg, testserver.Entry("s", script(t, true)))
		c := r.dial(t, d.answering())
		c.ask("s__ask", "")
		p := c.start("tools/call", calling("s__sleep", `{"ms":600000}`))
		r.awaitMetric(t, map[bool]string{false: "mcpvisor_gateway_requests 1", true: "mcpvisor_gateway_requests 2"}[d.legacy])
		equal(t, "the error", r.Shutdown(t.Context()), context.DeadlineExceeded)
		equal(t, "the audit", slices.Sorted(slices.Values(r.audit.calls())), []string{"local s s__ask cancelled", "local s s__sleep cancelled"})
		equal(t, "the call", p.wait().String(), cancelled)
	})
}

func TestTheContextsEndCancelsWhatRunsAndWhatArrives(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		s := script(t, false)
		r := serve(t, gateway.Config{}, testserver.Entry("s", s))
		c := r.dial(t, dialing{legacy: legacy})
		p := c.start("tools/call", calling("s__write", `{"key":"running","ms":600000}`))
		eventually(t, "the call runs", func() bool { return len(s.Noted("write ")) == 1 })
		r.cancel()
		equal(t, "the call in progress", p.wait().String(), cancelled)
		equal(t, "a call that arrives", c.call("s__write", `{"key":"late"}`).String(), cancelled)
		equal(t, "a listing", c.do("tools/list", "").String(), cancelled)
		equal(t, "a new client", r.dial(t, dialing{legacy: legacy}).greeting.String(), cancelled)
		equal(t, "runs", s.Noted("write "), []string{"running"})
		equal(t, "the audit", r.audit.calls(), []string{"local s s__write cancelled", "local s s__write cancelled"})
	}
}

func TestSubscriptionsEndWithTheirLastClient(t *testing.T) {
	var subscribed atomic.Bool
	factory := func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.Script{Legacy: true}.SDK()
		server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if strings.HasSuffix(method, "subscribe") {
					subscribed.Store(method == "resources/subscribe")
				}
				return next(ctx, method, req)
			}
		})
		return server, nil
	}
	r := serveRuntime(t, gateway.Config{}, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", factory).WithServers(modernEntry("s"))))
	staying := r.dial(t, dialing{legacy: true})
	staying.listen(testserver.NoteURI, testserver.NoteURI)
	t.Run("a client that leaves", func(t *testing.T) { r.dial(t, dialing{}).listen(testserver.NoteURI) })
	r.awaitMetric(t, "mcpvisor_gateway_sessions 1")
	staying.call("s__touch", "")
	staying.expect("notifications/resources/updated")
	equal(t, "the server has the subscription", subscribed.Load(), true)

	staying.do("resources/unsubscribe", `"uri":"`+testserver.NoteURI+`"`)
	eventually(t, "the server is told", func() bool { return !subscribed.Load() })
}

func TestStdioAnswersWhatCameBeforeTheEndOfInput(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true)))
	for _, legacy := range []bool{false, true} {
		c := r.dial(t, dialing{legacy: legacy, stdio: true})
		c.listen()
		p := c.start("tools/call", calling("s__sleep", `{"ms":50}`))
		c.stdin.Close()
		equal(t, "the call", p.wait().text(), "slept")
		must(t, receive(t, c.served))
	}
}

func TestStdioTakesAFileAsEditorsSaveIt(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	c := r.connect(t, dialing{})
	var out strings.Builder
	input := "\uFEFF" + c.body("1", "tools/call", calling("s__echo", `{"text":"one"}`)) + "\r\n\r\n" + c.body(`"b"`, "tools/call", calling("s__echo", `{"text":"two"}`))
	must(t, r.ServeStdio(t.Context(), strings.NewReader(input), &out))
	equal(t, "lines", strings.Count(out.String(), "\n"), 2)
	contains(t, "the output", out.String(), `"one"`)
	contains(t, "the output", out.String(), `"two"`)
}

func TestStdioTakesAHandshakeAfterAProbe(t *testing.T) {
	c := serveRuntime(t, gateway.Config{}, inMemory(t, "s")).dial(t, dialing{stdio: true})
	c.legacy = true
	c.greet()
	contains(t, "the handshake", c.greeting.String(), `"protocolVersion":"2025-11-25"`)
}

func TestStdioSendsNothingBeforeTheReplyToInitialize(t *testing.T) {
	// The servers list while the handshake waits for their instructions.
	r := serveRuntime(t, gateway.Config{}, spawn(t, gateway.Prepare(supervisor.MCP()).OnDemand().WithServers(
		testserver.Entry("a", script(t, false)), testserver.Entry("b", script(t, false)), testserver.Entry("c", script(t, false)))))
	var out strings.Builder
	input := `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}` + "\n"
	must(t, r.ServeStdio(t.Context(), strings.NewReader(input), &out))
	first, _, _ := strings.Cut(out.String(), "\n")
	contains(t, "the first line", first, `"protocolVersion"`)
}

func TestStdioReportsAClientThatHasGone(t *testing.T) {
	r := serve(t, gateway.Config{})
	in, stdin := io.Pipe()
	defer in.Close()
	stdout, out := io.Pipe()
	stdout.Close()
	go func() { _, _ = io.WriteString(stdin, `{"jsonrpc":"2.0","id":1,"method":"ping"}`+"\n") }()
	equal(t, "the error is the pipe's", errors.Is(r.ServeStdio(t.Context(), in, out), io.ErrClosedPipe), true)
}

func TestAClientThatDoesNotReadHoldsUpNobody(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true)), scripted("t"))
	stalled := r.dial(t, dialing{legacy: true}.answering())
	question := `{"text":"` + strings.Repeat("x", 15<<20) + `"}`
	resp, err := r.http.Do(stalled.request(t.Context(), http.MethodPost, stalled.body("9", "tools/call", calling("s__ask", question))))
	must(t, err)
	defer resp.Body.Close()
	equal(t, "another client's call", r.dial(t, dialing{}).call("t__echo", `{"text":"hi"}`).text(), "hi")
	closed := make(chan error, 1)
	go func() { closed <- r.Close() }()
	must(t, receive(t, closed))
}

func TestAStreamReopenedInTheDrainIsPutOffAndNotRefused(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	c := r.dial(t, dialing{legacy: true})
	r.EndSubscriptions()
	resp, err := r.http.Do(c.request(t.Context(), http.MethodGet, ""))
	must(t, err)
	equal(t, "the status", resp.StatusCode, http.StatusOK)
	equal(t, "the type", resp.Header.Get("Content-Type"), "text/event-stream")
	equal(t, "the stream", bodyOf(t, resp), "retry: 15000\n\n")
}

func TestTheDrainTakesAnswersAndNothingThatPosesAsOne(t *testing.T) {
	for _, legacyServer := range []bool{false, true} {
		cfg := gateway.Config{Settings: gateway.Settings{Drain: gateway.Duration(patience)}}
		r := serve(t, cfg, testserver.Entry("s", script(t, legacyServer)), scripted("t"))
		c := r.dial(t, dialing{}.answering())
		p := c.start("tools/call", calling("t__write", `{"ms":600000}`))
		r.awaitMetric(t, "mcpvisor_gateway_requests 1")
		q := c.ask("s__ask", "")
		stopped := make(chan error, 1)
		go func() { stopped <- r.Shutdown(t.Context()) }()
		eventually(t, "it is not ready", func() bool { _, body := r.get(t, "/readyz"); return body == "stopping\n" })

		const refused = "error 503: the gateway is shutting down"
		equal(t, "another tool", c.do("tools/call", strings.Replace(q.retry(accepted), "s__ask", "s__echo", 1)).String(), refused)
		contains(t, "the answer", q.answer(accepted).text(), accepted)
		equal(t, "the answer again", q.answer(accepted).String(), refused)
		p.cancel()
		must(t, receive(t, stopped))
	}
}

func TestAParkedCallThatHasEndedHoldsUpNothing(t *testing.T) {
	server := testserver.Entry("s", script(t, true))
	server.Stateless = true
	r := serve(t, gateway.Config{}, server)
	c := r.dial(t, dialing{}.answering())
	answered := c.ask("s__ask", "")
	c.call("s__crash", "")
	r.awaitMetric(t, "mcpvisor_gateway_questions 0")
	contains(t, "its result", answered.answer(accepted).text(), "may or may not have run")
	c.ask("s__ask", "")
	c.call("s__crash", "")
	must(t, r.Shutdown(t.Context()))
}

func TestARequestThatIsCancelledOnStdioGetsNoReply(t *testing.T) {
	r := serveRuntime(t, gateway.Config{}, inMemory(t, "s"))
	input := r.connect(t, dialing{}).body("1", "tools/call", calling("s__sleep", `{"ms":600000}`)) + "\n" +
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`
	var out strings.Builder
	must(t, r.ServeStdio(t.Context(), strings.NewReader(input), &out))
	equal(t, "the output", out.String(), "")
	equal(t, "the audit", r.audit.calls(), []string{"local s s__sleep cancelled"})
}
