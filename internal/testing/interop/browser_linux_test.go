//go:build interop

package interop_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Playwright detaches its browser, and Chromium writes over the environment that has our mark.
func TestPlaywrightsBrowserEndsWithItsServer(t *testing.T) {
	e := playwright(t)
	e.Env["DISPLAY"] = ":77" // as on a desktop, where only its arguments tell it from the user's
	server := config.Server{Name: "s", Command: e.Command, Args: e.Args, Env: e.Env, Cwd: e.Cwd}
	rt := must(supervisor.MCP().WithServers(server).RequireAll().Spawn(bounded(t)))
	defer rt.Close()
	if res := must(rt.Call(bounded(t), "s__browser_navigate", []byte(`{"url":"about:blank"}`))); res.IsError {
		t.Fatal(res.Text())
	}

	h := host{Runtime: rt}
	all := processes()
	frozen := 0
	for _, pid := range descendants(h.status("s").PID) {
		if !strings.Contains(all[pid].command, "--remote-debugging-pipe") {
			continue
		}
		// A healthy browser would see its pipe close, and leave by itself.
		browser := must(os.FindProcess(pid))
		t.Cleanup(func() { _, _ = browser.Kill(), browser.Release() })
		check(t, browser.Signal(syscall.SIGSTOP))
		frozen++
	}
	if frozen == 0 {
		t.Fatal("the server has no browser")
	}
	tree := h.sigkill(t, "s")
	check(t, rt.Close())
	wantGone(t, tree)
}
