//go:build interop && unix

package interop_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// cli is the path of the mcpvisor command, which TestMain builds.
var cli string

func TestCLI(t *testing.T) {
	newWorld(t)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())

	run := func(t *testing.T, wantCode int, command string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(bounded(t), cli, append([]string{command, "-c", configFile}, args...)...)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if cmd.ProcessState.ExitCode() != wantCode {
			t.Fatalf("%v: %v, want exit code %d\n%s%s", cmd.Args, err, wantCode, out, &stderr)
		}
		return string(out)
	}

	t.Run("status", func(t *testing.T) {
		table := run(t, 0, "status")
		for _, s := range servers {
			wantOne(t, strings.Split(table, "\n"), func(row string) bool {
				return strings.Contains(row, s.name+" ") && strings.Contains(row, "connected")
			})
		}
	})
	t.Run("status --json", func(t *testing.T) {
		var got struct {
			Servers []struct {
				Name  string
				State commands.State
				PID   int
			}
		}
		check(t, json.Unmarshal([]byte(run(t, 0, "status", "--json")), &got))
		if len(got.Servers) != len(servers) {
			t.Fatalf("got %+v, want %d servers", got.Servers, len(servers))
		}
		for i, s := range got.Servers {
			wantEqual(t, s.Name, servers[i].name)
			wantEqual(t, s.State, commands.Connected)
			if servers[i].transport == config.Stdio {
				wantEqual(t, s.PID > 0, true)
				wantGone(t, []int{s.PID})
			}
		}
	})
	for _, s := range servers {
		t.Run("call/"+s.name, func(t *testing.T) {
			wantText(t, run(t, 0, "call", s.name+"__"+s.probe, s.args), s.want)
		})
	}
	t.Run("call with typed arguments", func(t *testing.T) {
		wantText(t, run(t, 0, "call", "everything__get-sum", "a=19", "b=23"), "is 42")
	})
	t.Run("call that fails", func(t *testing.T) {
		run(t, 1, "call", "modern__fail")
	})
}
