//go:build interop && unix

package interop_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

// account is a home folder with a config in it, and so with a daemon of its own.
type account struct {
	t    *testing.T
	home string
}

// newAccount stops the daemon when the test ends.
func newAccount(t *testing.T, servers map[string]entry) account {
	// The path of t.TempDir has the test's name, and may be too long for a socket.
	a := account{t, must(filepath.EvalSymlinks(must(os.MkdirTemp("", "home"))))}
	check(t, os.MkdirAll(filepath.Dir(a.config()), 0o700))
	check(t, os.WriteFile(a.config(), must(json.Marshal(map[string]any{"mcpServers": servers})), 0o600))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if out, err := a.command(ctx, a.home, cli, "down", "--all").CombinedOutput(); err != nil {
			t.Errorf("down: %v\n%s", err, out)
		}
		check(t, os.RemoveAll(a.home))
	})
	return a
}

// command has mcpvisor on its PATH.
func (a account) command(ctx context.Context, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"HOME=" + a.home,
		"PATH=" + filepath.Dir(cli) + ":" + os.Getenv("PATH"),
		"MCPVISOR_CONFIG=" + a.config(),
		"MCPVISOR_NPM_DIR=" + os.Getenv("MCPVISOR_NPM_DIR"),
	}
	return cmd
}

// config is the user's own file, so its servers run in the folder of whoever uses them.
func (a account) config() string { return filepath.Join(a.home, ".config", "mcpvisor", "mcp.json") }

// ask runs a command that must succeed, and reads its JSON.
func ask[T any](a account, args ...string) (answer T) {
	a.t.Helper()
	cmd := a.command(bounded(a.t), a.home, cli, append(args, "--json")...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		a.t.Fatalf("%v: %v\n%s%s", args, err, out, &stderr)
	}
	check(a.t, json.Unmarshal(out, &answer))
	return answer
}

// daemon returns the id of the account's daemon, and those of the processes below it.
func (a account) daemon() (pid int, below []int) {
	pid = ask[struct{ PID int }](a, "up").PID
	if pid <= 1 {
		a.t.Fatalf("up reported the pid %d", pid)
	}
	return pid, descendants(pid)
}

// editor is a TypeScript client that has one connection to mcpvisor connect, for as long as it runs.
type editor struct {
	t *testing.T
	// send does not wait for the result, which reply returns.
	send    func(tool, args string)
	results *bufio.Scanner
}

// openEditor starts one in a folder. It offers servers the root, unless that is "".
func (a account) openEditor(c sdkClient, dir, root string) *editor {
	return a.openEditorOn("connect", c, dir, root)
}

// openEditorOn is openEditor with another command of mcpvisor's as the editor's server.
func (a account) openEditorOn(command string, c sdkClient, dir, root string) *editor {
	plan := must(json.Marshal(map[string]any{"cli": cli, "config": a.config(), "sdk": c.sdk, "modern": c.modern, "root": root, "command": command}))
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	cmd := a.command(ctx, dir, "node", must(filepath.Abs("testdata/daemon/editor.mjs")), string(plan))
	cmd.Stderr = a.t.Output()
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(a.t, cmd.Start())
	a.t.Cleanup(func() {
		defer cancel()
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil {
			a.t.Errorf("the editor on %s: %v", c.name, err)
		}
	})
	send := func(tool, args string) { must(fmt.Fprintf(stdin, `{"name":%q,"arguments":%s}`+"\n", tool, args)) }
	results := bufio.NewScanner(stdout)
	results.Buffer(nil, 16<<20)
	return &editor{t: a.t, send: send, results: results}
}

func (e *editor) reply() *commands.Result {
	e.t.Helper()
	if !e.results.Scan() {
		e.t.Fatal("the editor has ended")
	}
	return commands.NewResult([]byte(e.results.Text()))
}

// text returns the text of a call that must succeed.
func (e *editor) text(tool, args string) string {
	e.t.Helper()
	e.send(tool, args)
	text, err := resultText(e.reply())
	if err != nil {
		e.t.Fatalf("%s %s: %v", tool, args, err)
	}
	return text
}
