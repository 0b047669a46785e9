package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// onEachTransport runs a test against go-sdk's server "s" on every transport, in each era that it has.
func onEachTransport(t *testing.T, test func(*testing.T, *supervisor.Runtime)) {
	run := func(transport config.Transport, protocol string, entry func(*testing.T, *supervisor.Builder) config.Server) {
		t.Run(fmt.Sprint(transport, " ", protocol), func(t *testing.T) {
			b := supervisor.MCP()
			server := entry(t, b)
			if server.Name, server.Transport = "s", transport; protocol == legacy || transport == config.InMemory {
				server.Protocol = protocol
			}
			rt := spawn(t, b.WithServers(server))
			if status := statusOf(t, rt, "s"); status.Protocol != protocol || status.Transport != transport {
				t.Fatalf("status = %+v", status)
			}
			test(t, rt)
		})
	}
	oneServer := func() func(*http.Request) *mcp.Server {
		server := testserver.SDK()
		return func(*http.Request) *mcp.Server { return server }
	}
	for _, protocol := range []string{legacy, modern} {
		run(config.Stdio, protocol, func(t *testing.T, _ *supervisor.Builder) config.Server {
			return testserver.Entry("s", script(t, testserver.OnSDK))
		})
		run(config.InMemory, protocol, func(_ *testing.T, b *supervisor.Builder) config.Server {
			b.RegisterInMemoryServer("s", testserver.Factory)
			return config.Server{}
		})
		run(config.HTTP, protocol, func(t *testing.T, _ *supervisor.Builder) config.Server {
			return config.Server{URL: serveHTTP(t, mcp.NewStreamableHTTPHandler(oneServer(), &mcp.StreamableHTTPOptions{Stateless: protocol == modern})).URL}
		})
	}
	run(config.SSE, legacy, func(t *testing.T, _ *supervisor.Builder) config.Server {
		return config.Server{URL: serveHTTP(t, mcp.NewSSEHandler(oneServer(), nil)).URL}
	})
}

func TestToolsProgressAndQuestions(t *testing.T) {
	onEachTransport(t, func(t *testing.T, rt *supervisor.Runtime) {
		var steps []commands.Progress
		mustCall(t, rt, "s__progress", args(`{"steps":2}`), commands.OnProgress(func(p commands.Progress) { steps = append(steps, p) }))
		if want := []commands.Progress{{Done: 1, Total: 2}, {Done: 2, Total: 2}}; !slices.Equal(steps, want) {
			t.Errorf("progress = %v", steps)
		}
		questions := rt.Elicitations()
		for _, arguments := range []string{`{"text":"Name?"}`, `{"text":"Pay","url":"https://example.com"}`} {
			call := startCall(t.Context(), rt, "s__ask", json.RawMessage(arguments))
			if err := receive(t, questions).Accept(map[string]string{"name": "ab"}); err != nil {
				t.Error(err)
			}
			wantAnswer(t, call, commands.Accepted)
		}
	})
}

func TestPromptsResourcesAndCompletion(t *testing.T) {
	onEachTransport(t, func(t *testing.T, rt *supervisor.Runtime) {
		ctx := t.Context()
		prompts, err := rt.ListPrompts(ctx, "s")
		if err != nil || len(prompts) != 1 || !prompts[0].Arguments[0].Required || rt.Prompts()[0].Name != "s__greet" {
			t.Errorf("ListPrompts = %+v, %v", prompts, err)
		}
		if got, err := rt.GetPrompt(ctx, "s__greet", map[string]string{"name": "you"}); err != nil || got.Messages()[0].Content.Text != "Hello, you" {
			t.Errorf("GetPrompt = %+v, %v", got, err)
		}
		if got, err := rt.ListResources(ctx, "s"); err != nil || len(got) != 1 || got[0].URI != testserver.NoteURI {
			t.Errorf("ListResources = %+v, %v", got, err)
		}
		if got, err := rt.ListResourceTemplates(ctx, "s"); err != nil || len(got) != 1 || got[0].URITemplate != testserver.ItemTemplate {
			t.Errorf("ListResourceTemplates = %+v, %v", got, err)
		}
		if got, err := rt.ReadResource(ctx, "s", "test://items/7"); err != nil || got.Text() != "content of test://items/7" {
			t.Errorf("ReadResource = %+v, %v", got, err)
		}
		for want, partial := range map[string]commands.Partial{
			"greet:y":                      {Prompt: "s__greet", Argument: "name", Value: "y"},
			testserver.ItemTemplate + ":1": {Server: "s", URITemplate: testserver.ItemTemplate, Argument: "id", Value: "1"},
		} {
			if got, err := rt.Complete(ctx, partial); err != nil || !slices.Equal(got.Values, []string{want}) {
				t.Errorf("Complete = %+v, %v", got, err)
			}
		}

		_, err = rt.GetPrompt(ctx, "s__nope", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownPrompt)
		_, err = rt.ReadResource(ctx, "other", testserver.NoteURI)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownServer)
		if _, err = rt.ReadResource(ctx, "s", "test://nope"); !strings.Contains(fmt.Sprint(err), "not found") {
			t.Errorf("reading an unknown resource = %v", err)
		}
	})
}

func TestSubscriptionOutlastsARestart(t *testing.T) {
	onEachTransport(t, func(t *testing.T, rt *supervisor.Runtime) {
		events := rt.WatchEvents(t.Context())
		wantUpdate := func() {
			t.Helper()
			if e := receive(t, events); e.Kind != commands.ResourceUpdated || e.Server != "s" || e.URI != testserver.NoteURI {
				t.Errorf("event = %+v", e)
			}
		}
		if err := rt.Subscribe(t.Context(), "s", testserver.NoteURI); err != nil {
			t.Fatal(err)
		}
		mustCall(t, rt, "s__touch", nil)
		wantUpdate()
		if _, err := rt.Restart(t.Context(), "s"); err != nil {
			t.Fatal(err)
		}
		wantUpdate() // it may have changed meanwhile
		takeLoss(t, rt, "s__fail")
		mustCall(t, rt, "s__touch", nil)
		wantUpdate()
	})
}

func TestSubscriptionsAreCounted(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, rt *supervisor.Runtime) {
		ctx, events := t.Context(), rt.WatchEvents(t.Context())
		if err := errors.Join(rt.Subscribe(ctx, "s", testserver.NoteURI), rt.Subscribe(ctx, "s", testserver.NoteURI)); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if err := rt.Unsubscribe(ctx, "s", testserver.NoteURI); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			mustCall(t, rt, "s__touch", nil)
			if synctest.Wait(); len(events) != 1 {
				t.Errorf("%d events, want the one from before the last Unsubscribe", len(events))
			}
		}
	})
}

func TestChangesOfPromptsAndResourcesAreEvents(t *testing.T) {
	for _, protocol := range []string{legacy, modern} {
		server := testserver.SDK()
		rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", Protocol: protocol}).
			RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) { return server, nil }))
		events := rt.WatchEvents(t.Context())
		server.RemovePrompts(testserver.PromptName)
		if e := receive(t, events); e.Kind != commands.PromptsChanged || len(rt.Prompts()) != 0 {
			t.Errorf("%s: event %+v with prompts %v", protocol, e, rt.Prompts())
		}
		server.RemoveResources(testserver.NoteURI)
		if e := receive(t, events); e.Kind != commands.ResourcesChanged {
			t.Errorf("%s: event %+v", protocol, e)
		}
	}
}

func TestRootsAndSampling(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", s)).WithRoots("file:///first").
			OnSampling(func(_ context.Context, server string, p *mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
				if p.SystemPrompt == "fail" {
					return nil, errors.New("the model's key sk-123 was refused")
				}
				return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: server + p.SystemPrompt}}, nil
			}))
		request := func(method, params string) string {
			res, err := rt.Call(t.Context(), "s__request", args(`{"method":%q,"text":%q}`, method, params))
			if err != nil {
				wantFailure(t, err, commands.ErrOutcomeUnknown)
				return err.Error()
			}
			return res.Text()
		}
		if got := request("roots/list", ""); got != `{"roots":[{"uri":"file:///first"}]}` {
			t.Errorf("roots = %s", got)
		}
		if err := rt.SetRoots(t.Context(), "a b"); err != nil {
			t.Fatal(err)
		}
		if got := request("roots/list", ""); !strings.Contains(got, `/supervisor/a%20b"`) {
			t.Errorf("changed roots = %s", got)
		}
		if s.Legacy {
			eventually(t, "the server is told", func() bool { return len(s.Noted("notifications/roots/list_changed")) == 1 })
		}

		if got := request("sampling/createMessage", `{"systemPrompt":"!"}`); !strings.Contains(got, `"text":"s!"`) {
			t.Errorf("sampling = %s", got)
		}
		if got := request("sampling/createMessage", `{"systemPrompt":"fail"}`); !strings.Contains(got, "could not answer") || strings.Contains(got, "sk-123") {
			t.Errorf("failed sampling = %s", got)
		}
		if got := request("mind/read", ""); !strings.Contains(got, "does not support mind/read") {
			t.Errorf("an unknown request = %s", got)
		}
	})
}

func TestOnlyWhatTheHostOffersIsDeclared(t *testing.T) {
	for want, b := range map[string]*supervisor.Builder{
		`{"elicitation":{"form":{},"url":{}}}`: supervisor.MCP(),
		`{"roots":{"listChanged":true}}`:       supervisor.MCP().WithoutElicitation().WithRoots(),
	} {
		rt := spawn(t, b.WithServers(testserver.Entry("s", script(t))).WithClientInfo("host", "2"))
		meta := mustCall(t, rt, "s__meta", nil)
		if !strings.Contains(meta, `clientCapabilities":`+want) || !strings.Contains(meta, `{"name":"host","version":"2"}`) {
			t.Errorf("_meta = %s, want the capabilities %s", meta, want)
		}
	}
}

// oneTool is a legacy in-memory server "s" with the tool "t".
func oneTool(b *supervisor.Builder, handler mcp.ToolHandler) *supervisor.Builder {
	return b.WithServers(config.Server{Name: "s", Protocol: legacy}).
		RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) {
			server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
			server.AddTool(&mcp.Tool{Name: "t", InputSchema: json.RawMessage(`{"type":"object"}`)}, handler)
			return server, nil
		})
}

func TestServerLogsReachZapAndTheirCaller(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	rt := spawn(t, oneTool(supervisor.MCP().WithLogger(zap.New(core)), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{}, req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "emergency", Data: "disk\x1b[2J full"})
	}))
	var mine []commands.LogMessage
	mustCall(t, rt, "s__t", nil, commands.OnLog(func(m commands.LogMessage) { mine = append(mine, m) }))
	rt.Close() // which waits for the log
	if got := logs.FilterField(zap.String("text", `disk\x1b[2J full`)).All(); len(got) != 1 || got[0].Level != zap.ErrorLevel {
		t.Errorf("logs = %v", logs.All())
	}
	if len(mine) != 1 || mine[0].Level != "emergency" {
		t.Errorf("the caller got %+v", mine)
	}
}

func TestCallThatNeedsAVisitRunsAfterIt(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var paid atomic.Bool
		var session atomic.Pointer[mcp.ServerSession]
		rt := spawn(t, oneTool(supervisor.MCP(), func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if session.Store(req.Session); !paid.Load() {
				return nil, mcp.URLElicitationRequiredError([]*mcp.ElicitParams{{Mode: "url", Message: "Pay", URL: "https://example.com", ElicitationID: "7"}})
			}
			return &mcp.CallToolResult{}, nil
		}))
		questions, events := rt.Elicitations(), rt.WatchEvents(t.Context())

		call := startCall(t.Context(), rt, "s__t", nil)
		(<-questions).Decline()
		_, err := call.Wait()
		if own, ok := errors.AsType[*commands.ServerError](err); !ok || own.Code != mcp.CodeURLElicitationRequired {
			t.Errorf("a declined visit gave %v", err)
		}

		call = startCall(t.Context(), rt, "s__t", nil)
		if err := (<-questions).Accept(nil); err != nil {
			t.Fatal(err)
		}
		time.Sleep(7 * time.Minute)
		paid.Store(true)
		done := time.Now()
		if err := session.Load().NotifyElicitationComplete(t.Context(), &mcp.ElicitationCompleteParams{ElicitationID: "7"}); err != nil {
			t.Fatal(err)
		}
		if _, err := call.Wait(); err != nil || time.Since(done) != 0 {
			t.Errorf("%v, %v after the visit", err, time.Since(done))
		}
		if e := <-events; e.Kind != commands.Notification || e.Method != "notifications/elicitation/complete" {
			t.Errorf("event = %+v", e)
		}
	})
}
