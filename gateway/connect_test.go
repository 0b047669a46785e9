package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

// hostSession is a session from Connect.
type hostSession struct {
	*mcp.ClientSession
	t *testing.T
}

func connectTo(t *testing.T, view *supervisor.View, opts ...commands.CallOption) hostSession {
	t.Helper()
	session, err := gateway.Connect(t.Context(), view, opts...)
	must(t, err)
	t.Cleanup(func() { session.Close() })
	return hostSession{session, t}
}

// text returns what a call gives, be that a result or an error.
func (s hostSession) text(tool, arguments string) string {
	res, err := s.CallTool(s.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return err.Error()
	}
	return res.Content[0].(*mcp.TextContent).Text
}

func (s hostSession) toolNames() string {
	s.t.Helper()
	listed, err := s.ListTools(s.t.Context(), nil)
	must(s.t, err)
	var names []string
	for _, tool := range listed.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func withNotes() *supervisor.Builder {
	return supervisor.MCP().RegisterInMemoryServer("notes", testserver.Factory)
}

func TestConnectUsesTheViewsOwnInstanceAndLeavesIt(t *testing.T) {
	rt := spawn(t, supervisor.MCP().WithServers(onSDK("s")))
	pids := map[string]bool{}
	for _, view := range []*supervisor.View{&rt.View, rt.User("ann"), rt.User("ann").Session("1"), rt.User("bob").Session("1")} {
		direct, err := view.Call(t.Context(), "s__pid", nil)
		must(t, err)
		session := connectTo(t, view)
		equal(t, "the session's process", session.text("s__pid", "{}"), direct.Text())
		must(t, session.Close())
		equal(t, "the next session's process", connectTo(t, view).text("s__pid", "{}"), direct.Text())
		pids[direct.Text()] = true
	}
	equal(t, "the number of processes", len(pids), 4)
}

func TestConnectListsOnlyTheViewsOwnTools(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		slowAndPersonal := func(_ context.Context, entry config.Server) (*mcp.Server, error) {
			time.Sleep(20 * time.Second) // longer than a gateway waits for other clients
			server := mcp.NewServer(&mcp.Implementation{Name: "own"}, nil)
			server.AddTool(&mcp.Tool{Name: entry.Args[0], InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
			return server, nil
		}
		entry := config.Server{Name: "own", Args: []string{"${user.id}"}}
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("own", slowAndPersonal).WithServers(entry))
		equal(t, "ann's tools", connectTo(t, rt.User("ann")).toolNames(), "own__ann")
		bob := connectTo(t, rt.User("bob"))
		equal(t, "bob's tools", bob.toolNames(), "own__bob")
		contains(t, "bob's call of ann's tool", bob.text("own__ann", "{}"), "unknown tool")
	})
}

func TestConnectLeavesQuestionsToTheView(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", script(t, legacy))))
		ann := rt.User("ann").Session("1")
		questions, session := ann.Elicitations(), connectTo(t, ann)
		answered := make(chan string)
		go func() { answered <- session.text("s__ask", `{"text":"Who?"}`) }()

		question := receive(t, questions)
		equal(t, "the tool that asks", question.Tool, "s__ask")
		equal(t, "bob's questions", len(rt.User("bob").Questions()), 0)
		must(t, ann.Answer(question.ID, commands.Answer{Action: commands.Accepted, Content: []byte(`{"name":"Ann"}`)}))
		contains(t, "the result", receive(t, answered), `"Ann"`)
	}
}

func TestConnectGivesEachCallItsOptions(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var steps []float64
		session := connectTo(t, &spawn(t, withNotes()).View,
			commands.WithTimeout(time.Hour),
			commands.OnProgress(func(p commands.Progress) { steps = append(steps, p.Done) }),
			bridge.Admit(func(tool commands.Tool) error {
				if tool.OriginalName == "write" {
					return errors.New("no writes today")
				}
				return nil
			}))
		equal(t, "the result", session.text("notes__progress", `{"steps":2,"ms":10}`), "done")
		equal(t, "the progress", steps, []float64{1, 2})
		equal(t, "a call of ten minutes", session.text("notes__sleep", `{"ms":600000}`), "slept")
		contains(t, "a refused call", session.text("notes__write", "{}"), "no writes today")
	})
}

func TestConnectKeepsTheValuesOfItsContextButNotItsEnd(t *testing.T) {
	type key struct{}
	tell := func(registry.CallFunc) registry.CallFunc {
		return func(ctx context.Context, _ string, _ json.RawMessage, _ ...commands.CallOption) (*commands.Result, error) {
			return nil, fmt.Errorf("%v for user %q", ctx.Value(key{}), commands.OwnerOf(ctx).User)
		}
	}
	rt := spawn(t, withNotes().Use(tell))
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "a value"))
	session, err := gateway.Connect(commands.WithOwner(ctx, commands.Owner{User: "bob"}), rt)
	must(t, err)
	defer session.Close()
	cancel()
	contains(t, "what the middleware saw", hostSession{session, t}.text("notes__echo", "{}"), `a value for user ""`)
}

func TestConnectPassesLongMessagesWhole(t *testing.T) {
	const size = 17 << 20 // past the default limits of go-sdk and of the gateway
	session := connectTo(t, &spawn(t, supervisor.MCP().WithServers(scripted("s"))).View)
	equal(t, "the result's length", len(session.text("s__echo", `{"text":"`+strings.Repeat("x", size)+`"}`)), size)
}

func TestConnectHasNoLimitOnCallsOfItsOwn(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		session := connectTo(t, &spawn(t, withNotes()).View)
		var calls sync.WaitGroup
		for range 300 {
			calls.Go(func() {
				if got := session.text("notes__sleep", `{"ms":1000}`); got != "slept" {
					t.Error(got)
				}
			})
		}
		calls.Wait()
	})
}

func TestConnectTellsOfLostStateAndOfAMissingLogin(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		cart := supervisortest.NewLegacyServer("cart", "add")
		defer cart.Close()
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), cart))
		defer rt.Close()
		session := connectTo(t, rt.User("ann"))
		equal(t, "the first write", session.text("cart__add", "{}"), "{}")
		cart.Crash()
		time.Sleep(time.Minute)
		contains(t, "the next write", session.text("cart__add", "{}"), "restarted")
		cart.RequireLogin()
		contains(t, "a call without a login", session.text("cart__add", "{}"), commands.ErrNeedsAuth.Error())
	})
}

func TestConnectServesPromptsResourcesAndInstructions(t *testing.T) {
	session := connectTo(t, spawn(t, withNotes()).User("ann"))
	equal(t, "the instructions", session.InitializeResult().Instructions, testserver.Instructions)
	prompt, err := session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "notes__greet", Arguments: map[string]string{"name": "Ann"}})
	must(t, err)
	equal(t, "the prompt", prompt.Messages[0].Content.(*mcp.TextContent).Text, "Hello, Ann")
	note, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: testserver.NoteURI})
	must(t, err)
	equal(t, "the resource", note.Contents[0].Text, "content of "+testserver.NoteURI)
}

func TestConnectKeepsItsViewsInstancesWhileItIsOpen(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		session := connectTo(t, spawn(t, withNotes()).User("ann"))
		equal(t, "the first write", session.text("notes__write", `{"key":"1"}`), "1")
		time.Sleep(48 * time.Hour)
		equal(t, "the next write", session.text("notes__write", `{"key":"2"}`), "2")
	})
}

func TestConnectsSessionLeavesNoGoroutine(t *testing.T) {
	for name, end := range map[string]func(*supervisor.Runtime, *mcp.ClientSession) error{
		"Close":          func(_ *supervisor.Runtime, session *mcp.ClientSession) error { return session.Close() },
		"the view's end": func(rt *supervisor.Runtime, _ *mcp.ClientSession) error { return rt.User("ann").End(t.Context()) },
		"the runtime's":  func(rt *supervisor.Runtime, _ *mcp.ClientSession) error { return rt.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			rt := spawn(t, supervisor.MCP().WithServers(shared(scripted("s"))))
			_, err := rt.Call(t.Context(), "s__echo", nil)
			must(t, err)
			before := goleak.IgnoreCurrent()
			session, err := gateway.Connect(t.Context(), rt.User("ann"))
			must(t, err)
			equal(t, "the result", hostSession{session, t}.text("s__echo", `{"text":"hi"}`), "hi")

			must(t, end(rt, session))
			goleak.VerifyNone(t, before)
			if session.Ping(t.Context(), nil) == nil {
				t.Error("the session is still open")
			}
		})
	}
}

func TestConnectFailsForWhatHasEnded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) { // which fails if a goroutine is left
		rt := spawn(t, withNotes())
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := gateway.Connect(ctx, rt); !errors.Is(err, context.Canceled) {
			t.Errorf("with a cancelled context: %v", err)
		}
		if _, err := gateway.Connect(t.Context(), rt.User("")); err == nil {
			t.Error("a user without an id has a session")
		}
		rt.Close()
		if _, err := gateway.Connect(t.Context(), rt); !errors.Is(err, commands.ErrClosed) {
			t.Errorf("with a closed runtime: %v", err)
		}
	})
}
