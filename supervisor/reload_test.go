package supervisor_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func mustDo(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saveFile(t testing.TB, path, content string) string {
	t.Helper()
	mustDo(t, os.MkdirAll(filepath.Dir(path), 0o700))
	mustDo(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// fileOf returns a config file with these child servers.
func fileOf(servers ...config.Server) string {
	type entry struct {
		Command  string            `json:"command"`
		Env      map[string]string `json:"env"`
		Disabled bool              `json:"disabled"`
	}
	entries := map[string]entry{}
	for _, s := range servers {
		entries[s.Name] = entry{s.Command, s.Env, s.Disabled}
	}
	data, _ := json.Marshal(entries)
	return `{"mcpServers":` + string(data) + `}`
}

func withVariable(s config.Server, value string) config.Server {
	env := map[string]string{"SETTING": value}
	maps.Copy(env, s.Env)
	s.Env = env
	return s
}

// changed checks the reply to a reload against "[added] [changed] [removed]".
func changed(t testing.TB, want string) func(commands.Changes, error) {
	return func(c commands.Changes, err error) {
		t.Helper()
		if got := fmt.Sprint(c.Added, c.Changed, c.Removed); got != want || err != nil {
			t.Fatalf("changes = %s, %v; want %s", got, err, want)
		}
	}
}

func spawnFile(t testing.TB, content string) (*supervisor.Runtime, string) {
	t.Helper()
	path := saveFile(t, filepath.Join(t.TempDir(), "mcp.json"), content)
	return spawn(t, supervisor.MCP().FromJSONFiles(path)), path
}

func TestReloadTouchesOnlyWhatChanged(t *testing.T) {
	same, gone := script(t), script(t, testserver.SavesState)
	kept, edited := testserver.Entry("kept", same), testserver.Entry("edited", script(t))
	rt, path := spawnFile(t, fileOf(kept, edited, testserver.Entry("gone", gone)))

	next := fileOf(kept, withVariable(edited, "new"), testserver.Entry("new", script(t)))
	saveFile(t, path, next)
	changed(t, "[new] [edited] [gone]")(rt.Reload(t.Context()))
	wantStateNow(t, rt, "new", commands.Connected)
	wantStateNow(t, rt, "edited", commands.Connected)
	if !strings.Contains(mustCall(t, rt, "edited__env", nil), "SETTING=new") {
		t.Error("the edited server has its old entry")
	}
	if _, listed := rt.Status("gone"); listed || len(gone.Noted("saved")) != 1 {
		t.Error("the removed server has not gone")
	}

	saveFile(t, path, "\ufeff// only the spelling differs\r\n"+strings.ReplaceAll(next, `"disabled":false`, `"callTimeout": "5m",`))
	changed(t, "[] [] []")(rt.Reload(t.Context()))
	wantStarts(t, same, 1)
}

func TestReloadOfABrokenFileChangesNothing(t *testing.T) {
	s := script(t)
	good := fileOf(testserver.Entry("a", s))
	rt, path := spawnFile(t, good)
	wantRefusal := func(what string) {
		t.Helper()
		if _, err := rt.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), "mcp.json") {
			t.Fatalf("Reload of %q: %v", what, err)
		}
	}
	step := 1
	if runtime.GOOS == "windows" {
		step = 32 // under Wine, each reading takes long to look at its folders
	}
	for cut := 0; cut < len(good); cut += step {
		saveFile(t, path, good[:cut])
		wantRefusal(good[:cut])
	}
	mustDo(t, os.Remove(path))
	wantRefusal("no file")

	saveFile(t, path, good)
	changed(t, "[] [] []")(rt.Reload(t.Context()))
	mustEcho(t, rt, "a")
	wantStarts(t, s, 1)
}

func TestReloadKeepsAServerWhoseEntryWentBad(t *testing.T) {
	s := script(t)
	a := testserver.Entry("a", s)
	rt, path := spawnFile(t, fileOf(a))
	saveFile(t, path, fileOf(withVariable(a, "${MCPVISOR_NEVER_SET}"), testserver.Entry("b", script(t))))
	changes, err := rt.Reload(t.Context())
	if err == nil || !strings.Contains(err.Error(), "MCPVISOR_NEVER_SET") || !slices.Equal(changes.Added, []string{"b"}) {
		t.Errorf("Reload = %v, %v", changes, err)
	}
	mustEcho(t, rt, "a")
	wantStarts(t, s, 1)
}

func TestReloadMendsAServerThatCouldNotStart(t *testing.T) {
	a := testserver.Entry("a", script(t))
	rt, path := spawnFile(t, fileOf(withVariable(a, "${file:token}")))
	wantStateNow(t, rt, "a", commands.Failed)
	for _, token := range []string{"first", "rotated"} {
		saveFile(t, filepath.Join(filepath.Dir(path), "token"), token)
		changed(t, "[] [a] []")(rt.Reload(t.Context()))
		takeLoss(t, rt, "a__env")
		if !strings.Contains(mustCall(t, rt, "a__env", nil), "SETTING="+token) {
			t.Errorf("the server lacks the token %q", token)
		}
	}
}

func TestReloadLeavesWhatCommandsDid(t *testing.T) {
	off, dropped := testserver.Entry("off", script(t)), testserver.Entry("dropped", script(t))
	rt, path := spawnFile(t, fileOf(off, dropped))
	replied(t, commands.Disabled)(rt.Disable(t.Context(), "off"))
	replied(t, commands.Stopped)(rt.Remove(t.Context(), "dropped"))
	replied(t, commands.Connected)(rt.Add(t.Context(), testserver.Entry("added", script(t))))

	saveFile(t, path, fileOf(withVariable(off, "new"), dropped))
	changed(t, "[] [off] []")(rt.Reload(t.Context()))
	wantStateNow(t, rt, "off", commands.Disabled)
	mustEcho(t, rt, "added")

	changed(t, "[dropped] [] [added off]")(rt.SetServers(t.Context(), dropped))
}

func TestReloadFollowsTheFilesSwitch(t *testing.T) {
	a := testserver.Entry("a", script(t))
	rt, path := spawnFile(t, fileOf(a))
	for _, want := range []commands.State{commands.Disabled, commands.Connected} {
		a.Disabled = want == commands.Disabled
		saveFile(t, path, fileOf(a))
		changed(t, "[] [a] []")(rt.Reload(t.Context()))
		wantStateNow(t, rt, "a", want)
	}
}

func TestReloadDrainsBeforeItRestarts(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		b, starts := counting(config.Server{Name: "a"})
		rt := spawn(t, b)
		inFlight := startCall(t.Context(), rt, "a__sleep", args(`{"ms":240000}`))
		reload := commands.NewSetServers(t.Context(), config.Server{Name: "a", Input: args(`1`)})
		rt.Commands() <- reload
		time.Sleep(239 * time.Second)
		later := startCall(t.Context(), rt, "a__echo", nil)
		if synctest.Wait(); starts.Load() != 1 || len(reload.Reply()) > 0 || len(rt.Tools()) == 0 {
			t.Errorf("while draining: %d starts, %d replies, %d tools", starts.Load(), len(reload.Reply()), len(rt.Tools()))
		}
		changed(t, "[] [a] []")(reload.Wait())
		for _, call := range []*commands.CallTool{inFlight, later} {
			_, err := call.Wait()
			mustDo(t, err)
		}
		if starts.Load() != 2 {
			t.Errorf("%d starts", starts.Load())
		}
	})
}

func TestReloadDrainsAServerThatItRemoves(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewServer("a", "echo")
		rt := spawn(t, supervisortest.Connect(supervisor.MCP(), server))
		server.Hang()
		time.AfterFunc(time.Minute, server.Resume)
		call := startCall(t.Context(), rt, "a__echo", nil)
		changed(t, "[] [] [a]")(rt.SetServers(t.Context()))
		_, err := call.Wait()
		mustDo(t, err)
	})
}

func TestReloadAppliesAToolFilterToCallsThatWait(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		entry := config.Server{Name: "a", Limits: config.Limits{Concurrent: 1}}
		rt := spawn(t, inMemory(entry))
		startCall(t.Context(), rt, "a__sleep", args(`{"ms":1000}`))
		queued := startCall(t.Context(), rt, "a__write", nil)
		entry.Tools.Deny = []string{"write"}
		changed(t, "[] [a] []")(rt.SetServers(t.Context(), entry))
		_, err := queued.Wait()
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownTool)
	})
}

func TestSetServersCopiesItsValues(t *testing.T) {
	rt, a := spawnServers(t), withVariable(testserver.Entry("a", script(t)), "${literal}")
	changed(t, "[a] [] []")(rt.SetServers(t.Context(), a))
	changed(t, "[] [] []")(rt.SetServers(t.Context(), a))
	a.Env["SETTING"] = "edited in place"
	changed(t, "[] [a] []")(rt.SetServers(t.Context(), a))
}

func TestSetServersComparesWithWhatRuns(t *testing.T) {
	first, second := script(t), script(t)
	rt := spawnServers(t, testserver.Entry("s", first))
	_, removed := rt.Remove(t.Context(), "s")
	_, added := rt.Add(t.Context(), testserver.Entry("s", second))
	_, extra := rt.Add(t.Context(), testserver.Entry("x", second))
	changes, err := rt.SetServers(t.Context(), testserver.Entry("s", first), testserver.Entry("x", second))
	mustDo(t, errors.Join(removed, added, extra, err))
	if !slices.Equal(changes.Changed, []string{"s"}) || len(first.Noted("start ")) != 2 {
		t.Errorf("changes = %+v, after %d starts of the first entry", changes, len(first.Noted("start ")))
	}
}
