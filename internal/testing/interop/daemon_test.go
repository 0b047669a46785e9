//go:build interop && unix

package interop_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
)

func TestAShellScriptDrivesABrowserThroughTheDaemon(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><h1>The %s page</h1><a href="/second">Onward</a>`, filepath.Base(r.URL.Path))
	}))
	defer site.Close()
	a := newAccount(t, map[string]entry{"browser": playwright(t)})
	project := folder(t, "project")

	script := a.command(bounded(t), project, "sh", must(filepath.Abs("testdata/daemon/browse.sh")))
	script.Env = append(script.Env, "SITE="+site.URL)
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("the script: %v\n%s", err, out)
	}
	for file, want := range map[string]string{
		"first.txt":       "The first page",
		"clicked.txt":     "The second page",
		"other-blank.txt": "about:blank",
		"other.txt":       "The elsewhere page",
		"last.txt":        "The second page",
	} {
		wantText(t, readFile(project, file), want)
	}

	// Chromium leaves its server's process group, and must end all the same.
	killDaemon(a, "chromium")
	out, err := a.command(bounded(t), project, cli, "call", "browser__browser_navigate", "url="+site.URL).CombinedOutput()
	if err == nil {
		t.Error("the session's next write ran on a blank browser")
	}
	wantText(t, string(out), "restarted blank")
}

func TestEditorsKeepTheirFoldersAndConnectionsWhenTheDaemonIsKilled(t *testing.T) {
	for _, test := range []struct {
		name    string
		clients [2]sdkClient
		// byRoots says that the server learns its folder from its client, and not from its entry.
		byRoots bool
	}{
		{"by the working folder", [2]sdkClient{sdkClients[0], sdkClients[2]}, false},
		{"by roots", [2]sdkClient{sdkClients[1], sdkClients[0]}, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			files := entry{Command: npmProgram("mcp-server-filesystem"), Args: []string{"."}}
			if test.byRoots {
				files.Cwd = folder(t, "neutral")
			}
			a := newAccount(t, map[string]entry{"files": files})
			var projects []project
			for i, client := range test.clients {
				dir, root := folder(t, fmt.Sprint("project-", i)), ""
				if test.byRoots {
					root = dir
				}
				projects = append(projects, project{a.openEditor(client, dir, root), dir})
			}
			killHalfway(a, projects[0], projects[1])
		})
	}
}

// killHalfway kills the daemon after both editors have written, while a further write of busy's is under way.
func killHalfway(a account, busy, idle project) {
	t := a.t
	for _, p := range []project{busy, idle} {
		p.wantOwnFolder()
		p.text("files__write_file", fmt.Sprintf(`{"path":%q,"content":"tally:"}`, p.path("tally")))
		p.addMark("tally")
		wantEqual(t, p.reply().IsError, false)
	}
	busy.send("files__read_text_file", fmt.Sprintf(`{"path":%q}`, idle.path("tally")))
	wantRefusal(t, busy.reply(), "Access denied")

	// The server stays in this edit for as long as the pipe has a writer that says nothing.
	pipe := busy.path("pipe")
	check(t, syscall.Mkfifo(pipe, 0o600))
	busy.addMark("pipe")
	var writer *os.File
	eventually(t, func() bool {
		writer, _ = openIfRead(pipe)
		return writer != nil
	})
	defer writer.Close()

	killed := killDaemon(a, "mcp-server-filesystem")
	wantRefusal(t, busy.reply(), "may or may not have run", commands.ErrStateLost.Error())

	// The idle one has not been told yet. A read says so and runs, and its next write is refused.
	wantText(t, idle.wantOwnFolder(), commands.RestartNotice)
	idle.addMark("tally")
	wantRefusal(t, idle.reply(), commands.ErrStateLost.Error())

	for _, p := range []project{busy, idle} {
		p.wantOwnFolder()
		p.addMark("tally")
		wantEqual(t, p.reply().IsError, false)
		wantEqual(t, readFile(p.dir, "tally"), "tally:||")
	}
	if again, err := openIfRead(pipe); !errors.Is(err, syscall.ENXIO) {
		_ = again.Close()
		t.Errorf("opening the pipe gave %v, so a server is running the interrupted edit again", err)
	}

	successor, below := a.daemon()
	if successor == killed {
		t.Errorf("the daemon still has the pid %d", killed)
	}
	wantEqual(t, countRunning(below, "mcp-server-filesystem"), 2) // so both editors have found this one
}

// project is an editor in its folder.
type project struct {
	*editor
	dir string
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

// wantOwnFolder returns the text in which the server has named that folder, and no other.
func (p project) wantOwnFolder() string {
	p.t.Helper()
	text := p.text("files__list_allowed_directories", `{}`)
	folders := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !filepath.IsAbs(line) })
	wantEqual(p.t, folders, []string{p.dir})
	return text
}

// addMark sends an edit that adds a stroke to a file each time that it runs.
func (p project) addMark(name string) {
	p.send("files__edit_file", fmt.Sprintf(`{"path":%q,"edits":[{"oldText":"tally:","newText":"tally:|"}]}`, p.path(name)))
}

// openIfRead fails with ENXIO if no process is reading the pipe.
func openIfRead(pipe string) (*os.File, error) {
	return os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
}

func wantRefusal(t *testing.T, res *commands.Result, parts ...string) {
	t.Helper()
	if !res.IsError {
		t.Errorf("the call succeeded: %s", res.Raw)
	}
	wantText(t, res.Text(), parts...)
}

func readFile(dir, name string) string { return string(must(os.ReadFile(filepath.Join(dir, name)))) }

// killDaemon returns its id, once all that ran below it has ended. A program must be among that at least twice.
func killDaemon(a account, program string) int {
	a.t.Helper()
	pid, below := a.daemon()
	if n := countRunning(below, program); n < 2 {
		a.t.Fatalf("the daemon runs %d of %s, want one for each of two sessions", n, program)
	}
	check(a.t, syscall.Kill(pid, syscall.SIGKILL))
	defer wantGone(a.t, below) // it names those for which the wait was in vain
	eventually(a.t, func() bool { return countRunning(below, "") == 0 })
	return pid
}

// countRunning counts those of some processes that have a program in their command line.
func countRunning(pids []int, program string) (n int) {
	all := processes()
	for _, pid := range pids {
		if p, found := all[pid]; found && !p.zombie && strings.Contains(p.command, program) {
			n++
		}
	}
	return n
}
