package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// startsAfter is a factory that takes d, and then fails with err if that is set.
func startsAfter(d time.Duration, err error) func(context.Context, config.Server) (*mcp.Server, error) {
	return func(ctx context.Context, _ config.Server) (*mcp.Server, error) {
		backoff.Sleep(ctx, d)
		return testserver.SDK(), err
	}
}

func TestSpawnStartsAllAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		rt := spawn(t, supervisor.MCP().
			RegisterInMemoryServer("a", startsAfter(3*time.Second, nil)).
			RegisterInMemoryServer("b", startsAfter(5*time.Second, nil)).
			RegisterInMemoryServer("c", startsAfter(4*time.Second, errors.New("no database"))))
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("Spawn took %v", took)
		}
		var got []string
		for _, s := range rt.Statuses() {
			got = append(got, fmt.Sprint(s.Server, " ", s.State, " ", s.Tools > 0, " ", s.Cause))
		}
		if want := []string{"a connected true <nil>", "b connected true <nil>", "c failed false no database"}; !slices.Equal(got, want) {
			t.Errorf("statuses = %q", got)
		}
	})
}

func TestStragglersJoinThroughTheChannels(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		start := time.Now()
		rt, err := supervisor.MCP().RegisterInMemoryServer("slow", startsAfter(10*time.Second, nil)).WithStartWait(time.Second).Spawn(ctx)
		cancel() // it bounds the start only
		if err != nil || time.Since(start) != time.Second {
			t.Fatalf("Spawn = %v after %v", err, time.Since(start))
		}
		defer rt.Close()
		status, notes, tools := rt.WatchStatus(t.Context()), rt.WatchInstructions(t.Context()), rt.WatchTools(t.Context())

		if err := rt.Wait(t.Context(), "slow"); err != nil || time.Since(start) != 10*time.Second {
			t.Errorf("Wait = %v after %v", err, time.Since(start))
		}
		if first, second := <-status, <-status; first.State != commands.Starting || first.From != "" ||
			second.State != commands.Connected || second.From != commands.Starting || second.Info.Name != "sdk" {
			t.Errorf("changes = %+v, %+v", first, second)
		}
		if got := <-notes; got.Text != testserver.Instructions || !slices.Equal(rt.Instructions(), []commands.Instructions{got}) {
			t.Errorf("instructions = %+v", got)
		}
		if got := <-tools; len(got.Tools) == 0 || len(got.Tools) != len(rt.Tools()) {
			t.Errorf("tools = %+v", got)
		}
		if err := rt.Wait(t.Context(), "other"); !errors.Is(err, commands.ErrUnknownServer) {
			t.Errorf("Wait for an unknown server = %v", err)
		}
	})
}

func TestRequiredFailureStopsTheRest(t *testing.T) {
	for name, require := range map[string]func(*supervisor.Builder){
		"RequireAll": func(b *supervisor.Builder) { b.RequireAll() },
		"required":   func(b *supervisor.Builder) { b.FromJSON([]byte(`{"mcpServers":{"bad":{"required":true}}}`)) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) { // which fails if a goroutine is left
				b := supervisor.MCP().WithStartWait(0).
					RegisterInMemoryServer("good", startsAfter(0, nil)).
					RegisterInMemoryServer("slow", startsAfter(20*time.Second, nil)).
					RegisterInMemoryServer("bad", startsAfter(time.Second, errors.New("no database")))
				require(b)
				start := time.Now()
				_, err := b.Spawn(t.Context())
				if text := fmt.Sprint(err); !strings.Contains(text, `"bad"`) || !strings.Contains(text, "no database") || time.Since(start) != time.Second {
					t.Errorf("Spawn = %v after %v", err, time.Since(start))
				}
			})
		})
	}
}

func TestSpawnEndsWithItsContext(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := supervisor.MCP().RegisterInMemoryServer("s", startsAfter(time.Minute, nil)).Spawn(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Spawn = %v", err)
		}
	})
}

func TestBadConfigStartsNothing(t *testing.T) {
	for want, spoil := range map[string]func(*supervisor.Builder){
		"missing.json": func(b *supervisor.Builder) { b.FromJSONFiles("missing.json") },
		"2":            func(b *supervisor.Builder) { b.FromJSON([]byte("{\n\"mcpServers\": }")) },
		"https://":     func(b *supervisor.Builder) { b.WithRoots("https://example.com") },
		"factory":      func(b *supervisor.Builder) { b.RegisterInMemoryServer("x", nil) },
	} {
		b := supervisor.MCP().RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) {
			t.Error("a server was started")
			return nil, nil
		})
		spoil(b)
		if _, err := b.Spawn(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Spawn = %v, want a mention of %s", err, want)
		}
	}
}

func TestFilesMergeAndBadEntriesFailAlone(t *testing.T) {
	dir := t.TempDir()
	base, overrides := filepath.Join(dir, "base.json"), filepath.Join(dir, "overrides.json")
	if err := errors.Join(
		os.WriteFile(base, []byte(`{"mcpServers":{"s":{"command":"x","args":["base"]},"off":{"command":"x"},"unset":{"command":"${NOPE}"}}}`), 0o600),
		os.WriteFile(overrides, []byte(`{"servers":{"s":{"command":"y","args":["${WHO}"],"input":{"n":1}},"off":{"disabled":true}}}`), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	var given config.Server
	rt := spawn(t, supervisor.MCP().FromJSONFiles(base, overrides).
		WithEnv(func(name string) (string, bool) { return "last", name == "WHO" }).
		RegisterInMemoryServer("s", func(_ context.Context, entry config.Server) (*mcp.Server, error) {
			given = entry
			return testserver.SDK(), nil
		}))

	if mustEcho(t, rt, "s"); !slices.Equal(given.Args, []string{"last"}) || string(given.Input) != `{"n":1}` {
		t.Errorf("the factory got args %q and input %s", given.Args, given.Input)
	}
	if s := statusOf(t, rt, "unset"); s.State != commands.Failed || !strings.Contains(s.Cause.Error(), "NOPE") || !s.NextAttempt.IsZero() {
		t.Errorf("status = %+v", s)
	}
	_, err := rt.Call(t.Context(), "off__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrDisabled)
	_, err = rt.Call(t.Context(), "unset__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnavailable)
}

func TestCloseIsAlwaysSafe(t *testing.T) {
	for name, b := range map[string]*supervisor.Builder{
		"no servers": supervisor.MCP(),
		"dead":       supervisor.MCP().WithServers(config.Server{Name: "s", Command: "no-such-server"}),
		"live":       supervisor.MCP().RegisterInMemoryServer("s", testserver.Factory),
	} {
		t.Run(name, func(t *testing.T) {
			rt := spawn(t, b)
			if err := errors.Join(rt.Close(), rt.Close(), rt.Shutdown(t.Context()), rt.Wait(t.Context())); err != nil {
				t.Error(err)
			}
			_, err := rt.Call(t.Context(), "s__echo", nil)
			wantFailure(t, err, commands.ErrNotSent, commands.ErrClosed)
			for change := range rt.WatchStatus(t.Context()) {
				if change.State != commands.Stopped {
					t.Errorf("after Close: %+v", change)
				}
			}
		})
	}
}

func TestClosingTheCommandChannelClosesTheRuntime(t *testing.T) {
	rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("s", testserver.Factory))
	call := startCall(t.Context(), rt, "s__sleep", args(`{"ms":600000}`))
	close(rt.Commands())
	receive(t, rt.Done())
	_, err := call.Wait()
	wantFailure(t, err, commands.ErrClosed)
	_, err = rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrClosed)
}
