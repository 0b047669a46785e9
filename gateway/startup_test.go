package gateway_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// slowStart is longer than the waits of a handshake, a listing and a list of resources, taken together.
const slowStart = 20 * time.Second

type serverFactory = func(context.Context, config.Server) (*mcp.Server, error)

// startingIn returns a legacy server that takes so long for each start.
func startingIn(delay time.Duration) serverFactory {
	return func(ctx context.Context, _ config.Server) (*mcp.Server, error) {
		select {
		case <-time.After(delay):
			return testserver.Script{Legacy: true}.SDK(), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// withOneResource returns a server that starts at once.
func withOneResource(uri string) serverFactory {
	return func(context.Context, config.Server) (*mcp.Server, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: "quick"}, nil)
		server.AddResource(&mcp.Resource{Name: "a", URI: uri}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "quick content"}}}, nil
		})
		return server, nil
	}
}

// serveStarting serves, inside a bubble, servers that have only just been started.
func serveStarting(t *testing.T, cfg gateway.Config, servers map[string]serverFactory, entries ...config.Server) *rig {
	b := supervisor.MCP().WithServers(entries...).WithStartWait(0)
	for name, factory := range servers {
		b = b.RegisterInMemoryServer(name, factory)
	}
	return serveOnPipes(t, cfg, spawn(t, b))
}

func (c *client) readResource(uri string) string {
	c.t.Helper()
	return c.do("resources/read", `"uri":`+quote(uri)).String()
}

// forEachSlowStart runs a test with a client that has just shaken hands, while the server
// of the entry is still starting for it. With alone, the client is served only that server.
func forEachSlowStart(t *testing.T, entry config.Server, alone bool, test func(*testing.T, *client)) {
	// A legacy server that has connected before its client came is started anew, to be told of that client.
	clientComesAfter := map[string]time.Duration{"first start": 0, "restart for the client": 2 * slowStart}
	for start, delay := range clientComesAfter {
		for _, legacy := range []bool{false, true} {
			t.Run(start+"/"+era(legacy)+" client", func(t *testing.T) {
				bubble.Test(t, func(t *testing.T) {
					r := serveStarting(t, guarded(everything, everything), map[string]serverFactory{entry.Name: startingIn(slowStart)}, entry)
					time.Sleep(delay)
					d := dialing{legacy: legacy, token: aliceToken}
					if alone {
						test(t, r.dialAt(t, entry.Name, d))
					} else {
						test(t, r.dial(t, d))
					}
				})
			})
		}
	}
}

func TestARequestByNameWaitsForASlowServer(t *testing.T) {
	for name, tc := range map[string]struct {
		noPrefix, alone       bool
		method, members, want string
	}{
		"a tool":                     {method: "tools/call", members: calling("s__echo", `{"text":"hi"}`), want: `"text":"hi"`},
		"a tool with no prefix":      {noPrefix: true, method: "tools/call", members: calling("echo", `{"text":"hi"}`), want: `"text":"hi"`},
		"a tool of a server alone":   {alone: true, method: "tools/call", members: calling("echo", `{"text":"hi"}`), want: `"text":"hi"`},
		"a prompt":                   {method: "prompts/get", members: calling("s__greet", `{"name":"Ada"}`), want: "Hello, Ada"},
		"a prompt with no prefix":    {noPrefix: true, method: "prompts/get", members: calling("greet", `{"name":"Ada"}`), want: "Hello, Ada"},
		"a prompt of a server alone": {alone: true, method: "prompts/get", members: calling("greet", `{"name":"Ada"}`), want: "Hello, Ada"},
		"a resource":                 {method: "resources/read", members: `"uri":"test://items/7"`, want: "content of test://items/7"},
		"a tool that it lacks":       {method: "tools/call", members: calling("s__none", ""), want: `unknown tool "s__none"`},
		"a prompt that it lacks":     {method: "prompts/get", members: calling("s__none", ""), want: `unknown prompt "s__none"`},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSlowStart(t, config.Server{Name: "s", NoPrefix: tc.noPrefix}, tc.alone, func(t *testing.T, c *client) {
				contains(t, "the reply", c.do(tc.method, tc.members).String(), tc.want)
			})
		})
	}
}

func TestASlowServerHoldsUpNoNameUnderAnotherPrefix(t *testing.T) {
	forEachSlowStart(t, config.Server{Name: "s"}, false, func(t *testing.T, c *client) {
		c.tools() // a listing waits for every server, and so uses up startWait
		start := time.Now()
		contains(t, "a tool", c.call("other__echo", "").String(), "unknown tool")
		contains(t, "a prompt", c.do("prompts/get", calling("other__greet", "")).String(), "unknown prompt")
		equal(t, "the wait", time.Since(start) < time.Second, true)
	})
}

func TestInspectToolWaitsForASlowServer(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := serveStarting(t, limited(gateway.Settings{MetaTools: true}), map[string]serverFactory{"s": startingIn(slowStart)})
		c := r.dial(t, dialing{token: aliceToken})
		contains(t, "the inspection", c.call("inspect_tool", `{"name":"s__echo"}`).text(), "inputSchema")
	})
}

func TestACallStillWaitsForASlowServerWhoseInstanceIsReplaced(t *testing.T) {
	for name, replace := range map[string]func(*testing.T, *rig){
		"for a client with more capabilities": func(t *testing.T, r *rig) {
			r.dial(t, dialing{token: aliceToken}.answering())
		},
		"by a reload": func(t *testing.T, r *rig) {
			_, err := r.rt.SetServers(t.Context(), config.Server{Name: "s", Transport: config.InMemory, Stateless: true})
			must(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				r := serveStarting(t, guarded(everything, everything), map[string]serverFactory{"s": startingIn(slowStart)})
				p := r.dial(t, dialing{token: aliceToken}).start("tools/call", calling("s__echo", `{"text":"hi"}`))
				time.Sleep(time.Second)
				replace(t, r)
				equal(t, "the result", p.wait().text(), "hi")
			})
		})
	}
}

func TestAMistypedPromptStartsNoServerThatHasListed(t *testing.T) {
	var starts atomic.Int32
	withoutTools := func(ctx context.Context, entry config.Server) (*mcp.Server, error) {
		starts.Add(1)
		return withOneResource("quick://a")(ctx, entry)
	}
	bubble.Test(t, func(t *testing.T) {
		entry := config.Server{Name: "s", Lazy: true}
		entry.Timeouts.Idle = time.Minute
		c := serveStarting(t, guarded(everything, everything), map[string]serverFactory{"s": withoutTools}, entry).dial(t, dialing{token: aliceToken})
		c.tools()
		time.Sleep(5 * time.Minute)
		contains(t, "the reply", c.do("prompts/get", calling("s__typo", "")).String(), "unknown prompt")
		equal(t, "starts", starts.Load(), 1)
	})
}

func TestAReadFindsASlowServersResourceBesideOtherServers(t *testing.T) {
	for name, other := range map[string]serverFactory{
		"the only one with resources so far": withOneResource("quick://a"),
		"one with the same scheme":           withOneResource("test://a"),
		"one that hangs":                     startingIn(time.Hour),
	} {
		for _, d := range []dialing{{legacy: true}, dialing{}.answering()} { // the second's calls may be parked
			t.Run(name+"/"+d.String(), func(t *testing.T) {
				bubble.Test(t, func(t *testing.T) {
					start := time.Now()
					d.token = aliceToken
					c := serveStarting(t, guarded(everything, everything), map[string]serverFactory{"other": other, "slow": startingIn(slowStart)}).dial(t, d)
					contains(t, "the reply", c.readResource("test://items/7"), "content of test://items/7")
					equal(t, "it comes as soon as its server", time.Since(start) < slowStart+time.Second, true)
				})
			})
		}
	}
}

func TestAReadWaitsForASlowServerWhoseListingIsKnown(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := serveStarting(t, guarded(everything, everything), map[string]serverFactory{"quick": withOneResource("quick://a"), "slow": startingIn(slowStart)})
		r.dial(t, dialing{legacy: true, token: aliceToken}).call("slow__echo", `{"text":"hi"}`)
		bob := r.dial(t, dialing{legacy: true, token: bobToken}) // his instance is yet to start
		contains(t, "the reply", bob.readResource("test://items/7"), "content of test://items/7")
	})
}

func TestASlowServerHoldsUpNoReadThatAnotherAnswers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		r := serveStarting(t, guarded(everything, everything), map[string]serverFactory{"quick": withOneResource("quick://a"), "slow": startingIn(slowStart)})
		c := r.dial(t, dialing{legacy: true, token: aliceToken})
		contains(t, "the quick server's", c.readResource("quick://a"), "quick content")
		equal(t, "it comes before the slow server", time.Since(start) < slowStart, true)
		contains(t, "one that nobody has", c.readResource("quick://b"), "Resource not found")
	})
}

func TestInstructionsKeepTheirOrderWhileAServerRestartsForTheClient(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := serveStarting(t, guarded(everything, everything), map[string]serverFactory{"a": startingIn(slowStart), "b": startingIn(0)})
		time.Sleep(2 * slowStart)
		c := r.dial(t, dialing{legacy: true, token: aliceToken})
		contains(t, "the handshake", c.greeting.String(), quote("# a\n\n"+testserver.Instructions+"\n\n# b\n\n"+testserver.Instructions))
	})
}

func TestAHungServerWithNoPrefixHoldsUpNoNameOfAnother(t *testing.T) {
	// With a pattern about it, a profile has a server's prompts only once that has listed.
	cfg := guarded(gateway.Profile{Servers: []string{"*"}, Tools: []string{"*"}, ToolsDeny: []string{"s__sleep"}})
	cfg.MetaTools = true
	for name, tc := range map[string]struct{ method, members, want string }{
		"a call":        {"tools/call", calling("s__echo", `{"text":"hi"}`), `"text":"hi"`},
		"an inspection": {"tools/call", calling("inspect_tool", `{"name":"s__echo"}`), "inputSchema"},
		"a prompt":      {"prompts/get", calling("s__greet", `{"name":"Ada"}`), "Hello, Ada"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				start := time.Now()
				servers := map[string]serverFactory{"s": startingIn(2 * time.Second), "hung": startingIn(time.Hour)}
				c := serveStarting(t, cfg, servers, config.Server{Name: "hung", NoPrefix: true}).dial(t, dialing{token: aliceToken})
				contains(t, "the reply", c.do(tc.method, tc.members).String(), tc.want)
				equal(t, "it comes within startWait", time.Since(start) <= 5*time.Second, true)
			})
		})
	}
}

func TestNotFoundFromTheServerThatListsAURIWaitsForNoOther(t *testing.T) {
	forgetful := func(context.Context, config.Server) (*mcp.Server, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: "quick"}, nil)
		server.AddResource(&mcp.Resource{Name: "a", URI: "quick://a"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return nil, mcp.ResourceNotFoundError("quick://a")
		})
		return server, nil
	}
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		r := serveStarting(t, guarded(everything), map[string]serverFactory{"quick": forgetful, "slow": startingIn(slowStart)})
		contains(t, "the reply", r.dial(t, dialing{token: aliceToken}).readResource("quick://a"), "Resource not found")
		equal(t, "it comes before the slow server", time.Since(start) < slowStart, true)
	})
}

func TestAReadSaysBusyIfAServerHasNoRoomToStart(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		entry := config.Server{Name: "s"}
		entry.Limits.TotalInstances = 1
		servers := map[string]serverFactory{"s": startingIn(0), "other": withOneResource("quick://a")}
		r := serveStarting(t, guarded(everything, everything), servers, entry)
		r.dial(t, dialing{legacy: true, token: aliceToken}).start("tools/call", calling("s__write", `{"ms":600000}`))
		time.Sleep(time.Second)
		bob := r.dial(t, dialing{legacy: true, token: bobToken}.answering())
		contains(t, "the reply", bob.readResource("test://items/7"), "busy")
	})
}
