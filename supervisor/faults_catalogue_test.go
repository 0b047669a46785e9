package supervisor_test

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func withTools(s testserver.Script, names ...string) testserver.Script {
	for _, name := range names {
		s.Tools = append(s.Tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
	}
	return s
}

func TestEachToolIsListedOnceHoweverItIsPaged(t *testing.T) {
	want := toolNames(spawnServers(t, testserver.Entry("s", script(t))))
	for _, modes := range [][]testserver.Mode{
		{testserver.Pages}, {testserver.RepeatsCursor}, {testserver.EmptyCursor}, {testserver.Pages, testserver.EmptyCursor},
	} {
		if got := toolNames(spawnServers(t, testserver.Entry("s", script(t, modes...)))); len(got) == 0 || !slices.Equal(got, want) {
			t.Errorf("%v: tools = %v", modes, got)
		}
	}
}

func TestMalformedToolCostsOnlyItself(t *testing.T) {
	s := script(t)
	s.Tools = []string{
		`{"name":"broken","inputSchema":"yes"}`, `{"name":7}`, `null`,
		`{"name":"bare"}`, `{"name":"odd","annotations":{"readOnlyHint":"true"},"icons":3,"inputSchema":{"type":"object"}}`,
	}
	rt := spawnServers(t, testserver.Entry("s", s))
	mustCall(t, rt, "s__bare", nil)
	if odd, ok := rt.Tool("s__odd"); !ok || odd.ReadOnly {
		t.Errorf("odd = %+v, %v", odd, ok)
	}
	if warnings := statusOf(t, rt, "s").Warnings; len(warnings) != 3 || !strings.Contains(warnings[0], `"broken"`) {
		t.Errorf("warnings = %q", warnings)
	}
}

func TestBurstOfListChangesCostsAboutOneListing(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		changes := rt.WatchTools(t.Context())
		present := len(receive(t, changes).Tools)

		mustCall(t, rt, "s__change", args(`{"steps":200}`)) // which changes nothing
		eventually(t, "it is listed again", func() bool { return len(s.Noted("tools/list")) > 1 })
		mustCall(t, rt, "s__change", args(`{"text":"new","steps":200}`))
		if got := len(receive(t, changes).Tools); got != present+1 {
			t.Errorf("the next change has %d tools, want %d", got, present+1)
		}
		mustCall(t, rt, "s__new", nil)
		if n := len(s.Noted("tools/list")); n > 6 {
			t.Errorf("400 announcements cost %d listings", n)
		}
	})
}

func TestChangeAfterEveryListingDoesNotSpin(t *testing.T) {
	s := legacyScript(t, testserver.ChangesAfterList)
	rt := spawnServers(t, testserver.Entry("s", s))
	time.Sleep(time.Second)
	if n := len(s.Noted("tools/list")); n > 3 {
		t.Errorf("listed %d times", n)
	}
	mustCall(t, rt, "s__change", args(`{"text":"new","steps":1}`))
	eventually(t, "the real change is seen", func() bool { return slices.Contains(toolNames(rt), "s__new") })
}

func TestChangingOrderAfterEveryListingDoesNotSpin(t *testing.T) {
	s := legacyScript(t, testserver.ChangesAfterList, testserver.Shuffles)
	spawnServers(t, testserver.Entry("s", s))
	time.Sleep(time.Second)
	if n := len(s.Noted("tools/list")); n > 12 {
		t.Errorf("listed %d times", n)
	}
}

func TestSlowPromptsJoinLater(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := testserver.SDK()
		server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if method == "prompts/list" {
					backoff.Sleep(ctx, 5*time.Second)
				}
				return next(ctx, method, req)
			}
		})
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) { return server, nil }))
		if mustEcho(t, rt, "s"); len(rt.Prompts()) != 0 {
			t.Error("the start waited for the prompts")
		}
		if time.Sleep(10 * time.Second); len(rt.Prompts()) != 1 {
			t.Error("the prompts never came")
		}
	})
}

func TestAwkwardNamesStayDistinctAndRouted(t *testing.T) {
	long := strings.Repeat("n", 100)
	awkward := []string{"a.b", "a_b", "a b", "b__c", "日本語", "中文", long + "1", long + "2"}
	rt := spawnServers(t,
		testserver.Entry("a", withTools(script(t), awkward...)),
		testserver.Entry("a__b", withTools(script(t), "c")),
		testserver.Entry("9 my.server/x", withTools(script(t), "c")))

	legal, called := regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`), 0
	for _, tool := range rt.Tools() {
		if !legal.MatchString(tool.Name) {
			t.Errorf("%q is not legal", tool.Name)
		}
		if tool.OriginalName == "c" || slices.Contains(awkward, tool.OriginalName) {
			if called++; mustCall(t, rt, tool.Name, nil) != tool.OriginalName {
				t.Errorf("%s did not reach %s", tool.Name, tool.OriginalName)
			}
		}
	}
	if called != len(awkward)+2 {
		t.Errorf("%d awkward tools are listed", called)
	}
}

func TestFiltersAndPrefixes(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	entry.Prefix, entry.Tools = "p", config.ToolFilter{Allow: []string{"e*", "pid"}, Deny: []string{"e?i*", "en*"}}
	rt := spawnServers(t, entry)
	if got := toolNames(rt); !slices.Equal(got, []string{"p__echo", "p__pid"}) {
		t.Errorf("tools = %v", got)
	}
	for _, name := range []string{"p__exit", "s__echo", "echo", ""} {
		_, err := rt.Call(t.Context(), name, nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownTool)
	}
}

func TestListChangesSurviveAnUnreliableListen(t *testing.T) {
	for _, mode := range []testserver.Mode{testserver.EndsListen, testserver.RefusesListen, testserver.WithholdsListen} {
		t.Run(string(mode), func(t *testing.T) {
			s := script(t, mode)
			rt := spawnServers(t, testserver.Entry("s", s))
			mustEcho(t, rt, "s")
			if mode == testserver.EndsListen {
				eventually(t, "it is reopened", func() bool { return len(s.Noted("subscriptions/listen")) == 2 })
			}
			if status := statusOf(t, rt, "s"); status.State != commands.Connected || status.Restarts != 0 {
				t.Errorf("status = %+v", status)
			}
		})
	}
}
