package gateway_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// overheard serves an in-memory server as "s". Its receiving side is wrapped, so that a test can see or answer any method.
func overheard(t *testing.T, wrap mcp.Middleware) *rig {
	return serveRuntime(t, gateway.Config{}, madeBy(t, func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.SDK()
		server.AddReceivingMiddleware(wrap)
		return server, nil
	}, "s"))
}

func TestToolsAndPromptsKeepTheirServersOrder(t *testing.T) {
	r := overheard(t, func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			switch list := result.(type) {
			case *mcp.ListToolsResult:
				list.Tools = nil
				for _, name := range []string{"m", "z", "a"} {
					list.Tools = append(list.Tools, &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)})
				}
			case *mcp.ListPromptsResult:
				list.Prompts = []*mcp.Prompt{{Name: "z"}, {Name: "a"}}
			}
			return result, err
		}
	})
	c := r.dial(t, dialing{})
	equal(t, "tools", c.names("tools/list", "tools", "name"), []string{"s__m", "s__z", "s__a"})
	equal(t, "prompts", c.names("prompts/list", "prompts", "name"), []string{"s__z", "s__a"})
}

func TestACompletionPassesWithItsMeta(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := overheard(t, func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				result, err := next(ctx, method, req)
				if completed, ok := result.(*mcp.CompleteResult); ok {
					completed.Meta = mcp.Meta{"heard": req.GetParams().GetMeta()["traceparent"]}
				}
				return result, err
			}
		})
		const params = `"ref":{"type":"ref/prompt","name":"s__greet"},"argument":{"name":"a","value":"v"}`
		contains(t, "the result", r.dial(t, d).do("completion/complete", params, `"traceparent":"00-ab-01"`).String(), `"heard":"00-ab-01"`)
	})
}

func TestACancellationKeepsItsReason(t *testing.T) {
	for _, d := range []dialing{{legacy: true}, {legacy: true, stdio: true}, {stdio: true}} {
		t.Run(d.String(), func(t *testing.T) {
			running := make(chan struct{}, 1)
			reasons := make(chan string, 8)
			r := overheard(t, func(next mcp.MethodHandler) mcp.MethodHandler {
				return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
					switch params := req.GetParams().(type) {
					case *mcp.CallToolParamsRaw:
						running <- struct{}{}
					case *mcp.CancelledParams:
						reasons <- params.Reason
					}
					return next(ctx, method, req)
				}
			})
			c := r.dial(t, d.answering())
			p := c.start("tools/call", calling("s__sleep", `{"ms":600000}`))
			receive(t, running)
			long := "the user left" + strings.Repeat("!", 1000)
			c.send(c.ctx, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":`+p.id+`,"reason":"`+long+`"}}`)
			reason := receive(t, reasons)
			contains(t, "the reason", reason, "the user left!")
			equal(t, "it is cut", len(reason) < 300, true)
		})
	}
}

func TestAnExtensionsNotificationNeedsAllOfItsServer(t *testing.T) {
	s := script(t, true)
	s.Tools = []string{`{"name":"notify","inputSchema":{"type":"object"}}`}
	partial := gateway.Profile{Servers: words("*"), Tools: words("s__notify s__change")}
	r := serve(t, guarded(everything, partial), testserver.Entry("s", s))

	for token, want := range map[string][]string{aliceToken: {`com.example/ready {"n":1.0}`}, bobToken: nil} {
		c := r.dial(t, dialing{legacy: true, token: token})
		c.listen()
		c.call("s__notify", `{"method":"notifications/tasks/status","text":"{\"taskId\":\"the server's\"}"}`)
		c.call("s__notify", `{"method":"com.example/ready","text":"{\"n\":1.0}"}`)
		c.call("s__notify", `{"method":"notifications/resources/list_changed"}`) // The others come before it, or never.

		var got []string
		for m := receive(t, c.inbox); m.Method != "notifications/resources/list_changed"; m = receive(t, c.inbox) {
			if !strings.HasSuffix(m.Method, "list_changed") {
				got = append(got, m.Method+" "+string(m.Params))
			}
		}
		equal(t, "what "+token+" gets", got, want)
	}
}
