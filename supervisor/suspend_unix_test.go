//go:build linux || darwin

package supervisor_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func init() { roles["suspended host"] = playSuspendedHost }

// playSuspendedHost stops itself in the middle of a call whose reply is more than
// a pipe holds, and prints the call's error once it has been continued.
func playSuspendedHost() {
	ctx := context.Background()
	s := testserver.Script{Journal: os.Getenv("JOURNAL")}
	entry := testserver.Entry("s", s)
	entry.Timeouts.Call = 2 * time.Second
	rt, err := supervisor.MCP().WithServers(entry).Spawn(ctx)
	if err != nil {
		panic(err)
	}
	defer rt.Close()
	call := startCall(ctx, rt, "s__write", args(`{"key":"%s","ms":500}`, strings.Repeat("x", 1<<20)))
	for len(s.Noted("tools/call")) == 0 {
		time.Sleep(time.Millisecond)
	}
	fmt.Println("stopping")
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	_, err = call.Wait()
	fmt.Println(err)
}

func TestReplyThatWaitedForASuspendedHostIsRead(t *testing.T) {
	t.Parallel()
	host := exec.Command(os.Args[0])
	host.Env = append(os.Environ(), roleVariable+"=suspended host", "JOURNAL="+script(t).Journal)
	stdout, err := host.StdoutPipe()
	if err == nil {
		err = host.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	time.Sleep(4 * time.Second) // well past the call's time limit
	_ = host.Process.Signal(syscall.SIGCONT)
	if lines.Scan(); lines.Text() != "<nil>" {
		t.Errorf("the call gave %q", lines.Text())
	}
	_ = host.Wait()
}

// freeze stops a server, and returns when it can read no more.
func freeze(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the server has stopped", func() bool {
		state, _ := exec.Command("ps", "-o", "state=", "-p", fmt.Sprint(pid)).Output()
		return strings.HasPrefix(string(state), "T")
	})
}

func TestUnreadCallExcusesNoSilence(t *testing.T) {
	t.Parallel()
	s := script(t)
	entry := testserver.Entry("s", s)
	entry.Timeouts.Probe = 1500 * time.Millisecond
	rt := spawnServers(t, entry)
	frozen := statusOf(t, rt, "s").PID
	freeze(t, frozen)

	// The call's own limit is five minutes.
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := rt.Call(ctx, "s__write", args(`{"key":"k"}`))
	if status := statusOf(t, rt, "s"); err != nil || status.State != commands.Connected || status.PID == frozen || len(s.Noted("write k")) != 1 {
		t.Errorf("the call gave %v, and the status is %+v", err, status)
	}
}
