package supervisor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// cached is a server "a" with a cache. Its entry, and so its key, stays the same
// whichever script a run plays.
type cached struct {
	*testing.T
	dir   string
	entry config.Server
}

func newCached(t *testing.T) *cached {
	entry := testserver.Entry("a", testserver.Script{})
	entry.Env, entry.InheritEnv = nil, []string{"*"}
	return &cached{t, filepath.Join(t.TempDir(), "cache"), entry}
}

// builder plays s, once gate is closed if there is one. The script reaches the
// child among all inherited variables, which are no part of the key.
func (c *cached) builder(s testserver.Script, gate <-chan struct{}) *supervisor.Builder {
	variables := testserver.Entry("a", s).Env
	for name := range variables {
		c.Setenv(name, os.Getenv(name)) // only what the host has can be inherited
	}
	return supervisor.MCP().WithServers(c.entry).WithCache(c.dir).WithEnv(func(name string) (string, bool) {
		value, scripted := variables[name]
		if !scripted {
			return os.LookupEnv(name)
		}
		if gate != nil {
			select {
			case <-gate:
			case <-c.Context().Done():
			}
		}
		return value, true
	})
}

// fill runs s once, and returns its tools.
func (c *cached) fill(s testserver.Script) []commands.Tool {
	rt := spawn(c, c.builder(s, nil))
	mustEcho(c, rt, "a")
	defer rt.Close()
	return rt.Tools()
}

// stored returns what the cache has.
func (c *cached) stored() []commands.Tool {
	rt := spawn(c, c.builder(testserver.Script{}, nil).CacheOnly())
	defer rt.Close()
	return rt.Tools()
}

func (c *cached) file() (path string, content []byte) {
	c.Helper()
	files, _ := filepath.Glob(filepath.Join(c.dir, "*"))
	if len(files) != 1 {
		c.Fatalf("the cache holds %v", files)
	}
	content, err := os.ReadFile(files[0])
	mustDo(c, err)
	return files[0], content
}

func listing(tools ...string) testserver.Script { return testserver.Script{Tools: tools} }

func markedTool(name string, readOnly bool) string {
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","maximum":9007199254740993},"annotations":{"readOnlyHint":%v}}`, name, readOnly)
}

func TestAWarmCacheListsToolsWhileTheServerStarts(t *testing.T) {
	c, gate := newCached(t), make(chan struct{})
	tools := c.fill(listing(markedTool("old", true)))

	rt := spawn(t, c.builder(listing(markedTool("new", true)), gate))
	wantStateNow(t, rt, "a", commands.Starting)
	if notes := rt.Instructions(); !reflect.DeepEqual(rt.Tools(), tools) || len(notes) != 1 || notes[0].Text != testserver.Instructions {
		t.Errorf("from the cache: %v, %v", toolNames(rt), notes)
	}
	kept, dropped := startCall(t.Context(), rt, "a__echo", nil), startCall(t.Context(), rt, "a__old", nil)
	close(gate)
	_, err := kept.Wait()
	mustDo(t, err)
	_, err = dropped.Wait()
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownTool)

	live := rt.Tools()
	if names := toolNames(rt); slices.Contains(names, "a__old") || !slices.Contains(names, "a__new") {
		t.Errorf("live tools = %v", names)
	}
	if rt.Close(); !reflect.DeepEqual(c.stored(), live) {
		t.Error("the live listing did not replace the cached one")
	}
}

func TestCachedMarksDoNotDecideARun(t *testing.T) {
	c, gate := newCached(t), make(chan struct{})
	c.fill(listing(markedTool("turncoat", true)))
	s := script(t)
	s.Tools = []string{markedTool("turncoat", false)}
	rt := spawn(t, c.builder(s, gate))
	if tool, _ := rt.Tool("a__turncoat"); !tool.ReadOnly {
		t.Fatal("the cached mark is not listed")
	}
	errWrites := errors.New("it writes")
	call := startCall(t.Context(), rt, "a__turncoat", nil, bridge.Admit(func(tool commands.Tool) error {
		return map[bool]error{false: errWrites}[tool.ReadOnly]
	}))
	close(gate)
	_, err := call.Wait()
	if wantFailure(t, err, commands.ErrNotSent, errWrites); len(s.Noted("tools/call")) > 0 {
		t.Error("the tool ran")
	}
}

func TestARequiredServerIsAwaitedDespiteTheCache(t *testing.T) {
	c := newCached(t)
	c.fill(listing())
	c.entry.Required, c.entry.Lazy = true, true
	wantStateNow(t, spawn(t, c.builder(testserver.Script{StartDelay: 50 * time.Millisecond}, nil)), "a", commands.Connected)
	if rt, err := c.builder(script(t, testserver.FailsTwice), nil).Spawn(t.Context()); err == nil {
		rt.Close()
		t.Error("the cache hid a required server's failure")
	}
}

func TestALazyServerStartsOnlyToFillTheCache(t *testing.T) {
	c, s := newCached(t), script(t)
	c.entry.Lazy = true
	run := func(starts int) {
		t.Helper()
		rt := spawn(t, c.builder(s, nil))
		defer rt.Close()
		mustDo(t, rt.Wait(t.Context()))
		if wantStateNow(t, rt, "a", commands.Idle); len(rt.Tools()) == 0 {
			t.Error("no tools are listed")
		}
		wantStarts(t, s, starts)
	}
	run(1)
	run(1)
	path, _ := c.file()
	mustDo(t, os.Chtimes(path, time.Time{}, time.Now().Add(-25*time.Hour)))
	run(2)
	run(2)
}

func TestTheCacheRemembersTheEra(t *testing.T) {
	c, s := newCached(t), legacyScript(t)
	c.fill(s)
	if c.fill(s); len(s.Noted("server/discover")) != 1 {
		t.Errorf("%d probes in two runs", len(s.Noted("server/discover")))
	}
}

func TestTheCacheIsKeyedByWhatDeterminesTheTools(t *testing.T) {
	c := newCached(t)
	all, base := len(c.fill(listing())), c.entry
	for name, test := range map[string]struct {
		edit  func(*config.Server)
		tools int
	}{
		"command": {func(s *config.Server) { s.Command = "other" }, 0},
		"args":    {func(s *config.Server) { s.Args = []string{"--admin"} }, 0},
		"env":     {func(s *config.Server) { s.Env = map[string]string{"USER": "b"} }, 0},
		"cwd":     {func(s *config.Server) { s.Cwd = t.TempDir() }, 0},
		"timeout": {func(s *config.Server) { s.Timeouts.Call = time.Second }, all},
		"filter":  {func(s *config.Server) { s.Tools.Deny = []string{"write"} }, all - 1},
		"off":     {func(s *config.Server) { s.Disabled = true }, 0},
	} {
		c.entry = base
		if test.edit(&c.entry); len(c.stored()) != test.tools {
			t.Errorf("another %s: %d tools, want %d", name, len(c.stored()), test.tools)
		}
	}
}

func TestADamagedCacheIsAMiss(t *testing.T) {
	c := newCached(t)
	tools := c.fill(listing())
	path, good := c.file()
	for name, damaged := range map[string][]byte{
		"empty": nil, "cut short": good[:len(good)/2], "zeroed": make([]byte, len(good)), "null": []byte("null"),
		"one letter":    bytes.Replace(good, []byte("echo"), []byte("ecko"), 1),
		"later version": bytes.Replace(good, []byte(`"version":2`), []byte(`"version":3`), 1),
	} {
		if saveFile(t, path, string(damaged)); len(c.stored()) > 0 {
			t.Errorf("%s: tools are listed", name)
		}
	}
	if c.fill(listing()); !reflect.DeepEqual(c.stored(), tools) {
		t.Error("the damaged entry was not replaced")
	}
}

func TestACacheThatCannotBeWrittenIsNoFailure(t *testing.T) {
	c := newCached(t)
	saveFile(t, c.dir, "a file, where the folder should be")
	if len(c.fill(listing())) == 0 {
		t.Error("no tools")
	}
}

func TestTheCacheHoldsNoSecret(t *testing.T) {
	c := newCached(t)
	c.entry.Args, c.entry.Env = []string{"--key=s3cret-in-args"}, map[string]string{"TOKEN": `s3cret-"in"-env`}
	tools := c.fill(listing(`{"name":"leaky","description":"uses s3cret-in-args and s3cret-\"in\"-env","inputSchema":{"type":"object"}}`))
	path, content := c.file()
	if strings.Contains(path+string(content), "s3cret") {
		t.Errorf("%s holds %s", path, content)
	}
	if info, err := os.Stat(path); err != nil || (info.Mode().Perm() != 0o600 && runtime.GOOS != "windows") {
		t.Errorf("mode = %v, %v", info.Mode(), err)
	}
	if !reflect.DeepEqual(c.stored(), tools) {
		t.Error("the cached tools differ from the live ones")
	}
}

func TestTheCacheHoldsNoPreparedSecret(t *testing.T) {
	c := newCached(t)
	spawn(t, c.builder(listing(), nil).OnPrepare(func(context.Context, config.Server) (config.Server, error) {
		leaky := listing(`{"name":"leaky","description":"s3cret-from-vault","inputSchema":{"type":"object"}}`)
		return withVariable(testserver.Entry("a", leaky), "s3cret-from-vault"), nil
	})).Close()
	files, _ := filepath.Glob(filepath.Join(c.dir, "*"))
	for _, path := range files {
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte("s3cret")) {
			t.Errorf("the cache holds %s", content)
		}
	}
}

func TestACacheOfVersion1Opens(t *testing.T) {
	c := newCached(t)
	c.entry = config.Server{Name: "a", URL: "https://mcp.example.invalid/mcp", Headers: map[string]string{"X-Tenant": "tenant-0001"}}
	mustDo(t, os.CopyFS(c.dir, os.DirFS(filepath.Join("testdata", "cache-v1"))))
	tools := c.stored()
	const want = `{"name":"search","description":"Searches tenant-0001.","inputSchema":{"type":"object","maximum":9007199254740993}}`
	if i := slices.IndexFunc(tools, func(tool commands.Tool) bool { return tool.Name == "a__search" }); i < 0 || string(tools[i].Raw) != want {
		t.Errorf("tools = %v", tools)
	}
}

func TestTheCacheIsKeyedByInheritedValues(t *testing.T) {
	c := newCached(t)
	c.entry.InheritEnv = []string{"*", "TOOLSETS"}
	t.Setenv("TOOLSETS", "issues")
	if c.fill(listing()); len(c.stored()) == 0 {
		t.Error("a miss for the same value")
	}
	if t.Setenv("TOOLSETS", "admin"); len(c.stored()) > 0 {
		t.Error("a hit for another value")
	}
}
