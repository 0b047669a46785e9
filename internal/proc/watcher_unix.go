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
	cmd.Dir, cmd.Stdin = "/", r
	// Its own session spares it from whatever kills the host's process group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cmd.Start() != nil {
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
	if _, err := fmt.Fprintln(w.input, slot, tree.pid, tree.birth); err != nil {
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
