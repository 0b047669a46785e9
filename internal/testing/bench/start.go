//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// cli builds the mcpvisor binary, once.
var cli = sync.OnceValue(func() string {
	path := filepath.Join(scratch, "bin", "mcpvisor")
	build := exec.Command("go", "build", "-C", "../../..", "-o", path, "./cmd/mcpvisor")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(build.Run())
	return path
})

func npmBinary(name string) string {
	return must(filepath.Abs(filepath.Join(cmp.Or(os.Getenv("MCPVISOR_NPM_DIR"), "../../../.cache/npm"), "node_modules", ".bin", name)))
}

// writeConfig saves servers, beside further top-level members.
func writeConfig(servers []config.Server, members string) string {
	entries := map[string]entry{}
	for _, s := range servers {
		entries[s.Name] = entry{Command: s.Command, Args: s.Args}
	}
	path := filepath.Join(must(os.MkdirTemp(scratch, "")), "mcp.json")
	check(os.WriteFile(path, fmt.Appendf(nil, `{"mcpServers":%s%s}`, must(json.Marshal(entries)), members), 0o600))
	return path
}

// runCLI runs a command to its end, and returns how long it took to print what it must.
func runCLI(want string, args ...string) (took time.Duration) {
	cmd := exec.Command(cli(), args...)
	cmd.Env = append(os.Environ(), "XDG_CACHE_HOME="+scratch, "XDG_CONFIG_HOME="+scratch)
	lines, start := bufio.NewScanner(must(cmd.StdoutPipe())), time.Now()
	check(cmd.Start())
	for lines.Scan() {
		if took == 0 && bytes.Contains(lines.Bytes(), []byte(want)) {
			took = time.Since(start)
		}
	}
	if check(cmd.Wait()); took == 0 {
		log.Panicf("mcpvisor %v did not print %s", args, want)
	}
	return took
}

// rotate runs timed functions in rotation, and returns the median of each in seconds.
func rotate(n int, timed ...func() time.Duration) []float64 {
	times := make([][]float64, len(timed))
	for round := range n + 1 {
		for i := range timed {
			at := (i + round) % len(timed)
			if took := timed[at](); round > 0 {
				times[at] = append(times[at], took.Seconds())
			}
		}
	}
	medians := make([]float64, len(timed))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians
}

// bareStart starts servers at once on go-sdk, and returns when their tools were listed.
func bareStart(servers ...config.Server) time.Duration {
	start := time.Now()
	sessions := make([]*mcp.ClientSession, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() {
			sessions[i] = connectSDK(&mcp.CommandTransport{Command: exec.Command(s.Command, s.Args...)})
			must(sessions[i].ListTools(ctx, nil))
		})
	}
	all.Wait()
	took := time.Since(start)
	for _, session := range sessions {
		session.Close()
	}
	return took
}

func benchStart() {
	t := table{name: "Start", head: "until | mcpvisor | compared with | its time | ratio"}
	row := func(name string, ours float64, with string, theirs float64) {
		t.row(name, duration(ours), with, duration(theirs), fmt.Sprintf("%.3f", ours/theirs))
	}
	if t.wants("npm") {
		servers := []config.Server{
			{Name: "everything", Command: npmBinary("mcp-server-everything")},
			{Name: "files", Command: npmBinary("mcp-server-filesystem"), Args: []string{scratch}},
			{Name: "memory", Command: npmBinary("mcp-server-memory")},
			{Name: "thinking", Command: npmBinary("mcp-server-sequential-thinking")},
		}
		path := writeConfig(servers, "")
		listed := func(b *supervisor.Builder) time.Duration {
			start := time.Now()
			rt := must(b.FromJSONFiles(path).Spawn(ctx))
			defer rt.Close()
			owners := map[string]bool{}
			for _, tool := range rt.Tools() {
				owners[tool.Server] = true
			}
			if len(owners) != len(servers) {
				log.Panicf("not all are listed: %+v", rt.Statuses())
			}
			return time.Since(start)
		}
		cache := filepath.Join(scratch, "cache")
		m := rotate(*rounds,
			func() time.Duration { return bareStart(servers...) },
			func() time.Duration { return listed(supervisor.MCP()) },
			func() time.Duration { return listed(supervisor.MCP().WithCache(cache)) },
			func() time.Duration { return runCLI("thinking__", "tools", "--refresh", "-c", path) },
			func() time.Duration { return runCLI("thinking__", "tools", "-c", path) })
		row("four npm servers are listed, cold", m[1], "go-sdk, in parallel", m[0])
		row("the same, warm cache", m[2], "cold", m[1])
		row("`mcpvisor tools` has printed them, cold", m[3], "go-sdk, in parallel", m[0])
		row("the same, warm cache", m[4], "cold", m[3])
	}
	if t.wants("kill") {
		entry, j := canned{bytes: 64}.entry("s"), newJob(0, 64)
		m := rotate(5**rounds,
			func() time.Duration { return bareStart(entry) },
			func() time.Duration {
				rt := spawn(supervisor.MCP().WithServers(entry))
				defer rt.Close()
				time.Sleep(5 * time.Millisecond)
				pid, start := rt.Statuses()[0].PID, time.Now()
				check(syscall.Kill(pid, syscall.SIGKILL))
				j.viaCall("", rt).call()
				return time.Since(start)
			})
		row("the next call has succeeded, from SIGKILL", m[1], "the server's start and listing on go-sdk", m[0])
	}
}
