//go:build linux

package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// benchSandbox starts the canned server, whose own start is short enough to show what a sandbox adds.
func benchSandbox() {
	t := table{name: "Sandbox", head: "sandbox | until listed | added | added processes | added memory"}
	if !t.wants("start") {
		return
	}
	plain := canned{bytes: 64}.entry("s")
	confined := plain
	confined.Sandbox = &config.Sandbox{}
	cache := os.Getenv("XDG_CACHE_HOME")
	check(os.Setenv("XDG_CACHE_HOME", scratch))
	defer os.Setenv("XDG_CACHE_HOME", cache)

	base := measureRunning(plain)
	row := func(name string, entry config.Server, starts int) {
		m := rotate(starts, func() time.Duration { return timeStart(plain) }, func() time.Duration { return timeStart(entry) })
		if !t.begun {
			t.row("none", duration(m[0]), "-", "-", "-")
		}
		running := measureRunning(entry)
		t.row(name, duration(m[1]), fmt.Sprintf("%.2f ms", (m[1]-m[0])*1e3),
			fmt.Sprint(running.processes-base.processes), fmt.Sprintf("%.0f MiB", max(0, float64(running.bytes-base.bytes)/(1<<20))))
	}
	row("mcpvisor", confined, 10**rounds)
	if wrapped, ok := underSandboxRuntime(plain); ok {
		row("sandbox-runtime", wrapped, min(*rounds, 3))
	}
}

// underSandboxRuntime wraps an entry in Anthropic's sandbox, with no network and nothing writable.
func underSandboxRuntime(entry config.Server) (config.Server, bool) {
	for _, program := range []string{"bwrap", "socat", "rg"} {
		if _, err := exec.LookPath(program); err != nil {
			log.Printf("sandbox-runtime is left out: it needs %s", program)
			return entry, false
		}
	}
	settings := filepath.Join(scratch, "srt.json")
	const rules = `{"network":{"allowedDomains":[],"deniedDomains":[]},"filesystem":{"denyRead":[],"allowWrite":[],"denyWrite":[]}}`
	check(os.WriteFile(settings, []byte(rules), 0o600))
	entry.Args = append([]string{"--settings", settings, "--", entry.Command}, entry.Args...)
	entry.Command, entry.Cwd = must(filepath.Abs("../../../.cache/bench/node_modules/.bin/srt")), scratch
	return entry, true
}

func timeStart(entry config.Server) time.Duration {
	start := time.Now()
	rt := spawn(supervisor.MCP().WithServers(entry))
	defer rt.Close()
	return time.Since(start)
}

type treeSize struct{ processes, bytes int }

func measureRunning(entry config.Server) treeSize {
	rt := spawn(supervisor.MCP().WithServers(entry))
	defer rt.Close()
	return treeSize{len(descendants()), measureDescendants().total}
}
