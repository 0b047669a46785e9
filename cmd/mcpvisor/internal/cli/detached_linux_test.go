package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/proc"
	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestTheDaemonOutlivesTheServerThatStartedIt(t *testing.T) {
	a := newAccount(t)
	cmd := a.command(a.folder("project"), "connect")
	server, err := proc.Start(proc.Spec{Command: cmd.Path, Args: cmd.Args[1:], Dir: cmd.Dir, Environ: cmd.Env, Inherit: []string{"*"}})
	a.check(err)
	defer server.Close()
	_, err = fmt.Fprintln(server.Stdin, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{`+modernMeta+`"name":"a__echo","arguments":{"text":"hi"}}}`)
	a.check(err)
	a.await("the daemon's server", func() bool { return len(a.script.Noted("start ")) > 0 })
	before := a.run("up", "--json")

	server.Close()
	if after := a.run("up", "--json"); after != before {
		t.Errorf("the daemon was %s and is now %s", before, after)
	}
}

func TestStatusNamesASparedProgram(t *testing.T) {
	a := newAccount(t)
	noted := filepath.Join(a.home, "browser")
	entry := testserver.Entry("a", a.script)
	const launcher = `[ -e "$1" ] || { DISPLAY=:77 setsid sleep 60 >/dev/null 2>&1 & echo $! >"$1"; }; exec "$0"`
	server, err := json.Marshal(map[string]any{"command": "sh", "args": []string{"-c", launcher, entry.Command, noted}, "env": entry.Env})
	a.check(err)
	a.writeFile("mcp.json", fmt.Sprintf(`{"mcpServers": {"a": %s}}`, server))
	a.run("up")
	a.wantIn(a.run("call", "a__echo", "text=answered"), "answered")
	text, err := os.ReadFile(noted)
	a.check(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	a.check(err)
	browser, err := os.FindProcess(pid)
	a.check(err)
	defer func() { _, _ = browser.Kill(), browser.Release() }()

	a.run("restart", "a")
	a.wantIn(a.run("status"), fmt.Sprintf("left running, as it may be your browser or editor: sleep (pid %d)", pid))
	a.wantIn(strings.Join(strings.Fields(a.run("status", "--json")), ""), fmt.Sprintf(`"spared":[{"pid":%d,"name":"sleep"}]`, pid))
	a.run("down")
	if len(termtest.Running([]string{strconv.Itoa(pid)})) == 0 {
		t.Error("the program ended with the daemon")
	}
}
