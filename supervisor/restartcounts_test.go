package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func TestACountOfRestartsNeverGoesDown(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewServer("a", "echo")
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server))
		expect := func(after string, want int) {
			t.Helper()
			time.Sleep(time.Minute)
			if got := bridged(&rt.View).Restarts()["a"]; got != want {
				t.Errorf("after %s, the count is %d, want %d", after, got, want)
			}
		}
		server.Crash()
		expect("a crash", 1)
		_, err := rt.Remove(t.Context(), "a")
		mustDo(t, err)
		expect("the removal", 1)
		_, err = rt.Add(t.Context(), server.Entry())
		mustDo(t, err)
		server.Crash()
		expect("a crash of the new entry", 2)

		user := rt.User("u")
		_, err = user.Call(t.Context(), "a__echo", nil)
		mustDo(t, err)
		server.Crash()
		time.Sleep(time.Minute)
		withUser := bridged(&rt.View).Restarts()["a"]
		mustDo(t, user.End(t.Context()))
		expect("the end of a user's instance", max(withUser, 3))
	})
}

func TestTheRestartsOfManyRemovedServersAreAddedUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const servers = 300
		b := supervisor.MCP()
		for i := range servers {
			starts := 0
			b.RegisterInMemoryServer(fmt.Sprint("s", i), func(context.Context, config.Server) (*mcp.Server, error) {
				if starts++; starts == 1 {
					return nil, errors.New("not yet")
				}
				return testserver.SDK(), nil
			}).WithServers(config.Server{Name: fmt.Sprint("s", i), Disabled: true})
		}
		rt := spawn(t, b)
		for i := range servers {
			_, _ = rt.Enable(t.Context(), fmt.Sprint("s", i))
			time.Sleep(5 * time.Second)
			_, err := rt.Remove(t.Context(), fmt.Sprint("s", i))
			mustDo(t, err)
		}
		counts, sum := bridged(&rt.View).Restarts(), 0
		for _, n := range counts {
			sum += n
		}
		if sum != servers || len(counts) > 257 {
			t.Errorf("%d restarts are under %d names", sum, len(counts))
		}
	})
}
