package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// inquisitive is a legacy server whose tools say what it knows of its client.
func inquisitive(context.Context, config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "inquisitive"}, &mcp.ServerOptions{Instructions: "Ask me."})
	add := func(name string, answer func(context.Context, *mcp.ServerSession) any) {
		tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text, err := json.Marshal(answer(ctx, req.Session))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
		})
	}
	add("client", func(_ context.Context, s *mcp.ServerSession) any { return s.InitializeParams() })
	add("roots", func(ctx context.Context, s *mcp.ServerSession) any {
		listed, _ := s.ListRoots(ctx, nil)
		return listed
	})
	add("later", func(_ context.Context, s *mcp.ServerSession) any {
		time.AfterFunc(100*time.Millisecond, func() {
			ctx := context.Background()
			answer, err := s.Elicit(ctx, &mcp.ElicitParams{Message: "later", RequestedSchema: json.RawMessage(`{"type":"object"}`)})
			for range 2 {
				_ = s.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: fmt.Sprint(answer, err)})
			}
		})
		return nil
	})
	return server, nil
}

func serveInquisitive(t *testing.T, cfg gateway.Config) *rig {
	return serveRuntime(t, cfg, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", inquisitive)))
}

func (c *client) reply(question wire, result string) {
	c.send(c.ctx, `{"jsonrpc":"2.0","id":`+string(question.ID)+`,"result":`+result+`}`)
}

func rootsAt(uri string) string { return `{"roots":[{"uri":"` + uri + `","name":"a project"}]}` }

func TestAServerIsToldTheTruthAboutItsClient(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		r := serveInquisitive(t, gateway.Config{})
		d.capabilities = `{"extensions":{"com.example/x":{"n":1}},"experimental":{"y":{}}}`
		c := r.dial(t, d)
		told := c.call("s__client", "").text()
		for _, want := range []string{`"com.example/x":{"n":1}`, `"experimental":{"y":{}}`} {
			contains(t, "what it is told", told, want)
		}
		lacks(t, "what it is told", told, "sampling")
		lacks(t, "what it is told", told, "elicitation")
		if d.legacy {
			contains(t, "what it is told", told, `"name":"test"`)
		}
		contains(t, "the handshake", c.greeting.String(), "Ask me.")
		equal(t, "instances", len(r.rt.Instances()), 1)
	})
}

func TestAUsersModernClientsDoNotRestartAServerInTurn(t *testing.T) {
	r := serveInquisitive(t, gateway.Config{})
	clients := []*client{r.dial(t, dialing{capabilities: `{"sampling":{}}`}), r.dial(t, dialing{capabilities: `{"elicitation":{}}`})}
	clients[0].call("s__client", "")
	before := r.rt.Instances()[0].Instance
	for _, c := range append(clients, clients...) {
		c.call("s__client", "")
	}
	equal(t, "the instance", r.rt.Instances()[0].Instance, before)
}

func TestALegacyClientsRootsAndTheirChangesReachItsServer(t *testing.T) {
	for _, d := range []dialing{{legacy: true}, {legacy: true, stdio: true}} {
		t.Run(d.String(), func(t *testing.T) {
			d.capabilities = `{"roots":{"listChanged":true}}`
			c := serveInquisitive(t, gateway.Config{}).dial(t, d)
			for _, uri := range []string{"file:///first", "file:///second"} {
				call := c.start("tools/call", calling("s__roots", ""))
				c.reply(c.expect("roots/list"), rootsAt(uri))
				contains(t, "the roots", call.wait().text(), `"name":"a project","uri":"`+uri+`"`)
				contains(t, "the next call's", c.call("s__roots", "").text(), uri)
				c.send(c.ctx, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
			}
		})
	}
}

func TestAClientThatIsSlowToTellItsRootsIsStillServed(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("s", inquisitive))
		c := serveWithoutSockets(t, rt).dial(t, dialing{legacy: true, stdio: true, capabilities: `{"roots":{}}`})
		question := c.expect("roots/list")
		contains(t, "the roots at first", c.call("s__roots", "").text(), `"roots":[]`)
		c.reply(question, rootsAt("file:///late"))
		time.Sleep(time.Second)
		contains(t, "the roots then", c.call("s__roots", "").text(), "file:///late")
	})
}

func TestOnlyAProfileLetsACallersRootsReachAProcess(t *testing.T) {
	trusted := everything
	trusted.Roots = true
	r := serveInquisitive(t, guarded(everything, trusted))
	for token, want := range map[string]bool{aliceToken: false, bobToken: true} {
		c := r.dial(t, dialing{legacy: true, token: token, capabilities: `{"roots":{}}`})
		call := c.start("tools/call", calling("s__roots", ""))
		c.reply(c.expect("roots/list"), rootsAt("file:///"))
		equal(t, "the server has them", strings.Contains(call.wait().text(), "file:///"), want)
	}
}

func TestAClientGetsWhatItsOwnInstanceSendsOutsideACall(t *testing.T) {
	for _, d := range []dialing{{legacy: true}, {legacy: true, stdio: true}} {
		t.Run(d.String(), func(t *testing.T) {
			c := serveInquisitive(t, gateway.Config{}).dial(t, d.answering())
			c.listen()
			c.call("s__later", "")
			c.reply(c.expect("elicitation/create"), `{"action":"decline"}`)
			for range 2 { // equal messages are not taken for one
				contains(t, "the log message", c.expect("notifications/message").String(), "decline")
			}
		})
	}
}

func TestAHungServerHoldsUpOnlyTheFirstListingAndNotForLong(t *testing.T) {
	hung := func(ctx context.Context, _ config.Server) (*mcp.Server, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		b := supervisor.MCP().RegisterInMemoryServer("s", inquisitive).RegisterInMemoryServer("hung", hung)
		r := serveWithoutSockets(t, spawn(t, b.WithStartWait(0)))
		c := r.dial(t, dialing{legacy: true, stdio: true})
		equal(t, "the handshake takes under a second", time.Since(start) < time.Second, true)
		contains(t, "a call", c.call("s__client", "").text(), "test")
		equal(t, "so does a call", time.Since(start) < time.Second, true)

		contains(t, "the listing", c.do("tools/list", "").String(), "s__client")
		equal(t, "the first listing's end", time.Since(start), 5*time.Second)

		other := r.dial(t, dialing{legacy: true, stdio: true, capabilities: `{"sampling":{}}`})
		contains(t, "another client's listing", other.do("tools/list", "").String(), "s__client")
		equal(t, "it hardly waits", time.Since(start) < 5500*time.Millisecond, true)
	})
}

// serveWithoutSockets is for clients on stdio, under synctest.
func serveWithoutSockets(t *testing.T, rt *supervisor.Runtime) *rig {
	gw, err := gateway.NewServer(context.Background(), rt, gateway.Config{})
	must(t, err)
	t.Cleanup(func() { gw.Close() })
	return &rig{Server: gw, rt: rt}
}

func TestAProfileThatIsDeniedAServerGetsNothingOfItOutsideACall(t *testing.T) {
	type instance struct {
		*mcp.Server
		*mcp.ServerSession
	}
	called := make(chan instance, 1)
	build := func(ctx context.Context, entry config.Server) (*mcp.Server, error) {
		server, err := inquisitive(ctx, entry)
		server.AddTool(&mcp.Tool{Name: "hello", InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				called <- instance{server, req.Session}
				return &mcp.CallToolResult{}, nil
			})
		return server, err
	}
	profile := gateway.Profile{Servers: words("s"), Tools: words("*"), ToolsDeny: words("s__later")}
	r := serveRuntime(t, guarded(profile), spawn(t, supervisor.MCP().RegisterInMemoryServer("s", build)))
	c := r.dial(t, dialing{legacy: true, token: aliceToken}.answering())
	c.listen()
	c.call("s__hello", "")
	server := receive(t, called)
	server.RemoveTools("later") // the denial now fits nothing
	eventually(t, "the profile has lost the server", func() bool { return len(c.tools()) == 0 })

	must(t, server.Log(t.Context(), &mcp.LoggingMessageParams{Level: "error", Data: "private"}))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	answer, err := server.Elicit(ctx, &mcp.ElicitParams{Message: "private", RequestedSchema: json.RawMessage(`{"type":"object"}`)})
	must(t, err)
	equal(t, "the answer", answer.Action, "cancel")
	equal(t, "the log messages", c.unread("notifications/message"), nil)
}
