package proc

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

func init() {
	systemModes["confining-host"] = func(args []string) {
		p, err := Start(confined(args...))
		must(err)
		var pid int
		_, err = fmt.Fscanln(p.Stdout, &pid)
		must(err)
		fmt.Println(p.PID(), pid)
		time.Sleep(2 * patient)
	}
}

func confined(modes ...string) Spec {
	spec := child(modes...)
	spec.Sandbox = &sandbox.Rules{}
	return spec
}

// onADesktopWithSandboxes returns the folder that gets their temporary ones.
func onADesktopWithSandboxes(t *testing.T) (temp string) {
	if err := sandbox.Available(); err != nil {
		t.Skip(err)
	}
	temp = t.TempDir()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("TMPDIR", temp)
	t.Setenv("DISPLAY", ":77")
	t.Setenv("WAYLAND_DISPLAY", "w-77")
	return temp
}

func TestConfinedHelperIsNotTakenForTheUsersBrowser(t *testing.T) {
	onADesktopWithSandboxes(t)
	p := start(t, confined("detach", "stubborn"))
	var pid int
	_, err := fmt.Fscanln(p.Stdout, &pid)
	must(err)
	hold(t, pid)
	p.Close()
	wantGone(t, pid)
	if hostGuard.users != 0 {
		t.Error("the sandbox holds on to the watcher")
	}
}

func TestConfinedServerMayAskForTheDisplay(t *testing.T) {
	onADesktopWithSandboxes(t)
	spec := confined("report")
	spec.Inherit = []string{"DISPLAY"}
	if env := runReport(t, spec).Env; !slices.Contains(env, "DISPLAY=:77") {
		t.Errorf("it has only %q", env)
	}
}

func TestSandboxLeavesNothingAfterTheHostsDeath(t *testing.T) {
	temp := onADesktopWithSandboxes(t)
	if help, _ := exec.Command("rm", "--help").Output(); !strings.Contains(string(help), "--one-file-system") {
		t.Skip("the watcher does not use this rm")
	}
	pid, killHost := hostAndWatcher(t, helper([]string{"confining-host", "detach", "stubborn"}))
	hold(t, pid)
	if made, _ := os.ReadDir(temp); len(made) != 1 {
		t.Fatalf("the temporary folders are %v", made)
	}
	killHost()
	wantGone(t, pid)
	if left, _ := os.ReadDir(temp); len(left) != 0 {
		t.Errorf("%v is left", left)
	}
}
