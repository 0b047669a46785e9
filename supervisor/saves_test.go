package supervisor_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// cuttable are files that still parse without their last line, which denies a tool.
var cuttable = map[string]struct{ start, denial string }{
	"config.toml": {"[mcp_servers.a]\nprefix = \"a\"\n", "disabled_tools = [\"write\"]\n"},
	"config.yaml": {"mcpServers:\n  a:\n    prefix: a\n", "    disabledTools: [write]\n"},
}

// beginSave rewrites a file up to the end of start, and leaves it open.
func beginSave(t *testing.T, path, start string) *os.File {
	t.Helper()
	file, err := os.Create(path)
	mustDo(t, err)
	t.Cleanup(func() { file.Close() })
	_, err = file.WriteString(start)
	mustDo(t, err)
	return file
}

func endSave(t *testing.T, file *os.File, rest string) {
	t.Helper()
	_, err := file.WriteString(rest)
	mustDo(t, err)
	mustDo(t, file.Close())
}

func wantListed(t *testing.T, rt *supervisor.Runtime, tool string, want bool) {
	t.Helper()
	if _, listed := rt.Tool(tool); listed != want {
		t.Fatalf("%s is listed: %v, want %v", tool, listed, want)
	}
}

func TestASaveInProgressChangesNothing(t *testing.T) {
	pause := 5 * time.Second
	if runtime.GOOS == "linux" { // which can tell that the file is open
		pause = time.Minute
	}
	for name, content := range cuttable {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				path := saveFile(t, filepath.Join(t.TempDir(), name), content.start+content.denial)
				rt := spawn(t, inMemory(config.Server{Name: "a"}).FromJSONFiles(path).WatchFiles())
				file := beginSave(t, path, content.start)
				time.Sleep(pause)
				wantListed(t, rt, "a__write", false)

				reload := commands.NewReload(t.Context())
				rt.Commands() <- reload
				time.Sleep(time.Second)
				wantListed(t, rt, "a__write", false)
				endSave(t, file, strings.ReplaceAll(content.denial, "write", "echo"))
				changed(t, "[] [a] []")(reload.Wait())
				wantListed(t, rt, "a__echo", false)

				saveFile(t, path, content.start) // the last line is removed on purpose
				time.Sleep(time.Minute)
				wantListed(t, rt, "a__echo", true)
			})
		})
	}
}

func TestAFileThatStaysOpenIsNamedAndReadOnceClosed(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells that a file is open")
	}
	bubble.Test(t, func(t *testing.T) {
		content := cuttable["config.toml"]
		path := saveFile(t, filepath.Join(t.TempDir(), "config.toml"), content.start)
		b := inMemory(config.Server{Name: "a"}).FromJSONFiles(path).WatchFiles()
		rt := spawn(t, b)
		file := beginSave(t, path, content.start+content.denial)
		_, reloadErr := rt.Reload(t.Context())
		_, spawnErr := b.Spawn(t.Context())
		for _, err := range []error{reloadErr, spawnErr} {
			if err == nil || !strings.Contains(err.Error(), "config.toml is still being written") {
				t.Errorf("got %v", err)
			}
		}
		endSave(t, file, "")
		time.Sleep(time.Second)
		wantListed(t, rt, "a__write", false)
	})
}

func TestIncludedFilesAreWatched(t *testing.T) {
	dir := t.TempDir()
	secret := saveFile(t, filepath.Join(dir, "secret"), "first")
	variables := saveFile(t, filepath.Join(dir, ".env"), "TOKEN=first\n")
	entry := fileOf(withVariable(testserver.Entry("a", script(t)), "${file:secret}"))
	path := saveFile(t, filepath.Join(dir, "mcp.json"), strings.Replace(entry, `"disabled"`, `"envFile":".env","disabled"`, 1))
	rt := spawn(t, supervisor.MCP().FromJSONFiles(path).WatchFiles())
	awaitVariable := func(want string) {
		eventually(t, "the server has "+want, func() bool {
			result, err := rt.Call(t.Context(), "a__env", nil) // a restart costs one write
			return err == nil && strings.Contains(result.Text(), want)
		})
	}
	saveFile(t, variables, "TOKEN=rotated\n")
	awaitVariable("TOKEN=rotated")
	saveFile(t, secret, "rotated")
	awaitVariable("SETTING=rotated")
}

func TestAnIncludedFileIsReadOnlyWhenWhole(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		included := saveFile(t, filepath.Join(dir, "prefix"), "v10")
		path := saveFile(t, filepath.Join(dir, "mcp.json"), `{"mcpServers":{"a":{"prefix":"${file:prefix}"}}}`)
		rt := spawn(t, inMemory(config.Server{Name: "a"}).FromJSONFiles(path).WatchFiles())
		file := beginSave(t, included, "v2")
		wantVersion(t, rt, 10)
		endSave(t, file, "0")
		wantVersion(t, rt, 20)
	})
}
