//go:build linux || darwin

package proc

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"
)

//go:embed watcher.sh
var watcherScript string

// automationFlags show that a program drives a detached browser or editor, not a person.
// A debugging port is not among them: people open their own browser with one.
const automationFlags = "--headless -headless --remote-debugging-pipe -juggler-pipe --inspector-pipe --enable-automation"

// watcher is a shell that ends the trees when its input closes, which the
// kernel sees to however the host dies. A nil watcher does nothing.
type watcher struct {
	cmd   *exec.Cmd
	input *os.File
}

// startWatcher returns nil on failure. The watcher is killed when ctx ends.
func startWatcher(ctx context.Context, shell string) *watcher {
	r, w, err := os.Pipe()
	if err != nil {
		return nil
	}
	defer r.Close()
	// The script travels in the environment to keep process listings short.
	cmd := exec.CommandContext(ctx, shell, "-c", `eval "$SCRIPT"`, "mcpvisor-watcher")
	cmd.Env = []string{"SCRIPT=" + watcherScript, "PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.Env = append(cmd.Env, "AUTOMATION_FLAGS="+automationFlags, "LC_ALL=C")
	cmd.Dir, cmd.Stdin = "/", r
	// Its own session spares it from whatever kills the host's process group.
	// It stands apart so that it can clean up after a host that is another host's server.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if StartApart(cmd) != nil {
		closeFiles(w)
		return nil
	}
	return &watcher{cmd: cmd, input: w}
}

// tell fills a slot. A watcher that misses a line would act on stale ids, so it
// is killed, and its successor is told everything.
func (w *watcher) tell(slot int, tree ward) {
	if w == nil {
		return
	}
	_ = w.input.SetWriteDeadline(time.Now().Add(time.Second))
	if _, err := fmt.Fprintln(w.input, slot, tree.pid, tree.birth, tree.mark, tree.display, tree.script); err != nil {
		_ = w.cmd.Process.Kill()
	}
}

// wait reaps the watcher, and only then closes its input.
func (w *watcher) wait() {
	if w != nil {
		_ = w.cmd.Wait()
		closeFiles(w.input)
	}
}
