//go:build linux

package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const agentCount = 10

// Node gives back a third of an idle server's heap, 8 s after its start or much later.
// So a wait of ten seconds would compare servers that have shrunk with some that have not.
var settling = flag.Duration("settle", time.Second, "wait between the agents' last call and the measuring of their memory")

func benchDaemon() {
	benchDaemonMemory()
	benchDaemonTimes()
	benchDaemonRelay()
}

func benchDaemonMemory() {
	t := table{name: "Daemon memory", head: "ten agents | each starts its own | through `connect` | of which mcpvisor | servers running | share"}
	inOneFolder := func(int) (int, []string) { return 0, officialNames }
	inTenFolders := func(n int) (int, []string) { return n, []string{officialNames[n%len(officialNames)]} }
	// Such agents run forty servers wherever they are and whatever they call, so they are measured once.
	withOwnServers := sync.OnceValue(func() footprint {
		a := newAccount(nil)
		return measureAgents(a, a.withOwnServers, inOneFolder)
	})
	for _, row := range []struct {
		name    string
		servers map[string]entry
		work    agentWork
	}{
		{"in one folder, each calls all four servers", officialServers(), inOneFolder},
		{"in ten folders, each calls one server", officialServers(), inTenFolders},
		{"the same, with a `cwd` for all but the filesystem server", withFixedFolder(officialServers()), inTenFolders},
	} {
		if t.wants(row.name) {
			own, ours := withOwnServers(), measureWithConnect(row.servers, row.work)
			t.row(row.name, size(own.total), size(ours.total), size(ours.ours), fmt.Sprint(ours.servers, " of ", own.servers),
				fmt.Sprintf("1/%.1f", float64(own.total)/float64(ours.total)))
		}
	}
}

func measureWithConnect(servers map[string]entry, work agentWork) footprint {
	a := newAccount(servers)
	defer a.down()
	return measureAgents(a, a.withConnect, work)
}

// agentWork gives the nth agent's project, and the servers that it calls.
type agentWork func(n int) (project int, servers []string)

// measureAgents starts the agents one after another, and measures while all are connected.
func measureAgents(a account, launch launcher, work agentWork) footprint {
	adoptOrphans()
	for n := range agentCount {
		project, servers := work(n)
		agent := launch(a.project(project))
		defer agent.close()
		agent.read(servers...)
	}
	time.Sleep(*settling)
	return measureDescendants()
}

// withFixedFolder has the servers that ignore their folder run in the same one for all.
func withFixedFolder(servers map[string]entry) map[string]entry {
	for name, server := range servers {
		if name != "files" {
			server.Cwd = scratch
			servers[name] = server
		}
	}
	return servers
}

func benchDaemonTimes() {
	t := table{name: "Daemon times", head: "job | through the daemon | compared with | its time | lead"}
	row := func(name string, ours float64, with string, theirs float64) {
		t.row(name, duration(ours), with, duration(theirs), fmt.Sprintf("%.1fx", theirs/ours))
	}
	if t.wants("launch") {
		m := timeLaunches()
		row("from an agent's launch to its list of tools", m[1], "starting its own four servers", m[0])
		row("the same, in a folder that is new to the daemon", m[2], "starting its own four servers", m[0])
	}
	if t.wants("call") {
		m := timeEchoes()
		row("`mcpvisor call`, to its exit", m[0], "a `call` that starts its server", m[1])
		row("the same", m[0], "mcporter through its daemon", m[2])
	}
	for _, job := range []struct {
		name   string
		server canned
	}{
		{"a result of 10 MiB", canned{bytes: 10 << 20}},
		{"a server of 500 tools", canned{bytes: 64, tools: 500}},
	} {
		if t.wants(job.name) {
			m := timeCannedCalls(job.server)
			row("`call` with "+job.name, m[0], "a `call` that starts the canned server", m[1])
		}
	}
}

func timeLaunches() []float64 {
	a := newAccount(officialServers())
	defer a.down()
	first := a.withConnect(a.project(0))
	defer first.close()
	first.read(officialNames...)

	timed := func(launch launcher, dir string) time.Duration {
		start := time.Now()
		agent := launch(dir)
		defer agent.close()
		return time.Since(start)
	}
	projects := 0
	return rotate(*rounds/2+2, // a round starts eight servers
		func() time.Duration { return timed(a.withOwnServers, a.project(0)) },
		func() time.Duration { return timed(a.withConnect, a.project(0)) },
		func() time.Duration {
			projects++
			return timed(a.withConnect, a.project(projects))
		})
}

func timeEchoes() []float64 {
	withDaemon, alone := newAccount(officialServers()), newAccount(officialServers())
	withDaemon.up()
	defer withDaemon.down()
	mcporter := startMcporter(alone)
	defer mcporter("", "daemon", "stop")

	const want = "Echo: hello"
	call := func(a account) time.Duration { return a.run(want, cli(), "call", "everything__echo", "message=hello") }
	m := rotate(*rounds,
		func() time.Duration { return call(withDaemon) },
		func() time.Duration { return call(alone) },
		func() time.Duration { return mcporter(want, "call", "everything.echo", "message=hello") })
	mcporter("everything: connected", "daemon", "status") // so the calls did go through its daemon
	return m
}

// startMcporter has mcporter's daemon keep the everything server alive, and returns a function that runs its commands.
func startMcporter(a account) func(want string, args ...string) time.Duration {
	file := filepath.Join(a.home, "mcporter.json")
	server := map[string]string{"command": npmBinary("mcp-server-everything"), "lifecycle": "keep-alive"}
	// With no imports, it does not spend time looking for other hosts' files.
	settings := map[string]any{"mcpServers": map[string]any{"everything": server}, "imports": []string{}}
	check(os.WriteFile(file, must(json.Marshal(settings)), 0o600))
	program := must(filepath.Abs("../../../.cache/bench/node_modules/.bin/mcporter"))
	run := func(want string, args ...string) time.Duration {
		return a.run(want, program, append([]string{"--config", file}, args...)...)
	}
	run("", "daemon", "start")
	return run
}

func cannedAccount(server canned) account {
	return newAccount(map[string]entry{"s": {Command: self, Args: server.args("canned")}})
}

func timeCannedCalls(server canned) []float64 {
	withDaemon, alone := cannedAccount(server), cannedAccount(server)
	withDaemon.up()
	defer withDaemon.down()
	want := sourceText(server.bytes)
	call := func(a account) time.Duration { return a.run(want, cli(), "call", "s__read", "path=main.go") }
	return rotate(*rounds,
		func() time.Duration { return call(withDaemon) },
		func() time.Duration { return call(alone) })
}

// benchDaemonRelay measures what the extra hop costs a connected editor.
func benchDaemonRelay() {
	t := table{name: "Daemon relay", head: "a call's result, one caller | `connect` | `serve` on stdio | ratio"}
	for _, bytes := range []int{150, 1 << 20} {
		if t.wants(size(bytes)) {
			r := raceRelay(canned{bytes: bytes})
			t.row(size(bytes), r.time("connect"), r.time("serve"), fmt.Sprintf("%.2fx", r.over("connect", "serve", seconds)))
		}
	}
}

func raceRelay(server canned) results {
	a := cannedAccount(server)
	defer a.down()
	through := func(command string) contender {
		return stdioCaller(command, "s__read", server, plainAgent, a.command(a.project(0), cli(), command, "-c", a.config))
	}
	return race(1, *turn, through("connect"), through("serve"))
}
