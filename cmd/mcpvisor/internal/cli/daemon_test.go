package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// The cases here are about one client's effect on another, and about what the daemon keeps.

// writeServers replaces the config. Each server is the account's test server, with more keys.
func (a *account) writeServers(keys map[string]string) {
	entry := testserver.Entry("", a.script)
	servers := map[string]map[string]any{}
	for name, more := range keys {
		server := map[string]any{"command": entry.Command, "env": entry.Env}
		a.check(json.Unmarshal([]byte("{"+more+"}"), &server))
		servers[name] = server
	}
	text, err := json.Marshal(map[string]any{"mcpServers": servers})
	a.check(err)
	a.writeFile("mcp.json", string(text))
}

func (a *account) writeFile(path, text string) {
	path = filepath.Join(a.home, path)
	a.check(os.MkdirAll(filepath.Dir(path), 0o700))
	a.check(os.WriteFile(path+".new", []byte(text), 0o600))
	a.check(os.Rename(path+".new", path))
}

func (a *account) commandWith(variable string, args ...string) *exec.Cmd {
	cmd := a.command(a.folder("project"), args...)
	cmd.Env = append(cmd.Env, variable)
	return cmd
}

func (a *account) runWith(variable string, args ...string) string {
	a.Helper()
	return a.start(a.commandWith(variable, args...))()
}

// start returns a function that waits for all that the command writes. It fails the test if the command hangs.
func (a *account) start(cmd *exec.Cmd) (wait func() string) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	a.check(cmd.Start())
	a.Cleanup(func() { _ = cmd.Process.Kill() })
	return func() string {
		a.Helper()
		stuck := time.AfterFunc(12*time.Second, func() { _ = cmd.Process.Kill() })
		if _ = cmd.Wait(); !stuck.Stop() {
			a.Fatalf("%v hangs", cmd.Args)
		}
		return out.String()
	}
}

// startDaemon runs one in the foreground, and returns what tells whether it has ended.
func (a *account) startDaemon(flags ...string) (hasEnded func() bool) {
	daemon := a.command(a.home, append([]string{"daemon"}, flags...)...)
	a.check(daemon.Start())
	a.Cleanup(func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
	})
	a.await("the socket", func() bool {
		_, err := os.Stat(filepath.Join(a.home, ".mcpvisor", "daemon.sock"))
		return err == nil
	})
	return func() bool { return len(termtest.Running([]string{fmt.Sprint(daemon.Process.Pid)})) == 0 }
}

// upWith runs up in a folder, on another config than the account's own.
func (a *account) upWith(dir, config string) {
	a.Helper()
	up := a.command(dir, "up")
	up.Args[len(up.Args)-1] = config // the value of -c
	a.check(up.Run())
}

func (a *account) awaitServer(name string) {
	a.Helper()
	a.await("the reload", func() bool { return !strings.Contains(a.run("status", name), "unknown server") })
}

const inheritsStage = `"inheritEnv": ["STAGE"]`

func TestACommandRunsWithItsOwnVariablesThoughAnotherCameBetween(t *testing.T) {
	a := newAccount(t)
	a.writeServers(map[string]string{"a": inheritsStage + `, "stateless": true`})
	a.run("up")
	slow := a.commandWith("STAGE=test", "call", "a__env", "-")
	arguments, err := slow.StdinPipe()
	a.check(err)
	wait := a.start(slow)
	a.await("the first command's server", func() bool { return strings.Contains(a.run("status"), "connected") })
	a.wantIn(a.runWith("STAGE=live", "call", "a__env"), "STAGE=live")
	_, _ = io.WriteString(arguments, "{}")
	a.check(arguments.Close())
	a.wantIn(wait(), "STAGE=test")
}

func TestCommandsAtOnceEachRunWithTheirOwnVariables(t *testing.T) {
	a := newAccount(t)
	a.writeServers(map[string]string{"a": inheritsStage + `, "stateless": true`})
	a.run("up")
	var waits []func() string
	for i := range 6 {
		waits = append(waits, a.start(a.commandWith(fmt.Sprint("STAGE=", i), "call", "a__env")))
	}
	for i, wait := range waits {
		a.wantIn(wait(), fmt.Sprint("STAGE=", i))
	}
}

func TestAReloadGivesNoServerTheVariablesOfAnothersCommand(t *testing.T) {
	a := newAccount(t)
	a.writeServers(map[string]string{"a": inheritsStage, "b": ""})
	a.run("up")
	a.runWith("STAGE=test", "call", "a__write", "key=first")
	a.run("call", "b__echo")
	a.writeServers(map[string]string{"a": inheritsStage, "b": "", "c": ""})
	a.awaitServer("c")
	a.runWith("STAGE=test", "call", "a__write", "key=second")
	if got := a.script.Noted("write "); !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("the server ran %v", got)
	}
}

func TestOneProjectsEnvFileRestartsNoOthersServer(t *testing.T) {
	a := newAccount(t)
	const readsEnvFile = `"envFile": "${workspaceFolder}/.env"`
	a.writeServers(map[string]string{"a": readsEnvFile})
	a.writeFile("one/.env", "STAGE=1\n")
	a.writeFile("two/.env", "STAGE=2\n")
	first := a.launch("one", false)
	first.reply()
	second := a.launch("two", false)
	a.wantIn(second.call("env", ""), "STAGE=2")
	second.call("write", `{"key":"1"}`)

	a.writeFile("one/.env", "STAGE=1\nMORE=1\n")
	a.await("the new variables", func() bool { return strings.Contains(first.call("env", ""), "MORE=1") })
	a.writeServers(map[string]string{"a": readsEnvFile, "b": ""})
	a.awaitServer("b")
	a.wantIn(second.call("write", `{"key":"2"}`), `"text":"2"`)
}

func TestASavedConfigHoldsWhenItsFirstClientsPathIsGone(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("symlinks need a privilege")
	}
	a := newAccount(t)
	link := filepath.Join(a.home, "link.json")
	a.check(os.Symlink("mcp.json", link))
	a.upWith(a.folder("project"), link)
	e := a.launch("project", false)
	a.wantIn(e.call("echo", `{"text":"hi"}`), `"text":"hi"`)
	a.check(os.Remove(link))
	a.writeServers(map[string]string{"a": `"denyTools": ["echo"]`})
	a.await("the denial", func() bool { return strings.Contains(e.call("echo", ""), `"error"`) })
}

func TestASharedServerIsNotBlockedByAClientThatCannotReadIt(t *testing.T) {
	a := newAccount(t)
	a.writeServers(map[string]string{"a": `"shared": true, "args": ["${STAGE}"]`})
	a.run("up")
	a.wantIn(a.runWith("STAGE=test", "call", "a__echo", "text=hello"), "hello")
}

func TestAnEditorIsToldOfASecondLoss(t *testing.T) {
	inBothEras(t, func(a *account, e *editor) {
		e.call("write", `{"key":"1"}`)
		e.startCall("write", `{"key":"2","ms":60000}`)
		a.await("the write", func() bool { return len(a.script.Noted("write ")) == 2 })
		a.killDaemon()
		a.wantIn(e.reply(), "may or may not have run")
		a.wantIn(e.call("write", `{"key":"3"}`), `"text":"3"`)
		a.killDaemon()
		a.await("the next daemon", func() bool { return strings.Contains(a.run("history"), "no calls") })
		a.wantIn(e.call("write", `{"key":"4"}`), "restarted blank")
	})
}

func TestAShellThatMovesDuringACallIsToldOfItsLoss(t *testing.T) {
	a := newAccount(t)
	a.run("up")
	a.run("call", "a__write", "key=1")
	wait := a.start(a.command(a.folder("project"), "call", "a__sleep", "ms=1500"))
	a.await("the read", func() bool { return len(a.script.Noted(wire.CallTool)) == 2 })
	a.run("tools", "--root", a.folder("other")) // other roots need another runtime
	wait()
	a.run("down")
	a.wantIn(a.run("call", "a__write", "key=2"), "restarted blank")
}

func TestAnUnfinishedSaveInOneProjectHoldsUpNoCommand(t *testing.T) {
	a := newAccount(t)
	hasEnded := a.startDaemon()
	const readsEnvFile = `"envFile": "${workspaceFolder}/.env"`
	a.writeServers(map[string]string{"a": readsEnvFile})
	a.writeFile("one/.env", "STAGE=1\n")
	a.launch("one", false).call("echo", "")
	unfinished, err := os.Create(filepath.Join(a.home, "one", ".env"))
	a.check(err)
	defer unfinished.Close()
	a.writeServers(map[string]string{"a": readsEnvFile, "b": ""})
	time.Sleep(time.Second) // nothing shows that the reload has begun
	a.wantIn(a.start(a.command(a.home, "status"))(), "connected")
	a.start(a.command(a.home, "down"))()
	a.await("the daemon's end", hasEnded)
}

func TestAConfigIsForgottenWhileAnotherIsKeptUp(t *testing.T) {
	a := newAccount(t)
	a.startDaemon("--idle", "3s")
	a.writeFile("kept.json", `{"mcpServers": {}}`)
	a.upWith(a.home, "kept.json")
	e := a.launch("project", false)
	e.reply()
	a.check(e.in.Close())
	time.Sleep(7 * time.Second) // to ask sooner would be to use it
	a.wantIn(a.run("history"), "nothing runs")
}

func TestFollowingLogsEndsWithTheirConfig(t *testing.T) {
	a := newAccount(t)
	a.writeFile("kept.json", `{"mcpServers": {}}`)
	a.upWith(a.home, "kept.json")
	a.launch("project", false).call("echo", "")
	logs := a.command(a.home, "logs", "-f", "a")
	out, err := logs.StdoutPipe()
	a.check(err)
	a.check(logs.Start())
	defer time.AfterFunc(10*time.Second, func() { _ = logs.Process.Kill() }).Stop()
	_, err = out.Read(make([]byte, 1))
	a.check(err)
	a.run("down")
	_, _ = io.Copy(io.Discard, out)
	a.check(logs.Wait())
}

func TestExpiredMarksAreRemoved(t *testing.T) {
	a := newAccount(t)
	marks := filepath.Join(a.home, ".mcpvisor", "sessions")
	a.writeFile(".mcpvisor/sessions/old.json", `{"version":1,"written":["a"]}`)
	a.writeFile(".mcpvisor/sessions/new.json", `{"version":1,"written":["a"]}`)
	a.check(os.Chtimes(filepath.Join(marks, "old.json"), time.Time{}, time.Now().AddDate(0, 0, -8)))
	a.startDaemon("--idle", "3s")
	a.await("the removal", func() bool {
		left, _ := os.ReadDir(marks)
		return len(left) == 1 && left[0].Name() == "new.json"
	})
}

func TestWhatAServerSaysIsNotInTheDaemonsLog(t *testing.T) {
	a := newAccount(t)
	a.script.Tools = []string{`{"name":"notify","inputSchema":{"type":"object"}}`}
	a.writeConfig("")
	a.run("up")
	a.run("call", "a__notify", `{"method": "notifications/message", "text": "{\"level\":\"error\",\"data\":\"disk full\"}"}`)
	a.await("the message", func() bool { return strings.Contains(a.run("logs", "a"), "disk full") })
	a.run("down")
	if log, err := os.ReadFile(filepath.Join(a.home, ".mcpvisor", "daemon.log")); err != nil || len(log) > 0 {
		t.Errorf("it has %q (%v)", log, err)
	}
}

func TestClientsWithAndWithoutTheRuntimeFolderStartOneDaemon(t *testing.T) {
	a := newAccount(t)
	var waits []func() string
	for _, dir := range []string{"", a.folder("run"), "", a.folder("run")} {
		waits = append(waits, a.start(a.commandWith("XDG_RUNTIME_DIR="+dir, "up", "--json")))
	}
	for _, wait := range waits {
		a.wantIn(wait(), "pid")
	}
	a.runWith("XDG_RUNTIME_DIR="+a.folder("run"), "down", "--all")
	_, notAtHome := os.Stat(filepath.Join(a.home, ".mcpvisor", "daemon.log"))
	_, notInRuntime := os.Stat(filepath.Join(a.home, "run", "mcpvisor", "daemon.log"))
	if notAtHome == nil && notInRuntime == nil {
		t.Error("a daemon was started in each folder")
	}
}

func TestEachClientGoesThroughItsOwnProxy(t *testing.T) {
	a := newAccount(t)
	a.writeFile("mcp.json", `{"mcpServers": {"a": {"type": "http", "url": "http://mcp.invalid/mcp"}}}`)
	var used sync.Map
	proxy := func(name string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			used.Store(name, true)
			w.WriteHeader(http.StatusBadGateway)
		}))
		t.Cleanup(server.Close)
		return "HTTP_PROXY=" + server.URL
	}
	a.runWith(proxy("the first's"), "up")
	a.runWith(proxy("its own"), "tools")
	if _, ok := used.LoadAndDelete("its own"); !ok {
		t.Error("the command did not use its own proxy")
	}
	for name := range used.Range {
		t.Errorf("the command used %s proxy", name)
	}
}

func TestAnEditorIsToldOfTheLossOfAWriteThatItCancelled(t *testing.T) {
	a := newAccount(t)
	e := a.launch("project", false)
	e.call("echo", "")
	e.startCall("write", `{"key":"1","ms":60000}`)
	a.await("the write", func() bool { return len(a.script.Noted("write ")) == 1 })
	e.write(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, e.lastID))
	a.await("the call's end", func() bool { return strings.Contains(a.run("history"), "a__write") })
	a.killDaemon()
	e.nextOf(wire.ToolsChanged)
	a.wantIn(e.call("write", `{"key":"2"}`), "restarted blank")
}
