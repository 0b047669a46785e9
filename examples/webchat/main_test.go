//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpvisor/mcpvisor/internal/testing/termtest"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func TestTheProgramServesOnLoopbackAndASignalLeavesNoProcess(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	script := testserver.Script{Journal: filepath.Join(dir, "journal")}
	entry := testserver.Entry("a", script)
	config, err := json.Marshal(map[string]any{"mcpServers": map[string]any{"a": map[string]any{"command": entry.Command, "env": entry.Env}}})
	must(err)
	file := filepath.Join(dir, "mcp.json")
	must(os.WriteFile(file, config, 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, entry.Command, "-config", file, "-port", "0")
	cmd.Env = []string{"BE_THE_CHAT=1"}
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	port, ok := strings.CutPrefix(strings.TrimSpace(line), "Open http://127.0.0.1:")
	if !ok {
		t.Fatalf("the program printed %q", line)
	}

	c := chat{server: &server{site: &url.URL{Scheme: "http", Host: "127.0.0.1:" + port}}, t: t}
	for range 2 {
		u := c.newClient()
		u.reload()
		u.await(`^tools .*a__pid`)
		u.do("/call", `{"tool":"a__pid"}`)
		u.await(`"kind":"tool"`)
	}
	must(cmd.Process.Signal(syscall.SIGTERM))
	must(cmd.Wait())
	started := script.Noted("start ")
	if left := termtest.Running(started); len(started) != 2 || len(left) > 0 {
		t.Errorf("of the processes %v, %v are left", started, left)
	}
}
