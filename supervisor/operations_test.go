package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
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
