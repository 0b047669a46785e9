package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// withObserver runs a test on a counter that also acts on what it is told of its
// client. It lists "sample" only to one that can sample, and applies roots in its own time.
func withObserver(t *testing.T, adjust func(*supervisor.Builder), test func(*testing.T, *supervisor.Runtime, *counter)) {
	bubble.Test(t, func(t *testing.T) {
		c := &counter{}
		b := supervisor.MCP().RegisterInMemoryServer("s", func(life context.Context, entry config.Server) (*mcp.Server, error) {
			server, err := c.start(life, entry)
			observe(server)
			return server, err
		})
		if adjust != nil {
			adjust(b)
		}
		test(t, spawn(t, b), c)
		time.Sleep(time.Minute) // for the server's goroutines
	})
}

func observe(server *mcp.Server) {
	say := func(name string, text func(*mcp.ServerSession) string) {
		tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
		server.AddTool(tool, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text(req.Session)}}}, nil
		})
	}
	var applied atomic.Value
	applied.Store("none")
	say("name", func(s *mcp.ServerSession) string { return s.InitializeParams().ClientInfo.Name })
	say("applied", func(*mcp.ServerSession) string { return fmt.Sprint(applied.Load()) })
	say("later", func(s *mcp.ServerSession) string {
		time.AfterFunc(time.Second, func() {
			answer, _ := s.Elicit(context.Background(), &mcp.ElicitParams{Message: "later", RequestedSchema: json.RawMessage(`{"type":"object"}`)})
			_ = s.Log(context.Background(), &mcp.LoggingMessageParams{Level: "error", Data: answer.Action})
		})
		return ""
	})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			session, _ := req.GetSession().(*mcp.ServerSession)
			if method == "notifications/initialized" || method == "notifications/roots/list_changed" {
				capabilities := session.InitializeParams().Capabilities
				if capabilities.Sampling != nil {
					say("sample", func(*mcp.ServerSession) string { return "" })
				}
				go func() {
					listed, err := session.ListRoots(context.Background(), nil)
					time.Sleep(10 * time.Millisecond)
					if err == nil && len(listed.Roots) > 0 {
						applied.Store(listed.Roots[0].URI)
					}
				}()
				time.Sleep(time.Millisecond) // so that it has asked before it lists
			}
			return next(ctx, method, req)
		}
	})
}

func named(name, capabilities string, roots ...string) bridge.Client {
	client := bridge.Client{Info: json.RawMessage(`{"name":"` + name + `","version":"1"}`), Capabilities: json.RawMessage(capabilities)}
	for _, uri := range roots {
		client.Roots = append(client.Roots, &mcp.Root{URI: uri})
	}
	return client
}

// bridged returns the methods of v that only the gateway has.
func bridged(v *supervisor.View) bridge.View { return bridge.ViewOf(v.Source()) }

func declare(t testing.TB, v *supervisor.View, client bridge.Client) *supervisor.View {
	t.Helper()
	if err := errors.Join(bridged(v).Declare(t.Context(), client), bridged(v).AwaitListing(t.Context(), "s", time.Minute)); err != nil {
		t.Fatal(err)
	}
	return v
}

func wantShown(t testing.TB, v *supervisor.View, tool string, want bool) {
	t.Helper()
	if _, listed := v.Tool("s__" + tool); listed != want {
		t.Errorf("%s is listed for %+v: %v", tool, v.Owner(), listed)
	}
}

func TestALoneClientHasOneInstanceThatKnowsIt(t *testing.T) {
	withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		editor := declare(t, rt.Session("a"), named("editor", `{"sampling":{}}`))
		wantShown(t, editor, "sample", true)
		wantShown(t, &rt.View, "sample", false)
		wantText(t, editor, "name", "editor")
		c.wantAlive(t, 1)
		wantText(t, &rt.View, "name", "mcpvisor")
	})
}

func TestAwaitClientStartsEachServerOnce(t *testing.T) {
	await := func(b *supervisor.Builder) { b.AwaitClient(time.Second).WithStartWait(0) }
	withObserver(t, await, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		c.wantAlive(t, 0)
		wantText(t, declare(t, rt.Session("a"), named("editor", `{}`)), "name", "editor")
		time.Sleep(time.Minute)
		if started := c.started.Load(); started != 1 {
			t.Errorf("it was started %d times", started)
		}
	})
	withObserver(t, await, func(t *testing.T, _ *supervisor.Runtime, c *counter) {
		time.Sleep(time.Second)
		c.wantAlive(t, 1) // no client has come
	})
}

func TestOnlySessionsWithEqualCapabilitiesShareALegacyServer(t *testing.T) {
	withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		declare(t, rt.Session("a"), named("first", `{"sampling":{},"elicitation":{}}`))
		same := declare(t, rt.Session("b"), named("second", `{"elicitation":{}, "sampling":{}}`))
		wantText(t, same, "name", "first")
		c.wantAlive(t, 1)

		other := declare(t, rt.Session("c"), named("third", `{}`))
		wantShown(t, other, "sample", false)
		wantText(t, other, "name", "third")
		c.wantAlive(t, 2)
	})
}

func TestAnotherUserWithTheSameClientListsWithNoInstance(t *testing.T) {
	withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		declare(t, rt.User("a"), named("editor", `{"sampling":{}}`))
		wantShown(t, declare(t, rt.User("b"), named("editor", `{"sampling":{}}`)), "sample", true)
		c.wantAlive(t, 1)
		declare(t, rt.User("c"), named("another editor", `{"sampling":{}}`)) // a server may repeat the name
		c.wantAlive(t, 2)
	})
}

func TestASharedServerIsToldOfTheRuntime(t *testing.T) {
	shared := func(b *supervisor.Builder) { b.WithServers(config.Server{Name: "s", Shared: true}) }
	withObserver(t, shared, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		editor := declare(t, rt.Session("a"), named("editor", `{"roots":{}}`, "file:///a"))
		wantText(t, editor, "name", "mcpvisor")
		wantText(t, editor, "applied", "none")
	})
}

func TestAnInstanceForAllUsersIsNotToldTheNameOfOnesClient(t *testing.T) {
	stateless := func(b *supervisor.Builder) { b.WithServers(config.Server{Name: "s", Stateless: true}) }
	withObserver(t, stateless, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		declare(t, rt.User("ann"), named("ann's editor", `{"sampling":{}}`))
		bob := declare(t, rt.User("bob"), named("bob's editor", `{"sampling":{}}`))
		wantText(t, bob, "name", "mcpvisor")
		wantShown(t, bob, "sample", true)
		c.wantAlive(t, 1)
	})
}

func TestASessionKeepsWhatItWroteWhenItsCapabilitiesChange(t *testing.T) {
	withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		v := declare(t, rt.Session("a"), named("editor", `{}`))
		wantText(t, v, "add", "1")
		wantText(t, declare(t, v, named("editor", `{"sampling":{}}`)), "add", "2")
	})
}

func TestNoCallRunsOnOldRoots(t *testing.T) {
	for _, late := range []time.Duration{0, time.Second, time.Minute} {
		withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
			v := declare(t, rt.Session("a"), named("editor", `{"roots":{}}`))
			time.Sleep(late)
			wantText(t, declare(t, v, named("editor", `{"roots":{}}`, "file:///first")), "applied", "file:///first")

			// To learn the roots was no change, so the instance can still be shared.
			wantText(t, declare(t, rt.Session("b"), named("editor", `{"roots":{}}`, "file:///first")), "applied", "file:///first")
			c.wantAlive(t, 1)

			wantText(t, declare(t, v, named("editor", `{"roots":{}}`, "file:///second")), "applied", "file:///second")
			wantText(t, rt.Session("b"), "applied", "file:///first")
		})
	}
}

func TestAClientsRootsDoNotWidenAProcess(t *testing.T) {
	withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		remote := named("editor", `{"roots":{}}`, "file:///")
		remote.Remote = true
		wantText(t, declare(t, rt.User("a"), remote), "applied", "none")
	})
	withObserver(t, func(b *supervisor.Builder) { b.WithRoots("file:///runtime") }, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		wantText(t, declare(t, rt.Session("a"), named("editor", `{"roots":{}}`, "file:///")), "applied", "file:///runtime")
	})
}

func TestAClientDoesNotUndoTheRootsThatTheHostGaveItsSession(t *testing.T) {
	for _, runtimeRoots := range [][]string{nil, {"file:///home"}} {
		for _, remote := range []bool{false, true} {
			withObserver(t, func(b *supervisor.Builder) { b.WithRoots(runtimeRoots...) }, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
				v := rt.User("ann")
				if err := v.SetRoots(t.Context(), "file:///home/ann"); err != nil {
					t.Fatal(err)
				}
				client := named("editor", `{"roots":{}}`, "file:///")
				client.Remote = remote
				wantText(t, declare(t, v, client), "applied", "file:///home/ann")

				time.Sleep(2 * time.Hour) // the declaration may be forgotten, but not these roots
				wantText(t, declare(t, v, client), "applied", "file:///home/ann")
			})
		}
	}
}

func TestAListingThatMayShowRootsIsNotCachedForAnotherUser(t *testing.T) {
	s, dir := legacyScript(t), t.TempDir()
	entry := testserver.Entry("s", s)
	entry.Lazy = true
	run := func(view func(*supervisor.Runtime) *supervisor.View, client bridge.Client) {
		rt := spawn(t, supervisor.MCP().WithServers(entry).WithCache(dir).WithRoots().AwaitClient(time.Hour).WithStartWait(0))
		defer rt.Close()
		declare(t, view(rt), client)
	}
	client := named("editor", `{"roots":{"listChanged":true}}`, "file:///private")
	run(func(rt *supervisor.Runtime) *supervisor.View { return rt.Session("a") }, client)
	before := len(s.Noted("start "))

	client.Remote = true // so the server is given none of its roots
	run(func(rt *supervisor.Runtime) *supervisor.View { return rt.User("bob") }, client)
	if len(s.Noted("start ")) == before {
		t.Error("bob was shown what the server listed for another's roots")
	}
}

func TestWhatBelongsToNoCallGoesToTheOnlyClient(t *testing.T) {
	withObserver(t, func(b *supervisor.Builder) { b.WithServerLogLevel("debug") }, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		var got []string
		client := named("editor", `{"elicitation":{}}`)
		client.Serve = func(_ context.Context, server, method string, _ json.RawMessage) (json.RawMessage, error) {
			got = append(got, server+" "+method)
			return json.RawMessage(`{"action":"decline"}`), nil
		}
		client.OnLog = func(server string, m commands.LogMessage) { got = append(got, server+" "+string(m.Data)) }
		want := []string{"s elicitation/create", `s "decline"`}

		for _, session := range []string{"alone", "beside it"} {
			wantText(t, declare(t, rt.Session(session), client), "later", "")
			time.Sleep(time.Minute)
			synctest.Wait()
			if !slices.Equal(got, want) {
				t.Errorf("%s: the clients got %q", session, got)
			}
		}
	})
}

func TestADeclarationIsChecked(t *testing.T) {
	withObserver(t, nil, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		for _, client := range []bridge.Client{{}, named("a", `[]`), named(`"`, `{}`), named(strings.Repeat("x", 1<<20), `{}`)} {
			wantFailure(t, bridged(rt.Session("a")).Declare(t.Context(), client), commands.ErrNotSent, commands.ErrNotSent)
		}
		nilRoot := bridge.Client{Capabilities: json.RawMessage(`{"roots":{}}`), Roots: []*mcp.Root{nil}}
		wantFailure(t, bridged(rt.Session("a")).Declare(t.Context(), nilRoot), commands.ErrNotSent, commands.ErrNotSent)
		wantFailure(t, bridged(&rt.View).Declare(t.Context(), named("a", `{}`)), commands.ErrNotSent, commands.ErrNotSent)
	})
}

func TestAServerThatDidNotListInTimeIsNotAwaitedByTheNextRuntime(t *testing.T) {
	dir := t.TempDir()
	hung := testserver.Entry("s", testserver.Script{Modes: []testserver.Mode{testserver.HangsAtStart}})
	await := func(patience time.Duration) error {
		rt := spawn(t, supervisor.MCP().WithServers(hung).WithCache(dir).WithStartWait(0))
		defer rt.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		return bridged(&rt.View).AwaitListing(ctx, "s", patience)
	}
	for _, patience := range []time.Duration{50 * time.Millisecond, time.Hour} {
		if err := await(patience); !errors.Is(err, commands.ErrUnavailable) {
			t.Errorf("with %v: %v", patience, err)
		}
	}
}

func TestALoneClientOfAStatelessServerHasOneInstanceWhateverItsRoots(t *testing.T) {
	stateless := func(b *supervisor.Builder) { b.WithServers(config.Server{Name: "s", Stateless: true}) }
	withObserver(t, stateless, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		v := rt.Session("a")
		for _, root := range []string{"file:///first", "file:///second"} {
			wantText(t, declare(t, v, named("editor", `{"roots":{}}`, root)), "applied", root)
			c.wantAlive(t, 1)
		}
		if err := v.End(t.Context()); err != nil {
			t.Fatal(err)
		}
		c.wantAlive(t, 0) // with those roots it is of no use to others
		wantText(t, &rt.View, "applied", "none")
	})
}
