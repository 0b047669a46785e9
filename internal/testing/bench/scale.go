//go:build linux

package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// fleet returns n servers, of which the first is "s".
func fleet(n int, c canned) []config.Server {
	servers := []config.Server{c.entry("s")}
	for i := 1; i < n; i++ {
		servers = append(servers, c.entry(fmt.Sprint("s", i)))
	}
	return servers
}

func memoryInUse() int {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapInuse + stats.StackInuse)
}

func benchScale() {
	t := table{name: "Scale", head: "500 stdio servers with 10,000 tools | measured | with one server"}
	if !t.wants("") {
		return
	}
	const servers = 500
	server, j := canned{bytes: 64, tools: 20}, newJob(0, 64)
	one := spawn(supervisor.MCP().WithServers(fleet(1, server)...))
	before := memoryInUse()
	many := spawn(supervisor.MCP().WithServers(fleet(servers, server)...))
	t.row("heap and stacks per idle server, schemas included", size((memoryInUse()-before)/servers), "")

	const idle = 35 * time.Second // long enough for a round of probes
	start := cpuTime(0)
	time.Sleep(idle)
	t.row("CPU when idle, of one core", fmt.Sprintf("%.2f%%", 100*(cpuTime(0)-start).Seconds()/idle.Seconds()), "")

	restart := func(rt *supervisor.Runtime) func() time.Duration {
		return func() time.Duration {
			start := time.Now()
			must(rt.Restart(ctx, "s"))
			return time.Since(start)
		}
	}
	m := rotate(3**rounds, restart(many), restart(one))
	t.row("restarting one", duration(m[0]), duration(m[1]))

	r := race(1, *turn, j.viaCall("many", many), j.viaCall("one", one))
	t.row("a call", fmt.Sprintf("%s (%.2f times)", r.time("many"), r.over("many", "one", seconds)), r.time("one"))
}
