package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const accepted = `{"action":"accept","content":{"name":"Ada","id":9007199254740993}}`

func TestQuestionsAndSamplingPassInTheirOwnBytes(t *testing.T) {
	const sampling, sampled = `{"messages":[],"maxTokens":9007199254740993}`, `{"role":"assistant","model":"m","content":{"type":"text","text":"hi"},"x":1.0}`
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, legacyServer)))
		c := r.dial(t, d.answering())
		q := c.ask("s__ask", `{"text":"Who?"}`)
		equal(t, "the question", q.Method+string(q.Params), `elicitation/create{"mode":"form","message":"Who?","requestedSchema":`+testserver.Form+`}`)
		contains(t, "what the server got", q.answer(accepted).text(), accepted)

		q = c.ask("s__request", `{"method":"sampling/createMessage","text":`+quote(sampling)+`}`)
		equal(t, "the request", q.Method+string(q.Params), "sampling/createMessage"+sampling)
		contains(t, "what the server got", q.answer(sampled).text(), sampled)

		want := []string{"local s s__ask ok", "local s s__request ok"}
		if !d.legacy && !legacyServer {
			want = []string{"local s s__ask input_required", want[0], "local s s__request input_required", want[1]}
		}
		equal(t, "the audit", r.audit.calls(), want)
	})
}

func TestAClientIsAskedOnlyWhatItCanAnswer(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true)))
		c := r.dial(t, d)
		contains(t, "a form", c.call("s__ask", "").text(), `"action":"cancel"`)
		contains(t, "sampling", c.call("s__request", `{"method":"sampling/createMessage"}`).text(), "cannot answer")
		d.capabilities = `{"elicitation":{}}`
		contains(t, "a URL", r.dial(t, d).call("s__ask", `{"url":"https://example.com/"}`).text(), `"action":"cancel"`)
	})
}

func TestALegacyClientGetsAnIDForAModernURLQuestion(t *testing.T) {
	c := serve(t, gateway.Config{}, scripted("s")).dial(t, dialing{legacy: true}.answering())
	q := c.ask("s__request", `{"method":"elicitation/create","text":`+quote(`{"mode":"url","message":"Go","url":"https://example.com/"}`)+`}`)
	contains(t, "the question", string(q.Params), `"elicitationId":"`)
	contains(t, "the answer", q.answer(`{"action":"accept"}`).text(), "accept")
}

func TestCallersWithTheSameIDsAndTokensStayApart(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		r := serve(t, guarded(everything, everything), testserver.Entry("s", script(t, legacyServer)))
		if d.stdio {
			r = serve(t, gateway.Config{}, testserver.Entry("s", script(t, legacyServer)))
		}
		var calls []*pending
		for i, token := range []string{aliceToken, bobToken} {
			d.token = token
			calls = append(calls, r.dial(t, d).start("tools/call", calling("s__progress", fmt.Sprintf(`{"steps":%d,"ms":5}`, 20+i)), `"progressToken":"same"`))
		}
		equal(t, "request ids", calls[0].id, calls[1].id)
		for i, p := range calls {
			if text := p.wait().text(); text != "done" {
				t.Fatalf("the reply is %q", text)
			}
			for step := 1; step <= 20+i; step++ {
				equal(t, "progress", string(p.c.expect("notifications/progress").Params), fmt.Sprintf(`{"progressToken":"same","progress":%d,"total":%d}`, step, 20+i))
			}
		}
	})
}

func TestCancellingTouchesNoOtherCallersRequest(t *testing.T) {
	r := serve(t, guarded(everything, everything), scripted("s"))
	alice, bob := r.dial(t, dialing{legacy: true, token: aliceToken}.answering()), r.dial(t, dialing{legacy: true, token: bobToken}.answering())
	q := alice.ask("s__ask", "")
	p := bob.start("tools/call", calling("s__ask", ""))
	bob.expect("elicitation/create")
	p.cancel()
	equal(t, "bob's call", p.wait().String(), "error 499: the request was cancelled")
	contains(t, "alice's call", q.answer(accepted).text(), accepted)
}

func TestAQuestionThatCouldBeAnothersGoesToNobody(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		s := script(t, true)
		r := serve(t, gateway.Config{}, shared(testserver.Entry("s", s)))
		questions := r.rt.Elicitations() // as a host that asks its own user would
		go func() { (<-questions).Decline() }()
		r.dial(t, d.answering()).start("tools/call", calling("s__write", `{"ms":600000}`))
		eventually(t, "the other call runs", func() bool { return len(s.Noted("write")) == 1 })
		contains(t, "the answer", r.dial(t, d.answering()).call("s__ask", "").text(), `"action":"decline"`)
		contains(t, "sampling", r.dial(t, d.answering()).call("s__request", `{"method":"sampling/createMessage"}`).text(), "cannot be told which client")
	})
}

func TestAParkedCallResumesOnceForItsCaller(t *testing.T) {
	s := script(t, true)
	r := serve(t, guarded(everything, everything), testserver.Entry("s", s))
	replica := serveRuntime(t, guarded(everything), r.rt)
	alice := r.dial(t, dialing{token: aliceToken}.answering())
	q := alice.ask("s__ask", "")
	r.awaitMetric(t, "mcpvisor_gateway_questions 1")

	const refused = "error -32602: the requestState is unknown here"
	contains(t, "another caller's retry", r.dial(t, dialing{token: bobToken}).do("tools/call", q.retry(accepted)).String(), refused)
	contains(t, "a retry at a replica", replica.dial(t, dialing{token: aliceToken}).do("tools/call", q.retry(accepted)).String(), refused)

	again := alice.do("tools/call", q.retry("null")).String()
	contains(t, "a retry with no answer", again, `"input_required"`)
	contains(t, "a second use of the state", q.answer(accepted).String(), refused)
	state := regexp.MustCompile(`"requestState":"[^"]*"`)
	contains(t, "the result", alice.do("tools/call", state.ReplaceAllString(q.retry(accepted), state.FindString(again))).text(), accepted)
	equal(t, "calls that the server got", len(s.Noted("tools/call")), 1)
	r.awaitMetric(t, "mcpvisor_gateway_questions 0")
}

func TestAQuestionEndsWithItsServer(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true)))
		c := r.dial(t, d.answering())
		c.listen()
		q := c.ask("s__ask", "")
		c.call("s__crash", "")
		if d.legacy {
			equal(t, "the withdrawal", string(c.expect("notifications/cancelled").Params), `{"requestId":1}`)
		}
		contains(t, "the result", q.answer(accepted).text(), "may or may not have run")
	})
}

// talkative has a tool that logs, and one that sends its caller to a URL and can say when it is done.
func talkative(t *testing.T, legacy bool) (rt *supervisor.Runtime, visited func()) {
	var mu sync.Mutex
	var session *mcp.ServerSession
	factory := func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.Script{Legacy: legacy}.SDK()
		mcp.AddTool(server, &mcp.Tool{Name: "log"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			for _, level := range []mcp.LoggingLevel{"debug", "warning", "error"} {
				_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: level, Data: json.RawMessage("9007199254740993")})
			}
			return nil, nil, nil
		})
		mcp.AddTool(server, &mcp.Tool{Name: "visit"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			mu.Lock()
			defer mu.Unlock()
			session = req.Session
			return nil, nil, mcp.URLElicitationRequiredError([]*mcp.ElicitParams{{Mode: "url", URL: "https://example.com/", ElicitationID: "v1"}})
		})
		return server, nil
	}
	return spawn(t, supervisor.MCP().RegisterInMemoryServer("s", factory)), func() {
		mu.Lock()
		defer mu.Unlock()
		must(t, session.NotifyElicitationComplete(t.Context(), &mcp.ElicitationCompleteParams{ElicitationID: "v1"}))
	}
}

func TestLogMessagesReachTheirCallerFromItsLevelUp(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		rt, _ := talkative(t, legacyServer)
		r := serveRuntime(t, gateway.Config{}, rt)
		c, other := r.dial(t, d), r.dial(t, d)
		other.listen()
		if d.legacy {
			equal(t, "an unknown level", c.do("logging/setLevel", `"level":"loud"`).String(), `error -32602: unknown log level "loud"`)
			c.do("logging/setLevel", `"level":"warning"`)
			c.call("s__log", "")
		} else {
			c.call("s__log", "")
			c.call("s__log", "", `"io.modelcontextprotocol/logLevel":"warning"`)
		}
		for _, level := range []string{"warning", "error"} {
			equal(t, "a message", string(c.expect("notifications/message").Params), `{"level":"`+level+`","data":9007199254740993}`)
		}
		other.call("s__echo", "")
		equal(t, "further messages", append(c.unread("notifications/message"), other.unread("notifications/message")...), nil)
	})
}

func TestTheEndOfAVisitReachesOnlyTheVisitor(t *testing.T) {
	rt, visited := talkative(t, true)
	r := serveRuntime(t, gateway.Config{}, rt)
	c, other := r.dial(t, dialing{legacy: true}.answering()), r.dial(t, dialing{legacy: true}.answering())
	c.listen()
	other.listen(testserver.NoteURI)
	equal(t, "the error's code", c.call("s__visit", "").Error.Code, mcp.CodeURLElicitationRequired)
	visited()
	equal(t, "the notice", string(c.expect("notifications/elicitation/complete").Params), `{"elicitationId":"v1"}`)
	c.call("s__touch", "")
	for m := receive(t, other.inbox); !strings.HasSuffix(m.Method, "updated"); m = receive(t, other.inbox) {
		lacks(t, "what the other client got", m.Method, "elicitation")
	}
}

func TestAnUntiedLogMessageIsRelayedOnlyWhileItsInstanceHasOneUser(t *testing.T) {
	factory := func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.Script{Legacy: true}.SDK()
		mcp.AddTool(server, &mcp.Tool{Name: "log"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			return nil, nil, req.Session.Log(context.Background(), &mcp.LoggingMessageParams{Level: "info", Data: "of no call"})
		})
		return server, nil
	}
	b := supervisor.MCP().RegisterInMemoryServer("s", factory).RegisterInMemoryServer("own", factory)
	r := serveRuntime(t, guarded(everything, everything), spawn(t, b.WithServers(shared(config.Server{Name: "s"}))))
	alice, bob := r.dial(t, dialing{legacy: true, token: aliceToken}), r.dial(t, dialing{legacy: true, token: bobToken})
	logs := func(c *client, server string) int {
		c.call(server+"__log", "")
		return len(c.unread("notifications/message"))
	}
	equal(t, "the only user's messages", logs(alice, "s"), 1)
	equal(t, "a second user's", logs(bob, "s"), 0)
	equal(t, "the first one's from then on", logs(alice, "s"), 0)
	equal(t, "those of each user's own instance", logs(alice, "own")+logs(bob, "own"), 2)
}

func TestATiedLogMessageIsRelayedFromASharedServer(t *testing.T) {
	rt, _ := talkative(t, true)
	r := serveRuntime(t, guarded(everything, everything), rt)
	for _, token := range []string{aliceToken, bobToken} {
		c := r.dial(t, dialing{legacy: true, token: token})
		c.call("s__log", "")
		equal(t, "messages", len(c.unread("notifications/message")), 3)
	}
}

func TestTheEndOfAVisitIsNotTakenForAnotherServers(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("a", script(t, true)), testserver.Entry("b", script(t, true)))
	c := r.dial(t, dialing{legacy: true}.answering())
	c.listen()
	for _, server := range []string{"a", "b"} {
		c.ask(server+"__request", `{"method":"elicitation/create","text":`+
			quote(`{"mode":"url","message":"Go","url":"https://example.com/","elicitationId":"of-`+server+`"}`)+`}`).answer(`{"action":"accept"}`)
	}
	const complete = "\n" + `{"jsonrpc":"2.0","method":"notifications/elicitation/complete","params":{"elicitationId":`
	c.call("b__raw", `{"text":`+quote(`{}}`+complete+`"of-a"}}`+complete+`"of-b"}`)+`}`)
	equal(t, "the first notice", string(c.expect("notifications/elicitation/complete").Params), `{"elicitationId":"of-b"}`)
}
