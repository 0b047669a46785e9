//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// TestInactiveUsers prints a table as the command does. It is a test because it
// needs the clock of testing/synctest, which moves only among in-memory servers.
func TestInactiveUsers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		// A wave fits under an entry's 256 instances, so none is evicted. All waves
		// fit in a day, after which the runtime would forget a part of each user.
		const wave, pause = 250, 32 * time.Minute
		const goal = 10 << 10

		j := newJob(0, 64)
		var instances atomic.Int64
		newServer := func(life context.Context, _ config.Server) (*mcp.Server, error) {
			instances.Add(1)
			context.AfterFunc(life, func() { instances.Add(-1) })
			return j.sdkServer(), nil
		}

		b := supervisor.MCP().RequireAll()
		var servers []config.Server
		for i := range usersServers {
			// Half an hour of probes for each of 50,000 instances would take many real minutes.
			entry := config.Server{Name: fmt.Sprint("s", i), Timeouts: config.Timeouts{Probe: time.Hour}}
			servers = append(servers, entry)
			b.RegisterInMemoryServer(entry.Name, newServer)
		}
		rt := must(b.WithServers(servers...).Spawn(t.Context()))
		defer rt.Close()

		before := liveHeap()
		for first := 0; first < allUsers; first += wave {
			for i := range wave {
				j.callEach(conversation(rt, first+i), servers)
			}
			time.Sleep(pause)
		}
		synctest.Wait()
		each := (liveHeap() - before) / allUsers
		left := instances.Load()

		// Those who come back must be told that what they wrote is gone, so it is still remembered.
		for i := range activeUsers {
			view := conversation(rt, i)
			for _, entry := range servers {
				if _, err := view.Call(t.Context(), entry.Name+"__read", j.arguments); !errors.Is(err, commands.ErrStateLost) {
					t.Fatalf("the first write of user %d after the pause: got %v, want the loss of state", i, err)
				}
			}
			j.callEach(view, servers)
		}
		active := instances.Load()

		out := table{name: "Inactive users", head: "10,000 users who have written to five in-memory servers | measured"}
		out.row("instances when all have been idle for 30 minutes", fmt.Sprint(left))
		out.row("live heap per inactive user", fmt.Sprintf("%.1f KiB", float64(each)/1024))
		out.row("instances when 100 have come back", fmt.Sprint(active))
		if each >= goal {
			t.Errorf("an inactive user costs %d bytes, want under %d", each, goal)
		}
		if left != 0 || active != activeUsers*usersServers {
			t.Error("want one instance of each server for each active user, and no other")
		}
	})
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
