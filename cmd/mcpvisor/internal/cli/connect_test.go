package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// account is a home folder with a user-level config of one server, "a".
type account struct {
	*testing.T
	home   string
	script testserver.Script
}

func newAccount(t *testing.T) *account {
	t.Parallel()
	return newSerialAccount(t)
}

func newSerialAccount(t *testing.T) *account {
	home, err := os.MkdirTemp("", "home") // some tests use the socket, which needs a short path
	a := &account{t, home, testserver.Script{Legacy: true, Journal: filepath.Join(home, "journal")}}
	a.check(err)
	t.Cleanup(func() {
		_ = a.command(home, "down", "--all").Run()
		_ = os.RemoveAll(home)
	})
	a.writeConfig("")
	return a
}

func (a *account) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a *account) writeConfig(moreKeys string) {
	entry := testserver.Entry("a", a.script)
	entry.Env["FOLDER"] = "${workspaceFolder}"
	server, err := json.Marshal(map[string]any{"command": entry.Command, "env": entry.Env})
	a.check(err)
	a.check(os.WriteFile(filepath.Join(a.home, "mcp.json"), fmt.Appendf(nil, `{"mcpServers": {"a": %s}%s}`, server, moreKeys), 0o600))
}

func (a *account) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("mcpvisor", append(args, "-c", filepath.Join(a.home, "mcp.json"))...)
	cmd.Dir, cmd.Env = dir, append(homeVariables(a.home), "PATH="+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (a *account) folder(name string) string {
	dir := filepath.Join(a.home, name)
	a.check(os.MkdirAll(dir, 0o700))
	return dir
}

// run returns all that a command writes, whatever its exit code.
func (a *account) run(args ...string) string {
	out, _ := a.command(a.folder("project"), args...).CombinedOutput()
	return string(out)
}

func (a *account) killDaemon() {
	var daemon struct{ PID int }
	a.check(json.Unmarshal([]byte(a.run("up", "--json")), &daemon))
	a.check(kill(daemon.PID))
	a.await("the daemon's end", func() bool { return len(termtest.Running([]string{strconv.Itoa(daemon.PID)})) == 0 })
}

func (a *account) await(what string, holds func() bool) {
	a.Helper()
	if !eventually(holds) {
		a.Fatalf("%s did not come", what)
	}
}

func (a *account) wantIn(got, want string) {
	a.Helper()
	if !strings.Contains(got, want) {
		a.Fatalf("%q is not in %s", want, got)
	}
}

// editor is a client on a connect process.
type editor struct {
	*account
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Scanner
	lastID int
	// meta is what a modern editor adds to its requests.
	meta string
}

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}},`

// launch does not wait for the daemon.
func (a *account) launch(folder string, modern bool) *editor {
	e := &editor{account: a, cmd: a.command(a.folder(folder), "connect")}
	var err error
	e.in, err = e.cmd.StdinPipe()
	a.check(err)
	out, err := e.cmd.StdoutPipe()
	a.check(err)
	e.out = bufio.NewScanner(out)
	a.check(e.cmd.Start())
	stuck := time.AfterFunc(time.Minute, func() { _ = e.cmd.Process.Kill() })
	a.Cleanup(func() {
		stuck.Stop()
		_ = e.cmd.Process.Kill()
		_ = e.cmd.Wait()
	})
	if modern {
		e.meta = modernMeta
		return e
	}
	e.send(wire.Initialize, `"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}},"clientInfo":{"name":"vim","version":"1"}`)
	e.write(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return e
}

func (e *editor) write(line string) {
	_, err := io.WriteString(e.in, line+"\n")
	e.check(err)
}

// send takes the members of the params.
func (e *editor) send(method, members string) {
	e.lastID++
	e.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, e.lastID, method, strings.TrimSuffix(e.meta+members, ",")))
}

// next passes over messages until one is wanted.
func (e *editor) next(wanted func(wire.Message) bool) wire.Message {
	e.Helper()
	for e.out.Scan() {
		m, err := wire.Parse(slices.Clone(e.out.Bytes()))
		if err != nil || strings.Contains(e.out.Text(), `"mcpvisor/`) || strings.Contains(e.out.Text(), "mcpvisor-replay") {
			e.Fatalf("the editor got %s", e.out.Text())
		}
		if wanted(m) {
			return m
		}
	}
	e.Fatal("connect has ended")
	return wire.Message{}
}

func (e *editor) nextOf(method string) wire.Message {
	e.Helper()
	return e.next(func(m wire.Message) bool { return m.Method == method })
}

// reply returns the line that answers the last request.
func (e *editor) reply() string {
	e.Helper()
	e.next(func(m wire.Message) bool { return m.IsReply() && string(m.ID) == strconv.Itoa(e.lastID) })
	return e.out.Text()
}

func (e *editor) startCall(tool, arguments string) {
	e.send(wire.CallTool, fmt.Sprintf(`"name":"a__%s","arguments":%s`, tool, cmp.Or(arguments, "{}")))
}

func (e *editor) call(tool, arguments string) string {
	e.Helper()
	e.startCall(tool, arguments)
	return e.reply()
}

func inBothEras(t *testing.T, test func(a *account, e *editor)) {
	for name, modern := range map[string]bool{"legacy": false, "modern": true} {
		t.Run(name, func(t *testing.T) {
			a := newAccount(t)
			test(a, a.launch("project", modern))
		})
	}
}

func TestTwentyEditorsStartOneDaemonAndShareAServer(t *testing.T) {
	a := newAccount(t)
	var editors []*editor
	for range 20 {
		editors = append(editors, a.launch("project", false))
	}
	for _, e := range editors {
		e.startCall("echo", `{"text":"hi"}`)
	}
	for _, e := range editors {
		a.wantIn(e.reply(), `"text":"hi"`)
	}
	a.wantIn(a.run("status"), "used by 20 sessions")
	if running := termtest.Running(a.script.Noted("start ")); len(running) != 1 {
		t.Errorf("the server runs as %v", running)
	}
	if _, err := os.Stat(filepath.Join(a.home, ".mcpvisor", "daemon.log.1")); err == nil {
		t.Error("a second daemon was started")
	}
}

func TestEachEditorGetsItsOwnFolder(t *testing.T) {
	a := newAccount(t)
	for _, folder := range []string{"one", "two"} {
		a.wantIn(a.launch(folder, false).call("env", ""), "FOLDER="+strings.ReplaceAll(a.folder(folder), `\`, `\\`))
	}
	a.wantIn(a.run("history"), "vim #2 in "+a.folder("two"))
}

func TestTenEditorsEachKeepTheirState(t *testing.T) {
	a := newAccount(t)
	var editors []*editor
	for range 10 {
		editors = append(editors, a.launch("project", false))
	}
	for range 2 {
		for _, e := range editors {
			a.wantIn(e.call("write", `{"key":"k"}`), `"text":"k"`)
		}
	}
}

func TestAnEditorsInstanceEndsWithIt(t *testing.T) {
	a := newAccount(t)
	e := a.launch("project", false)
	e.startCall("write", `{"key":"k","ms":100}`)
	a.check(e.in.Close())
	a.wantIn(e.reply(), `"text":"k"`)
	a.await("the server's end", func() bool { return len(termtest.Running(a.script.Noted("start "))) == 0 })
}

func TestAnEditorIsToldOnceOfStateThatDiedWithTheDaemon(t *testing.T) {
	inBothEras(t, func(a *account, e *editor) {
		a.wantIn(e.call("write", `{"key":"1"}`), `"text":"1"`)
		a.killDaemon()
		a.await("the next daemon", func() bool { return strings.Contains(a.run("history"), "no calls") })
		a.wantIn(e.call("write", `{"key":"2"}`), "restarted blank")
		a.wantIn(e.call("write", `{"key":"3"}`), `"text":"3"`)
		if got := a.script.Noted("write "); !slices.Equal(got, []string{"1", "3"}) {
			a.Errorf("the server ran %v", got)
		}
	})
}

func TestACallThatDiesWithTheDaemonDoesNotRunTwice(t *testing.T) {
	inBothEras(t, func(a *account, e *editor) {
		e.startCall("write", `{"key":"1","ms":60000}`)
		a.await("the write", func() bool { return len(a.script.Noted("write ")) == 1 })
		a.killDaemon()
		a.wantIn(e.reply(), "may or may not have run")
		a.wantIn(e.call("write", `{"key":"2"}`), `"text":"2"`)
		if got := a.script.Noted("write "); !slices.Equal(got, []string{"1", "2"}) {
			a.Errorf("the server ran %v", got)
		}
	})
}

func TestALateAnswerIsNotTakenForTheNextDaemonsQuestion(t *testing.T) {
	a := newAccount(t)
	e := a.launch("project", false)
	e.startCall("ask", `{"text":"Keep it?"}`)
	old := e.nextOf(wire.Elicit)
	a.killDaemon()
	a.wantIn(string(e.nextOf(wire.Cancelled).Params), string(old.ID))
	e.nextOf(wire.ToolsChanged)

	e.startCall("ask", `{"text":"Erase it?"}`)
	asked := e.nextOf(wire.Elicit) // so the editor's capabilities have been carried over
	e.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"accept","content":{"name":"Ada"}}}`, old.ID))
	e.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"action":"decline"}}`, asked.ID))
	a.wantIn(e.reply(), "decline")
}

func TestASubscriptionOutlastsTheDaemon(t *testing.T) {
	a := newAccount(t)
	e := a.launch("project", true)
	e.send(wire.Listen, `"notifications":{"toolsListChanged":true}`)
	e.nextOf(wire.ListenAcknowledged)
	a.killDaemon()
	a.wantIn(string(e.nextOf(wire.ToolsChanged).Params), `subscriptionId":1`)
}

func TestAfterDownAnEditorStartsTheDaemonOnlyWithARequest(t *testing.T) {
	a := newAccount(t)
	e := a.launch("project", false)
	e.call("write", `{"key":"1"}`)
	a.run("down")
	a.wantIn(a.run("history"), "nothing runs")
	a.wantIn(e.call("write", `{"key":"2"}`), "restarted blank")
}

func TestAnEditorsProfileHolds(t *testing.T) {
	a := newAccount(t)
	const rules = `, "authorization": {"profiles": {"p": {"servers": ["a"], "tools": [%q]}}, "callers": [{"local": true, "profile": "p"}]}`
	a.writeConfig(fmt.Sprintf(rules, "a__echo"))
	e := a.launch("project", false)
	a.wantIn(e.call("echo", `{"text":"hi"}`), `"text":"hi"`)
	a.wantIn(e.call("write", `{"key":"1"}`), `"error"`)
	a.writeConfig(fmt.Sprintf(rules, "a__write"))
	a.await("the new profile", func() bool { return strings.Contains(e.call("echo", ""), `"error"`) })
}

func TestConnectSaysWhyItCannotServe(t *testing.T) {
	a := newAccount(t)
	a.writeConfig(", nonsense")
	e := a.launch("project", false)
	a.wantIn(e.reply(), "mcp.json")
	if _ = e.cmd.Wait(); e.cmd.ProcessState.ExitCode() != exitUsage {
		t.Errorf("it ended with %v", e.cmd.ProcessState)
	}
}

func TestADaemonOfAnotherVersionIsNotReplacedUnasked(t *testing.T) {
	a := newSerialAccount(t)
	t.Setenv("XDG_RUNTIME_DIR", "")
	for _, variable := range homeVariables(a.home) { // so that this process dials the account's daemon
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	a.run("up")
	ask := func(op, more string) string {
		conn, err := control.Dial(control.DaemonSocket)
		a.check(err)
		defer conn.Close()
		config, err := filepath.EvalSymlinks(filepath.Join(a.home, "mcp.json"))
		a.check(err)
		fmt.Fprintf(conn, `{"version":"v99","op":%q,"config":[%q],"workspace":{"files":[%[2]q],"dir":%q}%s}`+"\n", op, config, a.folder("project"), more)
		line, _ := bufio.NewReader(conn).ReadString('\n')
		return line
	}
	for _, op := range []string{"up", "status", "connect"} {
		a.wantIn(ask(op, ""), "this command is v99; `mcpvisor down --all` stops it")
	}
	a.wantIn(ask("connect", `,"editor":{"name":"vim","resumed":true}`), `{"last":true}`)
	ask("down", "")
	a.wantIn(a.run("history"), "nothing runs")
}

func TestAnotherAccountsFolderIsRefused(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder away")
	}
	a := newAccount(t)
	dir := a.folder(".mcpvisor")
	socket, err := net.Listen("unix", filepath.Join(dir, "daemon.sock"))
	a.check(err)
	defer socket.Close()
	a.check(os.Chown(dir, 12345, 12345))
	for _, command := range []string{"up", "status", "tools"} {
		a.wantIn(a.run(command), "belongs to another account (uid 12345)")
	}
}

func TestAnIdleDaemonEndsUnlessItWasAskedFor(t *testing.T) {
	a := newAccount(t)
	outlastsItsLimit := func(hasEnded func() bool) {
		t.Helper()
		time.Sleep(4500 * time.Millisecond)
		if hasEnded() {
			t.Fatal("the daemon has ended")
		}
	}
	hasEnded := a.startDaemon("--idle", "3s")
	e := a.launch("project", false)
	outlastsItsLimit(hasEnded)
	a.check(e.in.Close())
	a.await("the daemon's end", hasEnded)

	hasEnded = a.startDaemon("--idle", "3s")
	a.run("up")
	outlastsItsLimit(hasEnded)
}

func TestOneDaemonIsFoundWithAndWithoutTheRuntimeFolder(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no runtime folder")
	}
	a := newAccount(t)
	up := a.command(a.folder("project"), "up")
	up.Env = append(up.Env, "XDG_RUNTIME_DIR="+a.folder("run"))
	a.check(up.Run())
	_, err := os.Stat(filepath.Join(a.home, "run", "mcpvisor", "daemon.sock"))
	a.check(err)
	a.wantIn(a.run("history"), "no calls")
}

func TestALongPathWorksOnLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse it")
	}
	a := newAccount(t)
	a.home = a.folder(strings.Repeat("long", 30))
	a.writeConfig("")
	defer a.run("down")
	a.run("up")
	a.wantIn(a.run("history"), "no calls")
}

func TestCommandsLookIntoARunningServe(t *testing.T) {
	a := newAccount(t)
	serve := a.command(a.folder("project"), "serve", "--http", "127.0.0.1:0")
	log, err := serve.StderrPipe()
	a.check(err)
	a.check(serve.Start())
	defer func() {
		if serve.Process.Signal(syscall.SIGTERM) != nil { // Windows has no such signal
			_ = serve.Process.Kill()
		}
		_ = serve.Wait()
	}()
	var url string
	for lines := bufio.NewScanner(log); url == "" && lines.Scan(); {
		url = regexp.MustCompile(`http://\S+/mcp`).FindString(lines.Text())
	}
	web := &http.Client{Transport: &http.Transport{}}
	defer web.CloseIdleConnections()
	client := mcp.NewClient(&mcp.Implementation{Name: "emacs", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: web}, nil)
	a.check(err)
	defer session.Close()
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "a__write", Arguments: map[string]string{"key": "k"}})
	a.check(err)

	starts := len(a.script.Noted("start "))
	a.wantIn(a.run("status"), "holds the state of")
	a.wantIn(a.run("history"), "emacs")
	a.wantIn(a.run("logs", "a"), "connected")
	if now := len(a.script.Noted("start ")); now != starts {
		t.Errorf("looking has started %d servers", now-starts)
	}
	a.wantIn(a.run("restart", "a"), "(restart)")
}
