package supervisor_test

import (
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// tripwire stands in for a bug. It panics the nth time that a suture service of
// the runtime asks for the logger's level or looks at a command's context.
type tripwire struct {
	zapcore.Core
	left atomic.Int64
}

func newTripwire(nth int) *tripwire {
	core, _ := observer.New(zap.DebugLevel)
	w := &tripwire{Core: core}
	w.left.Store(int64(nth))
	return w
}

func (w *tripwire) touch() {
	if strings.Contains(string(debug.Stack()), ".runService") && w.left.Add(-1) == 0 {
		panic("staged bug")
	}
}

func (w *tripwire) tripped() bool { return w.left.Load() <= 0 }

func (w *tripwire) Enabled(zapcore.Level) bool {
	w.touch()
	return true
}

type wiredContext struct {
	context.Context
	wire *tripwire
}

func (c wiredContext) Err() error {
	c.wire.touch()
	return c.Context.Err()
}

// Under synctest a command with no reply is a deadlock, and so is a goroutine that outlives Close.
func TestAPanicAtAnyPointLeavesEveryCommandAnswered(t *testing.T) {
	nth := 1
	for tripped := true; tripped; nth++ {
		bubble.Test(t, func(t *testing.T) {
			wire := newTripwire(nth)
			useEveryCommand(t, wiredContext{context.Background(), wire}, zap.New(wire))
			tripped = wire.tripped()
		})
	}
	if nth < 30 {
		t.Errorf("only %d panics were staged", nth)
	}
}

func useEveryCommand(t *testing.T, ctx context.Context, log *zap.Logger) {
	entry := config.Server{Name: "a", Limits: config.Limits{Concurrent: 2}}
	rt := spawn(t, inMemory(entry).WithLogger(log))
	var callers sync.WaitGroup
	callInBackground := func() {
		for range 3 {
			callers.Go(func() {
				if _, err := rt.Call(ctx, "a__sleep", args(`{"ms":500}`)); err != nil {
					wantFailure(t, err)
				}
			})
		}
		synctest.Wait()
	}
	for _, change := range []func(context.Context, string) (commands.Status, error){rt.Restart, rt.Disable, rt.Enable, rt.Remove} {
		callInBackground()
		_, _ = change(ctx, "a") // any reply will do
	}
	_, _ = rt.Add(ctx, entry)
	_, _ = rt.ListResources(ctx, "a")
	_, _ = rt.Reload(ctx)

	// Whatever was cut short, the server can be had again.
	time.Sleep(time.Minute)
	var err error
	for range 3 {
		_, _ = rt.Add(ctx, entry)
		_, _ = rt.Enable(ctx, "a")
		if _, err = rt.Call(ctx, "a__echo", nil); err == nil {
			break
		}
	}
	if err != nil {
		t.Errorf("the server did not come back: %v", err)
	}
	callInBackground()
	_ = rt.Shutdown(context.Background())
	callers.Wait()
}

// The connection's goroutine has ended by then, so only suture can make the second attempt.
func TestSutureStartsAConnectionAgainAfterItsPanic(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	var broken atomic.Bool
	broken.Store(true)
	core, logs := observer.New(zap.ErrorLevel)
	rt := spawn(t, supervisor.MCP().WithServers(entry).WithLogger(zap.New(core)).WithEnv(func(name string) (string, bool) {
		if name == "PATH" && broken.CompareAndSwap(true, false) {
			panic("in WithEnv")
		}
		return "", false
	}))
	if status := waitState(t, rt, "s", commands.Connected); status.Restarts != 1 {
		t.Errorf("status = %+v", status)
	}
	mustEcho(t, rt, "s")
	rt.Close()
	if logs.FilterMessage("contained a panic").Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}
}

func TestWithEnvThatBlocksOrPanicsCostsOnlyItsServer(t *testing.T) {
	stuck := make(chan struct{})
	defer close(stuck)
	rt := spawn(t, inMemory(config.Server{Name: "good"}).WithEnv(func(name string) (string, bool) {
		switch name {
		case "BLOCKS":
			<-stuck
		case "PANICS":
			panic("in WithEnv")
		}
		return "", false
	}))
	blocks, panics := testserver.Entry("blocks", script(t)), testserver.Entry("panics", script(t))
	blocks.InheritEnv, panics.InheritEnv = []string{"BLOCKS"}, []string{"PANICS"}

	rt.Commands() <- commands.NewAdd(t.Context(), blocks)
	if _, err := rt.Add(t.Context(), panics); err == nil || !strings.Contains(err.Error(), "in WithEnv") {
		t.Errorf("Add: %v", err)
	}
	mustEcho(t, rt, "good")
	replied(t, commands.Stopped)(rt.Remove(t.Context(), "blocks"))
}

func TestAnInputThatIsNeverGivenHoldsUpNoLaterReload(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		stuck := make(chan struct{})
		defer close(stuck)
		var asked atomic.Int64
		file := t.TempDir() + "/mcp.json"
		saveFile(t, file, `{"mcpServers":{}}`)
		rt := spawn(t, supervisor.MCP().FromJSONFiles(file).WithInputs(func(config.Input) (string, error) {
			if asked.Add(1) == 1 {
				<-stuck
			}
			return "given", nil
		}))
		saveFile(t, file, `{"inputs":[{"id":"key","type":"promptString"}],"servers":{"s":{"command":"x","disabled":false,"lazy":true,"env":{"K":"${input:key}"}}}}`)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := rt.Reload(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the first reload gave %v", err)
		}
		if changes, err := rt.Reload(t.Context()); err != nil || len(changes.Added) != 1 {
			t.Errorf("the second reload gave %+v, %v", changes, err)
		}
	})
}
