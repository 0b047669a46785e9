//go:build linux

package main

import (
	"fmt"
	"log"
	"time"

	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// growingJob is a job, and its usual size.
type growingJob struct {
	name string
	n    int
	make func(n int) contender
}

// benchGrowth times each job at its usual size and at ten times that.
func benchGrowth() {
	t := table{name: "Growth", head: "job | usual size | ten times that | growth"}
	for _, job := range append([]growingJob{
		{"`Invoke` through the registry, among 1,000 tools", 1000, func(n int) contender { return invoking(n, 0) }},
		{"`Invoke` with 100 KiB of arguments", 100 << 10, func(n int) contender { return invoking(1, n) }},
		{"starting a server and listing its 10,000 tools", 10_000, listing},
		{"`Tools()` with 10,000 tools", 10_000, snapshots},
		{"reloading a file of 1,000 servers", 1000, reloading},
		{"reading a resource of 1 MiB", 1 << 20, reading},
		{"`mcpvisor check` on 10 servers", 10, func(n int) contender {
			path := writeConfig(fleet(n, canned{}), "")
			return contender{call: func() { runCLI("stdio", "check", "-c", path) }}
		}},
		{"`mcpvisor tools` on 1,000 cached tools", 1000, func(n int) contender {
			path := writeConfig(fleet(1, canned{tools: n}), "")
			return contender{call: func() { runCLI("s__read", "tools", "-c", path) }}
		}},
	}, hostJobs()...) {
		if t.wants(job.name) {
			usual, large := job.make(job.n), job.make(10*job.n)
			usual.name, large.name = "usual", "large"
			r := race(1, *turn, usual, large)
			t.row(job.name, r.time("usual"), r.time("large"), fmt.Sprintf("%.1fx", r.over("large", "usual", seconds)))
		}
	}
}

func invoking(tools, argumentBytes int) contender {
	j, rt := newJob(argumentBytes, 64), spawn(supervisor.MCP().WithServers(canned{bytes: 64, tools: tools}.entry("s")))
	reg := must(registry.New(registry.Config{Policy: registry.AllowRegistered().ReadOnly(), Source: rt.Source()}))
	return contender{stop: func() { rt.Close() }, call: func() { j.verify(must(reg.Invoke(ctx, "s__read", j.arguments)).Text()) }}
}

func wantTools(rt *supervisor.Runtime, n int) {
	if got := len(rt.Tools()); got != n {
		log.Panicf("%d of %d tools are listed", got, n)
	}
}

func listing(tools int) contender {
	return contender{call: func() {
		rt := spawn(supervisor.MCP().WithServers(canned{tools: tools}.entry("s")))
		wantTools(rt, tools)
		rt.Close()
	}}
}

func snapshots(tools int) contender {
	rt := spawn(supervisor.MCP().WithServers(canned{tools: tools}.entry("s")))
	return contender{stop: func() { rt.Close() }, call: func() { wantTools(rt, tools) }}
}

// reloading uses servers that cannot start, which leaves reading and comparing them.
func reloading(n int) contender {
	servers := fleet(n, canned{})
	for i := range servers {
		servers[i].Command = "${UNSET_FOR_THE_BENCHMARK}"
	}
	rt := must(supervisor.MCP().FromJSONFiles(writeConfig(servers, "")).WithStartWait(time.Minute).Spawn(ctx))
	return contender{stop: func() { rt.Close() }, call: func() { must(rt.Reload(ctx)) }}
}

func reading(bytes int) contender {
	j, rt := newJob(0, bytes), spawn(supervisor.MCP().WithServers(canned{bytes: bytes}.entry("s")))
	return contender{stop: func() { rt.Close() }, call: func() { j.verify(must(rt.ReadResource(ctx, "s", "file:///a")).Text()) }}
}
