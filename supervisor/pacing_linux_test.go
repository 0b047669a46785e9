package supervisor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// crowd returns three times as many shell servers as can have a turn. Each notes its launch, and then runs the script.
func crowd(t *testing.T, script string) (b *supervisor.Builder, launched func() int, turns int) {
	notes := filepath.Join(t.TempDir(), "launched")
	b, turns = supervisor.MCP().WithStartWait(0), 4*runtime.GOMAXPROCS(0)
	for i := range 3 * turns {
		server := config.Server{Name: fmt.Sprint("s", i), Command: "sh", Args: []string{"-c", `echo >>"$0"; ` + script, notes}}
		server.Timeouts.Stop = time.Millisecond
		b.WithServers(server)
	}
	return b, func() int {
		data, _ := os.ReadFile(notes)
		return strings.Count(string(data), "\n")
	}, turns
}

func TestStartsThatNeedTheCPUTakeTurns(t *testing.T) {
	b, launched, turns := crowd(t, "while :; do :; done")
	began := time.Now()
	spawn(t, b)
	for launched() < turns {
		time.Sleep(10 * time.Millisecond)
	}
	time.Sleep(300 * time.Millisecond)
	got := launched()
	if rounds := 1 + int(time.Since(began)/(5*time.Second)); got > rounds*turns {
		t.Errorf("%d were launched, with %d turns", got, turns)
	}
}

func TestStartsThatOnlyWaitHoldUpNobody(t *testing.T) {
	b, launched, turns := crowd(t, "sleep 1000; :")
	began := time.Now()
	rt := spawn(t, b.WithServers(testserver.Entry("z", script(t))))
	mustCall(t, rt, "z__echo", nil)
	for launched() < 3*turns {
		time.Sleep(10 * time.Millisecond)
	}
	if status, _ := rt.Status("s0"); status.State != commands.Starting || time.Since(began) >= 10*time.Second {
		t.Errorf("the last was launched only after %v, when turns had run out", time.Since(began))
	}
}
