package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/sandbox"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func confinedEntry(t *testing.T, box config.Sandbox) config.Server {
	if err := sandbox.Available(); err != nil {
		t.Skip(err)
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	entry := testserver.Entry("s", testserver.Script{})
	entry.Sandbox = &box
	return entry
}

func childVariable(t *testing.T, v *supervisor.View, name string) string {
	t.Helper()
	res, err := v.Call(t.Context(), "s__env", nil)
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut("\n"+res.Text(), "\n"+name+"=")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func wantInProc(t *testing.T, rt *supervisor.Runtime, file, pattern string) {
	t.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", statusOf(t, rt, "s").PID, file))
	if !regexp.MustCompile(pattern).Match(content) {
		t.Errorf("%s lacks %s: %v\n%s", file, pattern, err, content)
	}
}

func wantCause(t *testing.T, b *supervisor.Builder, want string) {
	t.Helper()
	if s := statusOf(t, spawn(t, b), "s"); s.Cause == nil || !strings.Contains(s.Cause.Error(), want) {
		t.Errorf("got the cause %v after %q, want %q", s.Cause, s.Stderr, want)
	}
}

func TestUsersDoNotShareASandboxsFolders(t *testing.T) {
	entry := confinedEntry(t, config.Sandbox{})
	entry.Stateless = true
	rt := spawnServers(t, entry)
	seen := map[string]bool{}
	for _, user := range []string{"alice", "bob", "carol"} {
		for _, name := range []string{"TMPDIR", "npm_config_cache"} {
			seen[childVariable(t, rt.User(user), name)] = true
		}
	}
	if len(seen) != 6 {
		t.Errorf("three users have the folders %v", seen)
	}
	temp := childVariable(t, rt.User("alice"), "TMPDIR")
	_ = rt.Close()
	if _, err := os.Stat(temp); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the temporary folder outlives its server: %v", err)
	}
}

func TestAUsersWritableFolderIsMade(t *testing.T) {
	dir := t.TempDir()
	rt := spawnServers(t, confinedEntry(t, config.Sandbox{Write: []string{dir + "/${user.id}"}}))
	childVariable(t, rt.User("alice"), "TMPDIR")
	if _, err := os.Stat(dir + "/alice"); err != nil {
		t.Error(err)
	}
}

func TestSessionsWithOtherSandboxesShareNoInstance(t *testing.T) {
	entry := confinedEntry(t, config.Sandbox{})
	entry.Stateless = true
	rt := spawnServers(t, entry)
	var folders []string
	for i, network := range []bool{false, false, true} {
		entry.Sandbox = &config.Sandbox{Network: network}
		session := rt.Session(fmt.Sprint(i))
		if err := session.UseEntries(t.Context(), entry); err != nil {
			t.Fatal(err)
		}
		folders = append(folders, childVariable(t, session, "TMPDIR"))
	}
	if folders[0] != folders[1] || folders[1] == folders[2] {
		t.Errorf("the sessions have the folders %q", folders)
	}
}

func TestAChangedSandboxOrFileLimitRestartsTheServer(t *testing.T) {
	entry, file := confinedEntry(t, config.Sandbox{}), filepath.Join(t.TempDir(), "mcp.json")
	write := func(extra string) {
		saveFile(t, file, fmt.Sprintf(`{"servers":{"s":{"command":%q,"env":{"MCPVISOR_TEST_SERVER":"{}"}%s}}}`, entry.Command, extra))
	}
	write("")
	rt := spawn(t, supervisor.MCP().FromJSONFiles(file))
	for _, extra := range []string{`,"sandbox":true`, `,"sandbox":{"network":true}`, `,"sandbox":{"network":true},"limits":{"openFiles":77}`} {
		before := statusOf(t, rt, "s").PID
		write(extra)
		if _, err := rt.Reload(t.Context()); err != nil || statusOf(t, rt, "s").PID == before {
			t.Fatalf("%s: %v, with the status %+v", extra, err, statusOf(t, rt, "s"))
		}
		wantInProc(t, rt, "status", `NoNewPrivs:\s+1`)
	}
	wantInProc(t, rt, "limits", `open files +77 +77 `)

	// A slip elsewhere in the entry must not leave the network open.
	write(`,"sandbox":true,"args":["${NOT_SET_ANYWHERE}"]`)
	_, _ = rt.Reload(t.Context())
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnavailable)
}

func TestOnPrepareCannotDropASandbox(t *testing.T) {
	rebuild := func(_ context.Context, s config.Server) (config.Server, error) {
		return config.Server{Command: s.Command, Env: s.Env}, nil
	}
	rt := spawn(t, supervisor.MCP().WithServers(confinedEntry(t, config.Sandbox{})).OnPrepare(rebuild))
	wantInProc(t, rt, "status", `NoNewPrivs:\s+1`)
}

func TestASandboxSaysWhyItsServerDoesNotRun(t *testing.T) {
	dir := t.TempDir()
	entry := confinedEntry(t, config.Sandbox{Read: []string{dir}})
	wantCause(t, supervisor.MCP().WithServers(entry).WithTokenStore(oauth.NewFileStore(dir+"/tokens"), ""), "would open "+dir+"/tokens")

	entry.Command, entry.Args, entry.Cwd = "sh", []string{"-c", `echo >"$(pwd)/log"`}, dir
	wantCause(t, supervisor.MCP().WithServers(entry), `may have refused "`+dir+`/log"`)
}

func TestOnExecChangesTheCommand(t *testing.T) {
	hook := func(ctx context.Context, server string, cmd *exec.Cmd) error {
		cmd.Env = append(cmd.Env, "WHOSE=nobody's", "WHOSE="+server+" of "+commands.OwnerOf(ctx).User)
		cmd.SysProcAttr = &syscall.SysProcAttr{}
		return nil
	}
	rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", script(t))).OnExec(hook))
	pid := statusOf(t, rt, "s").PID
	wantInProc(t, rt, "stat", fmt.Sprintf(`\) . \d+ %d %d `, pid, pid)) // it still leads its group and session
	if got := childVariable(t, rt.User("alice"), "WHOSE"); got != "s of alice" {
		t.Errorf("the child has WHOSE=%s", got)
	}
}

func TestOnExecGivesAConfinedServerAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can change the user")
	}
	entry := confinedEntry(t, config.Sandbox{})
	entry.Command, entry.Cwd = "sh", "/"
	entry.Args = []string{"-c", `id -u >"$TMPDIR/id" && read id <"$TMPDIR/id" && test "$id" = 65534 && exit 42`}
	hook := func(_ context.Context, _ string, cmd *exec.Cmd) error {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
		return nil
	}
	wantCause(t, supervisor.MCP().WithServers(entry).OnExec(hook), "code 42")
}

func TestOnExecCannotBreakTheTreeUnnoticed(t *testing.T) {
	for want, change := range map[string]func(*exec.Cmd) error{
		"a standard stream": func(c *exec.Cmd) error { c.Stderr = os.Stderr; return nil },
		"a process group":   func(c *exec.Cmd) error { c.SysProcAttr.Setpgid = true; return nil },
		"Pdeathsig":         func(c *exec.Cmd) error { c.SysProcAttr.Pdeathsig = syscall.SIGKILL; return nil },
		"clone flags":       func(c *exec.Cmd) error { c.SysProcAttr.Cloneflags = syscall.CLONE_PARENT; return nil },
		"Args[0]":           func(c *exec.Cmd) error { c.Args = nil; return nil },
		"only the runtime":  (*exec.Cmd).Start,
		"no cgroup":         func(*exec.Cmd) error { return errors.New("no cgroup") },
		"a bug":             func(*exec.Cmd) error { panic("a bug") },
	} {
		hook := func(_ context.Context, _ string, cmd *exec.Cmd) error { return change(cmd) }
		wantCause(t, supervisor.MCP().WithServers(testserver.Entry("s", script(t))).OnExec(hook), want)
	}
}

func TestAConfinedServerIsReplacedWithNoCallLostAndNoFolderLeft(t *testing.T) {
	entry, temp := confinedEntry(t, config.Sandbox{}), t.TempDir()
	t.Setenv("TMPDIR", temp)
	server := leaky(testserver.Script{}, config.Limits{Processes: 1, OpenFiles: 100})
	server.Sandbox, server.Stateless = entry.Sandbox, true
	rt := spawnServers(t, server)
	inFlight := startCall(t.Context(), rt, "s__fork", args(`{"steps":1,"ms":2000}`))
	waitUntilDue(t, rt)
	mustEcho(t, rt, "s")
	if _, err := inFlight.Wait(); err != nil {
		t.Errorf("the call in flight: %v", err)
	}
	waitEnd(t, rt, commands.EndedByProcesses)
	if folders, _ := os.ReadDir(temp); len(folders) != 1 {
		t.Errorf("one instance runs, and the temporary folders are %v", folders)
	}
}
