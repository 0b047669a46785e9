package supervisor_test

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

func init() {
	// A launcher that copies its input to the server, and exits when that does.
	roles["relay"] = func() {
		server := exec.Command("env", os.Args[1:]...)
		server.Stdout, server.Stderr = os.Stdout, os.Stderr
		input, err := server.StdinPipe()
		if err != nil {
			panic(err)
		}
		go func() {
			_, _ = io.Copy(input, os.Stdin)
			input.Close()
		}()
		_ = server.Run()
		os.Exit(0)
	}
}

// underRelay runs the entry below a launcher that gives it a pipe of its own.
func underRelay(entry config.Server) config.Server {
	entry.Args = []string{"-u", roleVariable}
	for name, value := range entry.Env {
		entry.Args = append(entry.Args, name+"="+value)
	}
	entry.Args = append(entry.Args, entry.Command)
	entry.Env = map[string]string{roleVariable: "relay", "GORACE": "atexit_sleep_ms=0"}
	return entry
}

func mustKill(t *testing.T, pid string) {
	t.Helper()
	id, err := strconv.Atoi(pid)
	if err == nil {
		err = syscall.Kill(id, syscall.SIGKILL)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestCallStraightAfterAKillBehindALauncherSucceeds(t *testing.T) {
	for name, launch := range map[string]func(config.Server) config.Server{
		"shell": underLauncher,
		"two shells and a banner": func(entry config.Server) config.Server {
			entry.Command, entry.Args = "sh", []string{"-c", `echo starting; sh -c '"$0"; :' "$0"; :`, entry.Command}
			return entry
		},
		"relay": underRelay,
	} {
		t.Run(name, func(t *testing.T) {
			const kills = 60
			s := script(t)
			entry := launch(testserver.Entry("s", s))
			entry.Restart.MaxDelay, entry.Restart.MinDelay = time.Millisecond, time.Millisecond
			entry.Stateless = true
			rt := spawnServers(t, entry)
			for range kills {
				pid := mustCall(t, rt, "s__pid", nil)
				time.Sleep(time.Millisecond) // until the server waits in its read
				mustKill(t, pid)
				if _, err := rt.Call(t.Context(), "s__write", args(`{"key":"k"}`)); err != nil {
					t.Error(err)
				}
			}
			if runs := len(s.Noted("write k")); runs != kills {
				t.Errorf("%d calls ran %d times", kills, runs)
			}
		})
	}
}

func TestServerOutlivesAKilledHelperThatSharesItsStdin(t *testing.T) {
	for name, launch := range map[string]func(config.Server) config.Server{"shell": underLauncher, "relay": underRelay} {
		t.Run(name, func(t *testing.T) {
			s := script(t, testserver.Helper)
			rt := spawnServers(t, launch(testserver.Entry("s", s)))
			pid := mustCall(t, rt, "s__pid", nil)
			mustKill(t, s.Noted("helper ")[0])
			for range 3 {
				if got := mustCall(t, rt, "s__pid", nil); got != pid {
					t.Fatalf("process %s answered in place of %s", got, pid)
				}
			}
		})
	}
}
