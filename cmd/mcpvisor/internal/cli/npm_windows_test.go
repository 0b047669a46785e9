package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
)

// npx.cmd starts Node, which starts the package's own .cmd launcher, which starts Node again.
func TestAnNpmServerRunsInTheDaemonThroughNpx(t *testing.T) {
	packages := os.Getenv("MCPVISOR_NPM_DIR")
	if packages == "" {
		t.Skip("make test-windows installs the server, and sets MCPVISOR_NPM_DIR")
	}
	a := newSerialAccount(t) // so that no other test slows Node's start
	config, err := json.Marshal(map[string]any{"mcpServers": map[string]any{"a": map[string]any{
		"command": "npx", "args": []string{"--offline", "mcp-server-memory"}, "cwd": packages,
		"startTimeout": "3m", // Node starts slowly under Wine
		"env":          map[string]string{"MEMORY_FILE_PATH": filepath.Join(a.folder("my notes"), "memory.jsonl")},
	}}})
	a.check(err)
	a.check(os.WriteFile(filepath.Join(a.home, "mcp.json"), config, 0o600))

	tree := func() []string {
		var daemon struct{ PID uint32 }
		a.check(json.Unmarshal([]byte(a.run("up", "--json")), &daemon))
		pids, programs := a.descendants(daemon.PID)
		if all := strings.Join(programs, " "); strings.Count(all, "cmd.exe") < 2 || strings.Count(all, "node.exe") < 2 {
			t.Fatalf("below the daemon run %s", all)
		}
		return pids
	}

	a.run("up")
	a.wantIn(a.run("call", "a__create_entities", `{"entities":[{"name":"Zoë","entityType":"person","observations":[]}]}`), "Zoë")
	first := tree()
	a.killDaemon()
	a.await("the end of the server's tree", func() bool { return len(termtest.Running(first)) == 0 })

	a.run("up")
	a.wantIn(a.run("call", "a__read_graph"), "Zoë")
	a.wantIn(a.launch("project", false).call("read_graph", ""), "Zoë")
	second := tree()
	a.run("down")
	if left := termtest.Running(second); len(left) > 0 {
		t.Errorf("after down, %v still run", left)
	}
}

// hold keeps a process's id from being used again until the test ends, and returns when the process began.
// That is 0 if it cannot be opened.
func (a *account) hold(pid uint32) (began int64) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return 0
	}
	a.Cleanup(func() { _ = windows.CloseHandle(process) })
	var created, unused windows.Filetime
	a.check(windows.GetProcessTimes(process, &created, &unused, &unused, &unused))
	return created.Nanoseconds()
}

// descendants returns the ids of the processes below one, and their programs' names.
func (a *account) descendants(parent uint32) (pids, programs []string) {
	parentBegan := a.hold(parent)
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	a.check(err)
	defer func() { _ = windows.CloseHandle(snapshot) }()
	var entry windows.ProcessEntry32
	entry.Size = uint32(unsafe.Sizeof(entry))
	for err = windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		program := windows.UTF16ToString(entry.ExeFile[:])
		if entry.ParentProcessID != parent || program == "conhost.exe" { // a console is the system's
			continue
		}
		if began := a.hold(entry.ProcessID); began != 0 && began < parentBegan {
			continue // its parent was an earlier process with the same id
		}
		morePIDs, morePrograms := a.descendants(entry.ProcessID)
		pids = append(append(pids, strconv.Itoa(int(entry.ProcessID))), morePIDs...)
		programs = append(append(programs, program), morePrograms...)
	}
	return pids, programs
}
