//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	allUsers     = 10_000
	activeUsers  = 100
	usersServers = 5
	usersTools   = 20 // of each server
)

// benchUsers measures users of real processes. What a user costs after 30 idle
// minutes takes a fake clock, so TestInactiveUsers measures that.
func benchUsers() {
	t := table{name: "Users", head: "10,000 users of five stdio servers | measured"}
	if !t.wants("") {
		return
	}
	j, servers := newJob(0, 64), fleet(usersServers, canned{bytes: 64, tools: usersTools, writes: true})
	rt := spawn(supervisor.MCP().WithServers(servers...))
	defer rt.Close()

	for i := range allUsers {
		if got := len(conversation(rt, i).Tools()); got != usersServers*usersTools {
			log.Panicf("user %d sees %d tools", i, got)
		}
	}
	t.row("server processes when all have listed the tools", fmt.Sprint(countServers()))

	before := memoryInUse()
	for i := range activeUsers {
		j.callEach(conversation(rt, i), servers)
	}
	t.row("server processes when 100 have written to all five", fmt.Sprint(countServers()))
	t.row("heap and stacks per active user", size((memoryInUse()-before)/activeUsers))
}

// benchView compares a call through a view with the plain runtime's. Both
// runtimes have one server, which has been written to.
func benchView() {
	t := table{name: "Views", head: "stdio, 64 B, callers | plain runtime | view | time | CPU | allocations"}
	for _, callers := range []int{1, 64} {
		if !t.wants(fmt.Sprint(callers)) {
			continue
		}
		j, server := newJob(0, 64), canned{bytes: 64, writes: true}.entry("s")
		plain, rt := spawn(supervisor.MCP().WithServers(server)), spawn(supervisor.MCP().WithServers(server))
		view := conversation(rt, 0)
		r := race(callers, *turn, j.viaCall("plain", plain), contender{name: "view", stop: func() { rt.Close() }, call: func() {
			j.verify(must(view.Call(ctx, "s__read", j.arguments)).Text())
		}})
		ratio := func(measure func(sample) float64) string {
			return fmt.Sprintf("%.2fx", r.over("view", "plain", measure))
		}
		t.row(fmt.Sprint(callers), r.time("plain"), r.time("view"), ratio(seconds), ratio(cpu), ratio(allocs))
	}
}

// conversation returns the one session of the nth user.
func conversation(rt *supervisor.Runtime, n int) *supervisor.View {
	return rt.User(fmt.Sprintf("user-%05d@example.com", n)).Session("conversation")
}

func (j job) callEach(view *supervisor.View, servers []config.Server) {
	for _, server := range servers {
		j.verify(must(view.Call(ctx, server.Name+"__read", j.arguments)).Text())
	}
}

// countServers asks the kernel how many of the processes below this one are canned servers.
func countServers() (n int) {
	for _, pid := range descendants() {
		if args := must(os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))); strings.Contains(string(args), "\x00canned\x00") {
			n++
		}
	}
	return n
}
