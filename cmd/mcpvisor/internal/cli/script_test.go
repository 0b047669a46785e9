package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	testserver.Main()
	testscript.Main(m, map[string]func(){
		"mcpvisor": func() { os.Exit(Main()) },
		"browser":  func() { _ = authtest.Visit(context.Background(), os.Args[1]) },
	})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Vars = append(env.Vars, homeVariables(home)...)
			env.Vars = append(env.Vars, "MCPVISOR_CONFIG=servers.json", "GORACE=atexit_sleep_ms=0", "ESC=\x1b")
			if runtime.GOOS == "darwin" {
				env.Setenv("OWN", filepath.Join(home, "Library/Application Support/mcpvisor"))
			} else {
				env.Setenv("OWN", filepath.Join(home, ".config/mcpvisor"))
			}
			env.Values[stageKey] = &stage{t: t, skip: env.T().Skip, entries: map[string]map[string]any{}}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"server": serverCmd, "hosted": hostedCmd, "exits": exitsCmd, "starts": startsCmd,
			"gone": goneCmd, "crash": crashCmd, "prints": printsCmd, "term": termCmd,
			"daemon": daemonCmd, "eventually": eventuallyCmd, "replaced": replacedCmd,
		},
	})
}

// stage is what one script has set up.
type stage struct {
	t        *testing.T
	entries  map[string]map[string]any
	skip     func(...any)    //nolint:unused,nolintlint // only Windows skips
	terminal *scriptTerminal //nolint:unused,nolintlint // Windows has none
	daemon   int             // its pid
}

func stageOf(ts *testscript.TestScript) *stage { return ts.Value(stageKey).(*stage) }

const stageKey = "stage"

func scriptOf(ts *testscript.TestScript, server string) testserver.Script {
	return testserver.Script{Journal: ts.MkAbs(server + ".journal")}
}

func declare(ts *testscript.TestScript, name string, entry map[string]any) {
	entries := stageOf(ts).entries
	entries[name] = entry
	data, err := json.Marshal(map[string]any{"mcpServers": entries})
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs("servers.json"), data, 0o600))
}

// server NAME [MODE | legacy | FILE.tools | JSON]... adds a child server to
// servers.json. The file has a tool on each line, and the JSON more keys for the entry.
func serverCmd(ts *testscript.TestScript, _ bool, args []string) {
	script, entry := scriptOf(ts, args[0]), map[string]any{}
	for _, arg := range args[1:] {
		switch {
		case arg == "legacy":
			script.Legacy = true
		case strings.HasSuffix(arg, ".tools"):
			script.Tools = strings.Split(strings.TrimSpace(ts.ReadFile(arg)), "\n")
		case strings.HasPrefix(arg, "{"):
			ts.Check(json.Unmarshal([]byte(arg), &entry))
		default:
			script.Modes = append(script.Modes, testserver.Mode(arg))
		}
	}
	server := testserver.Entry(args[0], script)
	extra, _ := entry["env"].(map[string]any)
	for name, value := range extra {
		server.Env[name] = value.(string)
	}
	entry["command"], entry["env"] = server.Command, server.Env
	declare(ts, args[0], entry)
}

// hosted NAME adds a server that needs a login.
func hostedCmd(ts *testscript.TestScript, _ bool, args []string) {
	t := stageOf(ts).t
	declare(ts, args[0], map[string]any{"url": authtest.NewServer(t, authtest.NewIssuer(t), true).URL})
}

// exits CODE ARG... runs mcpvisor.
func exitsCmd(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("mcpvisor", args[1:]...)); ok {
		code = exit.ExitCode()
	}
	expect(ts, "the exit code", strconv.Itoa(code), args[0])
}

// prints TEXT checks the whole of standard output, in which \n is a line break.
func printsCmd(ts *testscript.TestScript, _ bool, args []string) {
	expect(ts, "the output", ts.ReadFile("stdout"), strings.ReplaceAll(args[0], `\n`, "\n"))
}

// replaced FILE OLD NEW prints a file with the first OLD replaced.
func replacedCmd(ts *testscript.TestScript, _ bool, args []string) {
	_, err := io.WriteString(ts.Stdout(), strings.Replace(ts.ReadFile(args[0]), args[1], args[2], 1))
	ts.Check(err)
}

// starts NAME N checks how often a server was started.
func startsCmd(ts *testscript.TestScript, _ bool, args []string) {
	expect(ts, "the number of starts", strconv.Itoa(len(scriptOf(ts, args[0]).Noted("start "))), args[1])
}

// gone NAME checks that a server ran, and that none of its processes is left.
func goneCmd(ts *testscript.TestScript, _ bool, args []string) {
	script := scriptOf(ts, args[0])
	pids := append(script.Noted("start "), script.Noted("helper ")...)
	if left := termtest.Running(pids); len(pids) == 0 || len(left) > 0 {
		ts.Fatalf("of the processes %v, %v are left", pids, left)
	}
}

// crash NAME kills the latest process of a server.
func crashCmd(ts *testscript.TestScript, _ bool, args []string) {
	pids := scriptOf(ts, args[0]).Noted("start ")
	pid, err := strconv.Atoi(pids[len(pids)-1])
	ts.Check(err)
	ts.Check(kill(pid))
}

// daemon up starts the daemon, which ends with the script. daemon kill kills it, and daemon gone checks that it has ended.
func daemonCmd(ts *testscript.TestScript, _ bool, args []string) {
	s := stageOf(ts)
	isGone := func() bool { return len(termtest.Running([]string{strconv.Itoa(s.daemon)})) == 0 }
	switch args[0] {
	case "up":
		ts.Defer(func() { _ = ts.Exec("mcpvisor", "down", "--all") })
		ts.Check(ts.Exec("mcpvisor", "up", "--json"))
		var started struct{ PID int }
		ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &started))
		s.daemon = started.PID
	case "kill":
		ts.Check(kill(s.daemon))
		fallthrough
	case "gone": // it closes its files a moment before it has ended
		if !eventually(isGone) {
			ts.Fatalf("the daemon is still running")
		}
	}
}

// eventually gone NAME waits for the end of a server's processes, and eventually noted NAME LINE for a line in its journal.
func eventuallyCmd(ts *testscript.TestScript, _ bool, args []string) {
	script := scriptOf(ts, args[1])
	holds := func() bool { return len(script.Noted(args[len(args)-1])) > 0 }
	if args[0] == "gone" {
		holds = func() bool {
			return len(termtest.Running(append(script.Noted("start "), script.Noted("helper ")...))) == 0
		}
	}
	if !eventually(holds) {
		ts.Fatalf("it did not come about")
	}
}

func kill(pid int) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return errors.Join(process.Kill(), process.Release())
}

// homeVariables make home the home folder, on every system.
func homeVariables(home string) []string {
	if runtime.GOOS != "windows" {
		return []string{"HOME=" + home}
	}
	return []string{"USERPROFILE=" + home, "APPDATA=" + filepath.Join(home, ".config"), "LOCALAPPDATA=" + filepath.Join(home, ".cache")}
}

// eventually waits long, since only a failure waits it out.
func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

func expect(ts *testscript.TestScript, what, got, want string) {
	if got != want {
		ts.Fatalf("%s is %q, want %q", what, got, want)
	}
}
