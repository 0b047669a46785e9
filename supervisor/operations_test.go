package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// desk is a server whose tool "stamp" is read-only until it writes, and whose
// tool "greet" asks for a name.
type desk struct {
	writes  atomic.Bool
	stamped atomic.Int32
}

func (d *desk) server(context.Context, config.Server) (*mcp.Server, error) {
	type stampInput struct {
		Paper string `json:"paper"`
	}
	say := func(text string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
	s := mcp.NewServer(&mcp.Implementation{Name: "desk", Version: "1"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "stamp", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: !d.writes.Load()}},
		func(_ context.Context, _ *mcp.CallToolRequest, in stampInput) (*mcp.CallToolResult, any, error) {
			d.stamped.Add(1)
			return say("stamped " + in.Paper), nil, nil
		})
	mcp.AddTool(s, &mcp.Tool{Name: "greet"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		if answer, ok := req.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
			return say(fmt.Sprint("hello ", answer.Content["name"])), nil, nil
		}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"who": &mcp.ElicitParams{
			Message: "Who?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
		}}}, nil, nil
	})
	return s, nil
}

func (d *desk) open(t *testing.T, policy registry.Policy, protocol string) (*supervisor.Runtime, *registry.Registry) {
	t.Helper()
	rt, err := supervisor.MCP().RegisterInMemoryServer("desk", d.server).
		WithServers(config.Server{Name: "desk", Transport: config.InMemory, Protocol: protocol}).RequireAll().Spawn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rt.Close() })
	reg, err := registry.New(registry.Config{Policy: policy, Source: rt.Source()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reg.Close)
	return rt, reg
}

var paper = json.RawMessage(`{"paper":"A4"}`)

func TestOperationsOutlastRestartsAndFailAfterClose(t *testing.T) {
	var d desk
	rt, reg := d.open(t, registry.AllowRegistered(), "")
	op, ok := rt.Operation("desk__stamp")
	if _, other := rt.Operation("desk__other"); !ok || other || len(rt.Operations()) != 2 || op.Group != "desk" {
		t.Fatalf("got %+v of %v", op, rt.Operations())
	}
	if _, err := op.Call(t.Context(), nil); !errors.Is(err, commands.ErrInvalidArguments) {
		t.Errorf("without arguments: %v", err)
	}
	d.writes.Store(true)
	if _, err := rt.Restart(t.Context(), "desk"); err != nil {
		t.Fatal(err)
	}
	if res, err := op.Call(t.Context(), paper); err != nil || res.Text() != "stamped A4" || d.stamped.Load() != 1 {
		t.Errorf("after a restart: %v, %v", res, err)
	}
	_ = rt.Close()
	if _, err := op.Call(t.Context(), paper); !errors.Is(err, commands.ErrClosed) || !errors.Is(err, commands.ErrNotSent) {
		t.Errorf("after Close: %v", err)
	}
	if _, err := reg.Invoke(t.Context(), op.Name, paper); !errors.Is(err, commands.ErrClosed) {
		t.Errorf("through the registry after Close: %v", err)
	}
}

func TestAPolicyHoldsForTheToolAsItNowIs(t *testing.T) {
	var d desk
	rt, following := d.open(t, registry.AllowRegistered().ReadOnly(), "")
	frozen, err := registry.New(registry.Config{Policy: registry.AllowRegistered().ReadOnly(), Operations: rt.Operations()})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := following.Invoke(t.Context(), "desk__stamp", paper); err != nil {
		t.Fatal(err)
	}
	d.writes.Store(true)
	if _, err := rt.Restart(t.Context(), "desk"); err != nil {
		t.Fatal(err)
	}
	for _, reg := range []*registry.Registry{following, frozen} {
		if _, err := reg.Invoke(t.Context(), "desk__stamp", paper); !errors.Is(err, registry.ErrDenied) || d.stamped.Load() != 1 {
			t.Errorf("got %v after %d runs", err, d.stamped.Load())
		}
	}
	if ops := following.List(t.Context()); len(ops) != 0 {
		t.Errorf("still listed: %v", ops)
	}
}

func TestAServersQuestionSuspendsTheCall(t *testing.T) {
	for _, protocol := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			rt, reg := new(desk).open(t, registry.AllowRegistered().Confirm(), protocol)
			if status, _ := rt.Status("desk"); status.Protocol != protocol {
				t.Fatalf("it speaks %s", status.Protocol)
			}
			out, err := reg.Start(t.Context(), "desk__greet", nil)
			for _, step := range []struct{ question, content string }{{"Run desk__greet with {}?", "{}"}, {"Who?", `{"name":"you"}`}} {
				if err != nil || out.Suspended == nil || out.Suspended.Question.Message != step.question {
					t.Fatalf("got %+v, %v; want the question %q", out, err, step.question)
				}
				out, err = reg.Resume(t.Context(), out.Suspended, commands.Answer{Action: commands.Accepted, Content: json.RawMessage(step.content)})
			}
			if err != nil || out.Result == nil || out.Result.Text() != "hello you" {
				t.Errorf("got %+v, %v", out, err)
			}
		})
	}
}

func registryOn(t *testing.T, rt *supervisor.Runtime, policy registry.Policy) *registry.Registry {
	t.Helper()
	reg, err := registry.New(registry.Config{Policy: policy, Source: rt.Source()})
	if err != nil {
		t.Fatal(err)
	}
	return reg
}

func TestTheRegistrySaysWhyAServerHasNoTools(t *testing.T) {
	rt := spawnServers(t, newGuarded(t, false).entry,
		config.Server{Name: "off", Command: "unused", Disabled: true},
		config.Server{Name: "broken", Command: "no-such-program"})
	open, closed := registryOn(t, rt, registry.AllowRegistered()), registryOn(t, rt, registry.AllowRegistered().Allow("other__*"))
	for name, want := range map[string]error{
		"hosted__read": commands.ErrNeedsAuth, "off__read": commands.ErrDisabled,
		"broken__read": commands.ErrUnavailable, "other__read": commands.ErrUnknownTool,
	} {
		_, err := open.Invoke(t.Context(), name, nil)
		wantFailure(t, err, commands.ErrNotSent, want)

		_, err = closed.Invoke(t.Context(), name, nil)
		if want := fmt.Sprintf("unknown tool %q", name); err == nil || err.Error() != want {
			t.Errorf("a caller who may not see %s is told: %v", name, err)
		}
	}
}

// slowDesk returns a builder whose server "desk" takes a second to start.
func slowDesk(d *desk, lazy bool) *supervisor.Builder {
	slowly := func(ctx context.Context, entry config.Server) (*mcp.Server, error) {
		time.Sleep(time.Second)
		return d.server(ctx, entry)
	}
	return supervisor.MCP().RegisterInMemoryServer("desk", slowly).WithStartWait(0).
		WithServers(config.Server{Name: "desk", Transport: config.InMemory, Lazy: lazy})
}

func TestTheRegistryCallsAServerThatHasNotListedYet(t *testing.T) {
	for _, c := range []struct{ lazy, writes bool }{{true, false}, {true, true}, {false, false}, {false, true}} {
		bubble.Test(t, func(t *testing.T) {
			var d desk
			d.writes.Store(c.writes)
			reg := registryOn(t, spawn(t, slowDesk(&d, c.lazy)), registry.AllowRegistered().ReadOnly())
			_, err := reg.Invoke(t.Context(), "desk__stamp", paper)
			ran := d.stamped.Load() == 1
			if ran == c.writes || errors.Is(err, registry.ErrDenied) != c.writes {
				t.Errorf("%+v: got %v after %d runs", c, err, d.stamped.Load())
			}
		})
	}
}

func TestTheRegistryListsALazyServerThatHasNoCache(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, slowDesk(new(desk), true))
		synctest.Wait() // the server is idle
		if _, err := registryOn(t, rt, registry.AllowRegistered().Deny("desk__*")).Invoke(t.Context(), "desk__stamp", paper); err == nil {
			t.Error("a denied tool ran")
		}
		if state := statusOf(t, rt, "desk").State; state != commands.Idle {
			t.Errorf("after a denied call, the server is %s", state)
		}

		reg := registryOn(t, rt, registry.AllowRegistered())
		var first sync.WaitGroup
		defer first.Wait()
		first.Go(func() {
			if ops := reg.List(t.Context()); len(ops) != 2 {
				t.Errorf("listed %v", ops)
			}
		})
		synctest.Wait() // the server is starting
		if page, err := reg.Search(t.Context(), registry.Query{Text: "stamp"}); err != nil || len(page.Hits) != 1 {
			t.Errorf("found %v, %v", page, err)
		}
	})
}

func TestOperationsLeaveOutTheToolsOfAnAppsPage(t *testing.T) {
	const page = `{"name":"page","inputSchema":{"type":"object"},"_meta":{"ui":{"visibility":["app"]}}}`
	rt := spawnServers(t, testserver.Entry("a", testserver.Script{Tools: []string{page}}))
	if offered, listed := len(rt.Operations()), len(rt.Tools()); offered != listed-1 {
		t.Errorf("%d operations for %d tools", offered, listed)
	}
	op, _ := rt.Operation("a__page")
	if _, err := op.Call(t.Context(), nil); err != nil {
		t.Errorf("by its name: %v", err)
	}
}
