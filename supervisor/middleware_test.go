package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestNilMiddlewareIsAnErrorOfSpawn(t *testing.T) {
	if _, err := supervisor.MCP().Use(nil).Spawn(t.Context()); err == nil {
		t.Error("Spawn took it")
	}
}

func TestMiddlewareThatReturnsNothingFailsTheCall(t *testing.T) {
	rt := spawn(t, supervisor.MCP().Use(func(registry.CallFunc) registry.CallFunc {
		return func(context.Context, string, json.RawMessage, ...commands.CallOption) (*commands.Result, error) {
			return nil, nil
		}
	}))
	_, err := rt.Call(t.Context(), "a__echo", nil)
	wantFailure(t, err, commands.ErrOutcomeUnknown)
}

func TestMiddlewareCanGiveADefaultThatACallOverrides(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		oneSecond := func(next registry.CallFunc) registry.CallFunc {
			return func(ctx context.Context, tool string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
				return next(ctx, tool, args, append([]commands.CallOption{commands.WithTimeout(time.Second)}, opts...)...)
			}
		}
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", testserver.Factory).Use(oneSecond))
		sleep := args(`{"ms":2000}`)
		if _, err := startCall(t.Context(), rt, "a__sleep", sleep).Wait(); !errors.Is(err, commands.ErrTimeout) {
			t.Errorf("a command without a limit gave %v", err)
		}
		if _, err := startCall(t.Context(), rt, "a__sleep", sleep, commands.WithTimeout(time.Minute)).Wait(); err != nil {
			t.Errorf("a command with its own limit gave %v", err)
		}
	})
}
