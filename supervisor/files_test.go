package supervisor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// versionFile is a config whose version shows in the names of the tools.
func versionFile(n int) string { return fmt.Sprintf(`{"mcpServers":{"a":{"prefix":"v%d"}}}`, n) }

func wantVersion(t testing.TB, rt *supervisor.Runtime, n int) {
	t.Helper()
	time.Sleep(time.Second)
	if names := toolNames(rt); !slices.Contains(names, fmt.Sprintf("v%d__echo", n)) {
		t.Fatalf("tools = %v, want version %d", names, n)
	}
}

// swapLink points a symlink at target in one step.
func swapLink(t testing.TB, link, target string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("symlinks need a privilege")
	}
	mustDo(t, os.Symlink(target, link+"_tmp"))
	mustDo(t, os.Rename(link+"_tmp", link))
}

// Each way saves the nth version of path.
var waysToSave = map[string]func(t *testing.T, path string, n int){
	"in place": func(t *testing.T, path string, n int) {
		saveFile(t, path, versionFile(n))
	},
	"in place, keeping size and time": func(t *testing.T, path string, n int) { // cp -p from a store that has one time for all files
		saveFile(t, path, versionFile(n))
		mustDo(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
	},
	"rename over it": func(t *testing.T, path string, n int) {
		mustDo(t, os.Rename(saveFile(t, path+".tmp", versionFile(n)), path))
	},
	"move it away first": func(t *testing.T, path string, n int) {
		if n > 0 {
			mustDo(t, os.Rename(path, path+"~"))
			time.Sleep(time.Second)
		}
		saveFile(t, path, versionFile(n))
	},
	"replace its folder": func(t *testing.T, path string, n int) {
		mustDo(t, os.RemoveAll(filepath.Dir(path)))
		time.Sleep(time.Second)
		saveFile(t, path, versionFile(n))
	},
	"swap its link": func(t *testing.T, path string, n int) {
		swapLink(t, path, saveFile(t, fmt.Sprint(path, n), versionFile(n)))
	},
	"ConfigMap": func(t *testing.T, path string, n int) {
		dir, name := filepath.Split(path)
		saveFile(t, filepath.Join(dir, fmt.Sprint("..v", n), name), versionFile(n))
		swapLink(t, filepath.Join(dir, "..data"), fmt.Sprint("..v", n))
		if n == 0 {
			swapLink(t, path, filepath.Join("..data", name))
		}
		mustDo(t, os.RemoveAll(filepath.Join(dir, fmt.Sprint("..v", n-1))))
	},
}

func TestWatchFilesFollowsEveryWayToSave(t *testing.T) {
	for name, save := range waysToSave {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "mcp.json")
				save(t, path, 0)
				b, starts := counting(config.Server{Name: "a"})
				rt := spawn(t, b.FromJSONFiles(path).WatchFiles())
				for n := 1; n <= 3; n++ {
					save(t, path, n)
					wantVersion(t, rt, n)
				}
				if starts.Load() != 1 {
					t.Errorf("%d starts, though only the prefix changed", starts.Load())
				}
			})
		})
	}
}

func TestWatchFilesReportsAHalfWrittenFileOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		path := saveFile(t, filepath.Join(t.TempDir(), "mcp.json"), versionFile(1))
		core, logs := observer.New(zap.ErrorLevel)
		b, starts := counting(config.Server{Name: "a"})
		rt := spawn(t, b.FromJSONFiles(path).WatchFiles().WithLogger(zap.New(core)))
		events := rt.WatchEvents(t.Context())

		saveFile(t, path, versionFile(2)[:20])
		time.Sleep(time.Minute)
		if event := receive(t, events); event.Kind != commands.FilesChanged {
			t.Errorf("event = %+v", event)
		}
		if event := receive(t, events); event.Kind != commands.Reloaded || event.Err == nil || len(events) > 0 || logs.Len() != 1 {
			t.Errorf("event = %+v, then %d more; logs = %v", event, len(events), logs.All())
		}
		if mustEcho(t, rt, "v1"); starts.Load() != 1 {
			t.Errorf("%d starts", starts.Load())
		}

		saveFile(t, path, versionFile(2))
		wantVersion(t, rt, 2)
		for len(events) > 1 { // the prompts have changed too
			<-events
		}
		if event := receive(t, events); event.Kind != commands.Reloaded || event.Err != nil {
			t.Errorf("event = %+v", event)
		}
	})
}

func TestWatchFilesWatchesEachFile(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		base := saveFile(t, filepath.Join(dir, "base.json"), versionFile(1))
		overrides := saveFile(t, filepath.Join(dir, "overrides.json"), `{"mcpServers":{}}`)
		rt := spawn(t, inMemory(config.Server{Name: "a"}).FromJSONFiles(base, overrides).WatchFiles())
		saveFile(t, base, versionFile(20))
		wantVersion(t, rt, 20)
		saveFile(t, overrides, versionFile(3))
		wantVersion(t, rt, 3)
	})
}

func TestFilesAreWatchedOnlyOnRequest(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		path := saveFile(t, filepath.Join(t.TempDir(), "mcp.json"), versionFile(1))
		rt := spawn(t, inMemory(config.Server{Name: "a"}).FromJSONFiles(path))
		saveFile(t, path, versionFile(20))
		time.Sleep(time.Minute)
		wantVersion(t, rt, 1)
	})
}
