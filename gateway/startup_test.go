package gateway_test

import (
	"context"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// slowStart is longer than a handshake and a listing wait for a server, taken together.
const slowStart = 10 * time.Second

// slowToStart is a legacy server that takes slowStart for each start.
func slowToStart(ctx context.Context, _ config.Server) (*mcp.Server, error) {
	select {
	case <-time.After(slowStart):
		return testserver.Script{Legacy: true}.SDK(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// forEachSlowStart runs a test with a client that has just shaken hands at a path under /mcp,
// while the server of the entry is still starting for it.
func forEachSlowStart(t *testing.T, entry config.Server, path string, test func(*testing.T, *client)) {
	// A legacy server that has connected before its client came is started anew, to be told of that client.
	clientComesAfter := map[string]time.Duration{"first start": 0, "restart for the client": 2 * slowStart}
	for start, delay := range clientComesAfter {
		for _, legacy := range []bool{false, true} {
			t.Run(start+"/"+era(legacy)+" client", func(t *testing.T) {
				bubble.Test(t, func(t *testing.T) {
					b := supervisor.MCP().WithServers(entry).RegisterInMemoryServer(entry.Name, slowToStart)
					r := serveOnPipes(t, gateway.Settings{}, spawn(t, b.WithStartWait(0)))
					time.Sleep(delay)
					c := r.connect(t, dialing{legacy: legacy, token: aliceToken})
					c.url += path
					c.greet()
					test(t, c)
				})
			})
		}
	}
}

func TestARequestByNameWaitsForASlowServer(t *testing.T) {
	for name, tc := range map[string]struct {
		noPrefix                    bool
		path, method, members, want string
	}{
		"a tool":                     {method: "tools/call", members: calling("s__echo", `{"text":"hi"}`), want: `"text":"hi"`},
		"a tool with no prefix":      {noPrefix: true, method: "tools/call", members: calling("echo", `{"text":"hi"}`), want: `"text":"hi"`},
		"a tool of a server alone":   {path: "/s", method: "tools/call", members: calling("echo", `{"text":"hi"}`), want: `"text":"hi"`},
		"a prompt":                   {method: "prompts/get", members: calling("s__greet", `{"name":"Ada"}`), want: "Hello, Ada"},
		"a prompt with no prefix":    {noPrefix: true, method: "prompts/get", members: calling("greet", `{"name":"Ada"}`), want: "Hello, Ada"},
		"a prompt of a server alone": {path: "/s", method: "prompts/get", members: calling("greet", `{"name":"Ada"}`), want: "Hello, Ada"},
		"a resource":                 {method: "resources/read", members: `"uri":"test://items/7"`, want: "content of test://items/7"},
		"a tool that it lacks":       {method: "tools/call", members: calling("s__none", ""), want: `unknown tool "s__none"`},
		"a prompt that it lacks":     {method: "prompts/get", members: calling("s__none", ""), want: `unknown prompt "s__none"`},
	} {
		t.Run(name, func(t *testing.T) {
			forEachSlowStart(t, config.Server{Name: "s", NoPrefix: tc.noPrefix}, tc.path, func(t *testing.T, c *client) {
				contains(t, "the reply", c.do(tc.method, tc.members).String(), tc.want)
			})
		})
	}
}

func TestASlowServerHoldsUpNoNameUnderAnotherPrefix(t *testing.T) {
	forEachSlowStart(t, config.Server{Name: "s"}, "", func(t *testing.T, c *client) {
		c.tools() // a listing waits for every server, and so uses up startWait
		start := time.Now()
		contains(t, "a tool", c.call("other__echo", "").String(), "unknown tool")
		contains(t, "a prompt", c.do("prompts/get", calling("other__greet", "")).String(), "unknown prompt")
		equal(t, "the wait", time.Since(start) < time.Second, true)
	})
}

func TestAResourceOfASlowServerIsNotAskedOfTheOnlyOtherOne(t *testing.T) {
	withOneResource := func(context.Context, config.Server) (*mcp.Server, error) {
		server := mcp.NewServer(&mcp.Implementation{Name: "quick"}, nil)
		server.AddResource(&mcp.Resource{Name: "a", URI: "quick://a"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "quick content"}}}, nil
		})
		return server, nil
	}
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		b := supervisor.MCP().RegisterInMemoryServer("quick", withOneResource).RegisterInMemoryServer("slow", slowToStart)
		c := serveWithoutSockets(t, spawn(t, b.WithStartWait(0))).dial(t, dialing{legacy: true, stdio: true})
		contains(t, "the quick server's", c.do("resources/read", `"uri":"quick://a"`).String(), "quick content")
		equal(t, "it comes before the slow server", time.Since(start) < slowStart, true)
		contains(t, "the slow server's", c.do("resources/read", `"uri":"test://items/7"`).String(), "content of test://items/7")
	})
}
