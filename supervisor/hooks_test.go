package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func TestPrepareRunsOnAFreshCopyBeforeEachAttempt(t *testing.T) {
	var attempts atomic.Int64
	entry := testserver.Entry("a", script(t))
	entry.Stateless = true
	rt := spawn(t, supervisor.MCP().WithServers(entry).
		OnPrepare(func(_ context.Context, s config.Server) (config.Server, error) {
			s.Env["TOKEN"] += fmt.Sprint("vault-secret-", attempts.Add(1))
			return s, nil
		}))
	for _, token := range []string{"vault-secret-1", "vault-secret-2"} {
		if env := mustCall(t, rt, "a__env", nil); !strings.Contains(env, "TOKEN="+token) {
			t.Errorf("the server lacks %s", token)
		}
		_, err := rt.Call(t.Context(), "a__refuse", args(`{"code":1,"text":"bad %s"}`, token))
		if err == nil || !strings.Contains(err.Error(), "bad ***") {
			t.Errorf("the secret is not masked in: %v", err)
		}
		killServer(t, rt, "a")
	}
}

func TestAFailureOfPrepareFailsOneAttempt(t *testing.T) {
	for cause, fail := range map[string]func(context.Context) error{
		"the vault is sealed": func(context.Context) error { return errors.New("the vault is sealed") },
		"panic":               func(context.Context) error { panic("no vault") },
		"in time":             func(ctx context.Context) error { <-ctx.Done(); return context.Cause(ctx) },
	} {
		t.Run(cause, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				var tried atomic.Bool
				rt := spawn(t, inMemory(config.Server{Name: "a"}).OnPrepare(func(ctx context.Context, s config.Server) (config.Server, error) {
					if tried.Swap(true) {
						return s, nil
					}
					return s, fail(ctx)
				}))
				if status := statusOf(t, rt, "a"); status.State != commands.Failed || !strings.Contains(status.Cause.Error(), cause) {
					t.Errorf("status = %s, %v", status.State, status.Cause)
				}
				time.Sleep(time.Second)
				wantStateNow(t, rt, "a", commands.Connected)
			})
		})
	}
}

type userKey struct{}

func userHeader(ctx context.Context, server string) (http.Header, error) {
	switch user, _ := ctx.Value(userKey{}).(string); user {
	case "unknown":
		return nil, errors.New("no such user")
	case "panic":
		panic("no users")
	default:
		return http.Header{"X-User": {user + "@" + server}}, nil
	}
}

func TestHeadersComeFromEachCallersContext(t *testing.T) {
	for _, legacy := range []bool{true, false} {
		server := testserver.Script{Legacy: legacy}.SDK()
		server.AddTool(&mcp.Tool{Name: "whoami", InputSchema: args(`{"type":"object"}`)},
			func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Extra.Header.Get("X-User")}}}, nil
			})
		web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: !legacy}))
		t.Cleanup(web.Close)
		entry := config.Server{Name: "a", URL: web.URL, Headers: map[string]string{"X-User": "the entry's"}}
		rt := spawn(t, supervisor.MCP().WithServers(entry).WithHeaders(userHeader))

		var callers sync.WaitGroup
		for i := range 20 {
			callers.Go(func() {
				res, err := rt.Call(context.WithValue(t.Context(), userKey{}, fmt.Sprint(i)), "a__whoami", nil)
				if err != nil || res.Text() != fmt.Sprint(i, "@a") {
					t.Errorf("caller %d got %v, %v", i, res, err)
				}
			})
		}
		callers.Wait()
	}
}

func TestTheRuntimesOwnRequestsHaveNoCallersValues(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewServer("a", "echo")
		entry := server.Entry()
		entry.Lazy = true
		var asUser atomic.Int64
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server).WithServers(entry).
			WithHeaders(func(ctx context.Context, _ string) (http.Header, error) {
				if ctx.Value(userKey{}) != nil {
					asUser.Add(1)
				}
				return nil, nil
			}))
		_, err := rt.Call(context.WithValue(t.Context(), userKey{}, "first"), "a__echo", nil)
		if time.Sleep(time.Minute); err != nil || asUser.Load() != 1 {
			t.Errorf("%d requests were made as the caller who started the server: %v", asUser.Load(), err)
		}
	})
}

func TestAFailureOfTheHeaderHookFailsOneCall(t *testing.T) {
	server := supervisortest.NewServer("a", "echo")
	rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server).WithHeaders(userHeader))
	for _, user := range []string{"unknown", "panic"} {
		_, err := rt.Call(context.WithValue(t.Context(), userKey{}, user), "a__echo", nil)
		wantFailure(t, err, commands.ErrNotSent)
	}
	if mustCall(t, rt, "a__echo", nil); len(server.Calls()) != 1 || statusOf(t, rt, "a").Restarts != 0 {
		t.Errorf("calls = %v, status = %+v", server.Calls(), statusOf(t, rt, "a"))
	}
}
