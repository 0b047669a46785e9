package supervisor_test

import (
	"context"
	"errors"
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

// slowToRestart returns a legacy server that starts at once the first time, and takes 20 s from then on.
func slowToRestart() func(context.Context, config.Server) (*mcp.Server, error) {
	var hasStarted atomic.Bool
	return func(ctx context.Context, _ config.Server) (*mcp.Server, error) {
		if hasStarted.Swap(true) {
			select {
			case <-time.After(20 * time.Second):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return testserver.Script{Legacy: true}.SDK(), nil
	}
}

func TestARestartThatDropsTheListingIsWaitedFor(t *testing.T) {
	for name, finds := range map[string]func(*testing.T, *supervisor.View) bool{
		"by Wait": func(t *testing.T, v *supervisor.View) bool {
			return v.Wait(t.Context()) == nil && len(v.Tools()) > 0
		},
		"by a registry": func(t *testing.T, v *supervisor.View) bool {
			reg, err := registry.New(registry.Config{Source: v.Source(), Policy: registry.AllowRegistered()})
			if err == nil {
				_, err = reg.Inspect(t.Context(), "echo")
			}
			return err == nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				b := supervisor.MCP().WithServers(config.Server{Name: "s", NoPrefix: true}).RegisterInMemoryServer("s", slowToRestart())
				session := spawn(t, b).Session("one")
				view := bridged(session)
				if err := view.Declare(t.Context(), named("editor", `{"sampling":{}}`)); err != nil {
					t.Fatal(err)
				}
				if view.AwaitListing(t.Context(), "s", time.Second) == nil {
					t.Fatal("the server was not started anew for the client")
				}
				if !finds(t, session) {
					t.Error("its tools were not found")
				}
			})
		})
	}
}

func TestARestartThatKeepsTheListingIsNotBlamedForAMistypedName(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", NoPrefix: true}).RegisterInMemoryServer("s", slowToRestart()))
		go func() { _, _ = rt.Restart(t.Context(), "s") }()
		synctest.Wait()

		start := time.Now()
		_, err := rt.Call(t.Context(), "typo", nil)
		if !errors.Is(err, commands.ErrUnknownTool) || time.Since(start) > 0 {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestAWaitForAListingStartsNothingForASessionThatHasEnded(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		hung := func(ctx context.Context, _ config.Server) (*mcp.Server, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		rt := spawn(t, supervisor.MCP().OnDemand().RegisterInMemoryServer("s", hung))
		gone, other := rt.Session("gone"), rt.Session("other")
		for _, session := range []*supervisor.View{gone, other} {
			go func() { _ = bridged(session).Await(t.Context(), "s") }()
		}
		synctest.Wait() // both wait at one instance

		// That instance outlasts the first session, and ends when the second becomes another client.
		err := errors.Join(gone.End(t.Context()), bridged(other).Declare(t.Context(), named("editor", `{"sampling":{}}`)))
		synctest.Wait()
		if err := errors.Join(err, other.End(t.Context())); err != nil {
			t.Fatal(err)
		}
		if left := rt.Instances(); len(left) > 0 {
			t.Errorf("an instance is left for %+v", left[0].Sessions)
		}
	})
}
