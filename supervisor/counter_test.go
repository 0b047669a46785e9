package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// counter is an in-memory server "s" whose instances each keep a count. "add" is a
// write and "peek" a read. Both return the count, and last for their argument "ms".
type counter struct {
	started, alive atomic.Int64
	// onlyOne fails a start while another instance runs, as a port or a lock would.
	onlyOne bool

	mu      sync.Mutex
	servers []*mcp.Server
}

// withCounter runs a test under synctest, on a runtime with a counter.
func withCounter(t *testing.T, entry config.Server, test func(*testing.T, *supervisor.Runtime, *counter)) {
	bubble.Test(t, func(t *testing.T) {
		c := &counter{}
		test(t, spawn(t, c.builder(entry)), c)
	})
}

func (c *counter) builder(entry config.Server) *supervisor.Builder {
	entry.Name = "s"
	return supervisor.MCP().WithServers(entry).RegisterInMemoryServer("s", c.start).WithRoots("file:///runtime")
}

func (c *counter) start(life context.Context, entry config.Server) (*mcp.Server, error) {
	if c.onlyOne && c.alive.Load() > 0 {
		return nil, errors.New("the port is in use")
	}
	c.started.Add(1)
	c.alive.Add(1)
	context.AfterFunc(life, func() { c.alive.Add(-1) })
	server := newCountingServer(entry)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.servers = append(c.servers, server)
	return server, nil
}

func newCountingServer(entry config.Server) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "counter"}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	server.AddResource(&mcp.Resource{Name: "count", URI: countURI}, nil)
	add := func(name string, readOnly bool, run func(context.Context, *mcp.CallToolRequest) string) {
		tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
		server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text := run(ctx, req)
			var in struct{ MS int }
			if json.Unmarshal(req.Params.Arguments, &in) == nil && in.MS > 0 {
				backoff.Sleep(ctx, time.Duration(in.MS)*time.Millisecond)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
		})
	}
	var count atomic.Int64
	add("peek", true, func(context.Context, *mcp.CallToolRequest) string { return fmt.Sprint(count.Load()) })
	add("add", false, func(ctx context.Context, _ *mcp.CallToolRequest) string {
		_ = server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: countURI})
		return fmt.Sprint(count.Add(1))
	})
	add("args", true, func(context.Context, *mcp.CallToolRequest) string { return strings.Join(entry.Args, " ") })
	add("unlock", false, func(context.Context, *mcp.CallToolRequest) string {
		add("unlocked", true, func(context.Context, *mcp.CallToolRequest) string { return "" })
		return ""
	})
	add("roots", true, func(ctx context.Context, req *mcp.CallToolRequest) string {
		listed, err := req.Session.ListRoots(ctx, nil)
		if err != nil {
			return err.Error()
		}
		return listed.Roots[0].URI
	})
	add("ask", true, func(ctx context.Context, req *mcp.CallToolRequest) string {
		form := &mcp.ElicitParams{Message: string(req.Params.Arguments), RequestedSchema: json.RawMessage(`{"type":"object"}`)}
		answer, err := req.Session.Elicit(ctx, form)
		if err != nil {
			return err.Error()
		}
		return answer.Action
	})
	return server
}

const countURI = "test://count"

// crash ends every instance, and returns when the runtime has come to rest.
func (c *counter) crash() {
	c.mu.Lock()
	for _, server := range c.servers {
		for session := range server.Sessions() {
			go session.Close()
		}
	}
	c.mu.Unlock()
	time.Sleep(time.Second)
	synctest.Wait()
}

func (c *counter) wantAlive(t testing.TB, want int64) {
	t.Helper()
	synctest.Wait()
	if alive := c.alive.Load(); alive != want {
		t.Fatalf("%d instances are alive, want %d", alive, want)
	}
}

// wantText checks a call that must succeed with no word of a restart.
func wantText(t testing.TB, v *supervisor.View, tool, want string) {
	t.Helper()
	result, err := v.Call(t.Context(), "s__"+tool, nil)
	if err != nil || result.Text() != want || result.Restarted {
		t.Fatalf("%s for %+v gave %+v, %v; want %q", tool, v.Owner(), result, err, want)
	}
}

func wantRestarted(t testing.TB, v *supervisor.View, tool string) {
	t.Helper()
	if result, err := v.Call(t.Context(), "s__"+tool, nil); err != nil || !result.Restarted {
		t.Fatalf("%s gave %+v, %v; want a result that tells of the restart", tool, result, err)
	}
}

func wantRefusedWrite(t testing.TB, v *supervisor.View) {
	t.Helper()
	_, err := v.Call(t.Context(), "s__add", nil)
	if err == nil {
		t.Fatal("a write ran on a blank server unannounced")
	}
	wantFailure(t, err, commands.ErrNotSent, commands.ErrStateLost)
}

func wantEnd(t testing.TB, v *supervisor.View, reason commands.EndReason) {
	t.Helper()
	status, _ := v.Status("s")
	if end := status.LastEnd; end == nil || end.Reason != reason || end.Instance == 0 || end.Time.IsZero() {
		t.Errorf("the last end is %+v, want %q", end, reason)
	}
}
