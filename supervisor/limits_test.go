package supervisor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestCallsPastTheLimitsAreBusy(t *testing.T) {
	for name, c := range map[string]struct {
		limits          config.Limits
		running, queued int
	}{
		"set":      {config.Limits{Concurrent: 2, Queued: 3}, 2, 3},
		"no queue": {config.Limits{Concurrent: 2, Queued: -1}, 2, 0},
		"default":  {config.Limits{}, 256, 1024},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				rt := spawn(t, inMemory(config.Server{Name: "a", Limits: c.limits}, config.Server{Name: "b"}))
				var calls []*commands.CallTool
				for range c.running + c.queued {
					calls = append(calls, startCall(t.Context(), rt, "a__sleep", args(`{"ms":1000}`)))
				}
				start := time.Now()
				_, err := rt.Call(t.Context(), "a__echo", nil)
				wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
				mustEcho(t, rt, "b")

				for i, call := range calls { // first come, first served
					if _, err := call.Wait(); err != nil || time.Since(start) != time.Duration(i/c.running+1)*time.Second {
						t.Fatalf("call %d after %v: %v", i, time.Since(start), err)
					}
				}
				mustEcho(t, rt, "a")
			})
		})
	}
}

func TestACancelledCallLeavesTheQueue(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a", Limits: config.Limits{Concurrent: 1, Queued: 1}}))
		startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := rt.Call(ctx, "a__echo", nil)
		wantFailure(t, err, commands.ErrNotSent, context.DeadlineExceeded)
		mustEcho(t, rt, "a")
	})
}

// counting returns a builder with one in-memory server, and the count of its starts.
func counting(entry config.Server) (*supervisor.Builder, *atomic.Int64) {
	starts := new(atomic.Int64)
	return supervisor.MCP().WithServers(entry).RegisterInMemoryServer(entry.Name, func(context.Context, config.Server) (*mcp.Server, error) {
		starts.Add(1)
		return testserver.SDK(), nil
	}), starts
}

func wantStateNow(t testing.TB, rt *supervisor.Runtime, server string, want commands.State) {
	t.Helper()
	if status := statusOf(t, rt, server); status.State != want {
		t.Fatalf("server %q is %s (%v), want %s", server, status.State, status.Cause, want)
	}
}

func TestALazyServerStartsOnceOnItsFirstCalls(t *testing.T) {
	s := script(t)
	entry := testserver.Entry("a", s)
	entry.Lazy = true
	rt := spawnServers(t, entry)
	wantStateNow(t, rt, "a", commands.Idle)
	_, err := rt.Call(t.Context(), "b__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownTool)
	wantStarts(t, s, 0)

	var calls []*commands.CallTool
	for range 20 {
		calls = append(calls, startCall(t.Context(), rt, "a__echo", nil))
	}
	for _, call := range calls {
		if _, err := call.Wait(); err != nil {
			t.Error(err)
		}
	}
	wantStarts(t, s, 1)
}

func TestAnIdleServerStopsAndComesBack(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, starts := counting(config.Server{Name: "a", Timeouts: config.Timeouts{Idle: time.Minute}})
		rt := spawn(t, b)
		tools := len(rt.Tools())
		for round := range int64(3) {
			mustCall(t, rt, "a__sleep", args(`{"ms":150000}`)) // a call in flight is not idleness
			time.Sleep(59 * time.Second)
			wantStateNow(t, rt, "a", commands.Connected)
			time.Sleep(2 * time.Second)
			wantStateNow(t, rt, "a", commands.Idle)
			time.Sleep(time.Hour)
			if status := statusOf(t, rt, "a"); starts.Load() != round+1 || len(rt.Tools()) != tools || status.Restarts != 0 {
				t.Fatalf("round %d: %d starts, status %+v", round, starts.Load(), status)
			}
		}
	})
}

func TestACallAtTheMomentOfIdlingSucceeds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a", Timeouts: config.Timeouts{Idle: time.Second}}))
		for range 50 {
			time.Sleep(time.Second)
			mustEcho(t, rt, "a")
		}
	})
}

func TestNoServerIdlesByDefault(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, starts := counting(config.Server{Name: "a", Lazy: true})
		rt := spawn(t, b)
		mustEcho(t, rt, "a")
		time.Sleep(6 * time.Hour)
		if wantStateNow(t, rt, "a", commands.Connected); starts.Load() != 1 {
			t.Errorf("%d starts", starts.Load())
		}
	})
}
