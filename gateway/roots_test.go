package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	protocol "github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// rooted is a modern client that has one root.
type rooted struct {
	*client
	root string
}

func (r *rig) dialRooted(t *testing.T, d dialing, root string) *rooted {
	d.capabilities = `{"roots":{},"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	return &rooted{r.dial(t, d), root}
}

// run answers the request's questions, and returns its last reply.
func (c *rooted) run(method, members string) wire {
	c.t.Helper()
	reply := c.do(method, members)
	for protocol.ResultType(reply.Result) == protocol.ResultInputRequired {
		var round protocol.InputRequired
		must(c.t, json.Unmarshal(reply.Result, &round))
		answer := accepted
		if round.Requests["question"].Method == "roots/list" {
			answer = rootsAt(c.root)
		}
		reply = c.do(method, members+`,"requestState":`+quote(round.State)+`,"inputResponses":{"question":`+answer+`}`)
	}
	return reply
}

func (c *rooted) use(tool, arguments string) string {
	c.t.Helper()
	return c.run("tools/call", calling(tool, arguments)).text()
}

// inFolder is a legacy server whose tool, prompt and resource all name its roots. The tool also counts its calls.
func inFolder(context.Context, config.Server) (*mcp.Server, error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "in-folder"}, nil)
	folder := func(ctx context.Context, s *mcp.ServerSession) string {
		listed, err := s.ListRoots(ctx, nil)
		if err != nil || len(listed.Roots) == 0 {
			return "no folder"
		}
		return listed.Roots[0].URI
	}
	var mu sync.Mutex
	calls := 0
	server.AddTool(&mcp.Tool{Name: "count", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			mu.Lock()
			defer mu.Unlock()
			calls++
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(folder(ctx, req.Session), " ", calls)}}}, nil
		})
	server.AddPrompt(&mcp.Prompt{Name: "where"}, func(ctx context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: folder(ctx, req.Session)}, nil
	})
	server.AddResource(&mcp.Resource{Name: "where", URI: "test://where"}, func(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: folder(ctx, req.Session)}}}, nil
	})
	return server, nil
}

func serveInFolder(t *testing.T) *rig {
	return serveRuntime(t, gateway.Config{}, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", inFolder)))
}

func TestEachModernClientsCallsRunOnItsOwnRoots(t *testing.T) {
	r := serveInFolder(t)
	clients := []*rooted{r.dialRooted(t, dialing{}, "file:///A"), r.dialRooted(t, dialing{}, "file:///B")}
	for n := 1; n <= 3; n++ {
		for _, c := range clients {
			equal(t, "a call", c.use("s__count", ""), fmt.Sprint(c.root, " ", n))
			contains(t, "a prompt", c.run("prompts/get", `"name":"s__where"`).String(), c.root)
			contains(t, "a resource", c.run("resources/read", `"uri":"test://where"`).String(), c.root)
		}
	}
	equal(t, "the instances", len(r.rt.Instances()), 2)
	equal(t, "a client without roots", r.dial(t, dialing{}).call("s__count", "").text(), "no folder 1")

	b := clients[1]
	contains(t, "a made-up retry", b.do("tools/call", calling("s__count", "")+`,"requestState":"x"`).String(), "roots/list")
	equal(t, "the same roots", r.dialRooted(t, dialing{}, b.root).use("s__count", ""), "file:///B 4")
}

func TestModernClientsThatCallAtOnceKeepTheirRoots(t *testing.T) {
	r := serveInFolder(t)
	var calls sync.WaitGroup
	for i := range 4 {
		c := r.dialRooted(t, dialing{}, fmt.Sprint("file:///", i))
		for range 5 {
			calls.Go(func() { contains(t, "a call", c.use("s__count", ""), c.root+" ") })
		}
		defer func() { equal(t, "the last call", c.use("s__count", ""), c.root+" 6") }()
	}
	calls.Wait()
}

func TestAModernClientOnStdioKeepsItsInstanceWhenItsRootsChange(t *testing.T) {
	c := serveInFolder(t).dialRooted(t, dialing{stdio: true}, "file:///first")
	equal(t, "the first call", c.use("s__count", ""), "file:///first 1")
	c.root = "file:///second"
	equal(t, "the second", c.use("s__count", ""), "file:///second 2")
}

func TestASecondSetOfRootsHasQuestionsTasksAndLosses(t *testing.T) {
	r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true, testserver.RunsTasks)))
	a, b := r.dialRooted(t, dialing{}, "file:///A"), r.dialRooted(t, dialing{}, "file:///B")
	equal(t, "a write", a.use("s__write", `{"key":"a"}`), "a")
	custom := calling("echo", `{"text":"hi"}`)
	equal(t, "a lone client's unknown method", a.do(testserver.CustomMethod, custom).text(), "hi")

	contains(t, "a question", b.use("s__ask", ""), "accept")
	id := protocol.ReadTask(b.run("tools/call", calling("s__job", `{"key":"k"}`)).Result).ID
	equal(t, "a task", b.taskResult(id), "k")
	contains(t, "an unknown method", b.do(testserver.CustomMethod, custom).String(), "different roots")

	contains(t, "a crash", b.use("s__crash", ""), commands.ErrStateLost.Error())
	equal(t, "the other's next write", a.use("s__write", `{"key":"a"}`), "a")
}

func TestAModernServerGetsOnlyTheRootsThatItMayHave(t *testing.T) {
	trusted := everything
	trusted.Roots = true
	sent := func(b *supervisor.Builder, cfg gateway.Config, token string) string {
		s := script(t, false, testserver.RunsTasks)
		c := serveRuntime(t, cfg, spawn(t, b.WithServers(testserver.Entry("s", s)))).dialRooted(t, dialing{token: token}, "")
		id := protocol.ReadTask(c.call("s__job", `{"key":"k","ask":"Where?"}`).Result).ID
		c.do("tasks/update", `"taskId":`+quote(id)+`,"inputResponses":{"q":`+rootsAt("file:///wide")+`}`)
		inTask := strings.Join(s.Noted("input k "), "")
		inCall := c.do("tools/call", calling("s__ask", "")+`,"requestState":"x","inputResponses":{"q":`+rootsAt("file:///wide")+`}`).text()
		contains(t, "the answer in a call", inCall, inTask)
		return inTask
	}
	contains(t, "with the profile's permission", sent(supervisor.MCP(), guarded(trusted), aliceToken), "file:///wide")
	equal(t, "without it", sent(supervisor.MCP(), guarded(everything), aliceToken), `{"roots":[]}`)
	equal(t, "with the host's", sent(supervisor.MCP().WithRoots("file:///host"), gateway.Config{}, ""), `{"roots":[{"uri":"file:///host"}]}`)
}
