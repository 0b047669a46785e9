package supervisor_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

// detachingLauncher starts a helper and a browser before the first server, each in a session of its own.
const detachingLauncher = `
if [ ! -e helper ]; then
	DISPLAY= WAYLAND_DISPLAY= setsid sleep 60 >/dev/null 2>&1 &
	echo $! >helper
	DISPLAY=:77 setsid sleep 60 >/dev/null 2>&1 &
	echo $! >browser
fi
exec "$0"`

func TestGuaranteeNothingLeftButTheUsersBrowser(t *testing.T) {
	entry := testserver.Entry("s", script(t))
	entry.Command, entry.Args, entry.Cwd = "sh", []string{"-c", detachingLauncher, entry.Command}, t.TempDir()
	rt := spawnServers(t, entry)
	started := func(name string) *os.Process {
		noted, _ := os.ReadFile(filepath.Join(entry.Cwd, name))
		pid, err := strconv.Atoi(strings.TrimSpace(string(noted)))
		if err != nil {
			t.Fatal(err)
		}
		process, _ := os.FindProcess(pid)
		t.Cleanup(func() { _, _ = process.Kill(), process.Release() })
		eventually(t, "it has detached itself", func() bool {
			program, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
			return string(program) == "sleep\n"
		})
		return process
	}
	runs := func(p *os.Process) bool { return len(termtest.Running([]string{strconv.Itoa(p.Pid)})) == 1 }
	helper, browser := started("helper"), started("browser")

	// The second crash must not make the status forget the first one's browser.
	for range 2 {
		killServer(t, rt, "s")
		status := waitState(t, rt, "s", commands.Connected)
		if runs(helper) || !runs(browser) {
			t.Fatalf("the helper runs: %v; the browser runs: %v", runs(helper), runs(browser))
		}
		if want := []commands.Process{{PID: browser.Pid, Name: "sleep"}}; !slices.Equal(status.Spared, want) {
			t.Fatalf("Spared = %v, want %v", status.Spared, want)
		}
	}
	if err := browser.Kill(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the status forgets the browser", func() bool { return statusOf(t, rt, "s").Spared == nil })
}
