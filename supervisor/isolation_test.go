package supervisor_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Under synctest the clock moves only when all goroutines wait, so any wait on a call's way shows.
func TestGuaranteeIsolationAddsNoWait(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		core, _ := observer.New(zap.DebugLevel)
		blockedLog := zap.New(core, zap.WrapCore(func(c zapcore.Core) zapcore.Core {
			return zapcore.RegisterHooks(c, func(zapcore.Entry) error { <-stuck; return nil })
		}))
		start := time.Now()
		rt := spawn(t, inMemory(config.Server{Name: "good"}, config.Server{Name: "full"}).WithStartWait(0).WithLogger(blockedLog).
			RegisterInMemoryServer("blocks", func(context.Context, config.Server) (*mcp.Server, error) { <-stuck; return nil, nil }))
		rt.WatchStatus(t.Context()) // and never read
		for range 1500 {
			startCall(t.Context(), rt, "full__sleep", args(`{"ms":60000}`))
			startCall(t.Context(), rt, "blocks__echo", nil)
		}
		rt.Commands() <- commands.NewRestart(t.Context(), "full")

		for range 20 {
			mustEcho(t, rt, "good")
			replied(t, commands.Connected)(rt.Restart(t.Context(), "good"))
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the good server's calls and restarts took %v", waited)
		}
	})
}

func TestTheArgumentsThatWaitForAServerAreBoundedInBytes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		never := func(ctx context.Context, _ config.Server) (*mcp.Server, error) { <-ctx.Done(); return nil, ctx.Err() }
		rt := spawn(t, inMemory(config.Server{Name: "good"}).RegisterInMemoryServer("slow", never).WithStartWait(0))
		large := args(`{"text":"%s"}`, strings.Repeat("x", 4<<20-11))
		ctx, cancel := context.WithCancel(t.Context())
		for range 64 {
			startCall(ctx, rt, "slow__echo", large)
		}
		_, err := rt.Call(ctx, "slow__echo", large)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrBusy)
		mustEcho(t, rt, "good")

		cancel()
		synctest.Wait()
		ctx, cancel = context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = rt.Call(ctx, "slow__echo", large)
		wantFailure(t, err, commands.ErrNotSent, context.DeadlineExceeded)
	})
}

// notifier is a server whose tool "notify" sends the updates of as many resources as it is told.
func notifier(uris int) func(context.Context, config.Server) (*mcp.Server, error) {
	return func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.SDK()
		mcp.AddTool(server, &mcp.Tool{Name: "notify"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			for i := range uris {
				_ = server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: fmt.Sprint("test://items/", i)})
			}
			return &mcp.CallToolResult{}, nil, nil
		})
		return server, nil
	}
}

func TestALoudServerCrowdsOutOnlyItsOwnEvents(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const loud = 900
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("loud", notifier(loud)).RegisterInMemoryServer("quiet", notifier(1)))
		for i := range loud {
			if err := rt.Subscribe(t.Context(), "loud", fmt.Sprint("test://items/", i)); err != nil {
				t.Fatal(err)
			}
		}
		if err := rt.Subscribe(t.Context(), "quiet", "test://items/0"); err != nil {
			t.Fatal(err)
		}
		events := rt.WatchEvents(t.Context())
		mustCall(t, rt, "loud__notify", nil) // fills the channel's buffer
		mustCall(t, rt, "quiet__notify", nil)
		if _, err := rt.Reload(t.Context()); err != nil {
			t.Fatal(err)
		}
		for range 3 {
			mustCall(t, rt, "loud__notify", nil)
		}

		var others []commands.EventKind
		read, missed := 0, 0
		for synctest.Wait(); len(events) > 0; synctest.Wait() {
			if event := <-events; event.Server == "loud" {
				read, missed = read+1, missed+event.Missed
			} else {
				others = append(others, event.Kind)
			}
		}
		if !slices.Equal(others, []commands.EventKind{commands.ResourceUpdated, commands.Reloaded}) {
			t.Errorf("the other events are %v", others)
		}
		if missed == 0 || read+missed != 4*loud {
			t.Errorf("%d of the loud server's events were read, and %d counted as missed", read, missed)
		}
	})
}

func TestANoisyServerHasAShareOfTheLog(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	rt := spawn(t, supervisor.MCP().WithLogger(zap.New(core)).WithServers(testserver.Entry("loud", script(t))))
	const lines = 5000
	mustCall(t, rt, "loud__stderr", args(`{"text":%q}`, strings.Repeat("noise\n", lines-1)+"last"))
	eventually(t, "stderr is read", func() bool { return slices.Contains(statusOf(t, rt, "loud").Stderr, "last") })
	replied(t, commands.Disabled)(rt.Disable(t.Context(), "loud"))
	rt.Close()

	written, dropped := logs.FilterMessage("stderr").Len(), 0
	for _, note := range logs.FilterFieldKey("dropped").All() {
		dropped += int(note.ContextMap()["dropped"].(int64))
	}
	if dropped == 0 || written+dropped < lines {
		t.Errorf("%d lines were written, and %d counted as dropped", written, dropped)
	}
	if logs.FilterMessage("server disabled").Len() != 1 {
		t.Error("the noise crowded out the server's change of state")
	}
}
