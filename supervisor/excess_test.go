package supervisor_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// leaky returns an entry with tools that leak memory and start processes.
func leaky(s testserver.Script, limits config.Limits) config.Server {
	s.Tools = append(s.Tools, `{"name":"leak","inputSchema":{"type":"object"}}`, `{"name":"fork","inputSchema":{"type":"object"}}`)
	server := testserver.Entry("s", s)
	server.Limits, server.Timeouts.Stop = limits, 200*time.Millisecond
	return server
}

// growth returns the memory of a new server, and what a leak of one MiB adds to that.
// The race detector changes both.
func growth(t *testing.T) (base, perMiB int64) {
	rt := spawnServers(t, leaky(script(t), config.Limits{Memory: 1 << 40}))
	defer rt.Close()
	base = statusOf(t, rt, "s").Usage.Memory
	mustCall(t, rt, "s__leak", args(`{"bytes":%d,"ms":600}`, 16<<20))
	eventually(t, "the leak shows", func() bool { return statusOf(t, rt, "s").Usage.Memory > base+15<<20 })
	return base, (statusOf(t, rt, "s").Usage.Memory - base) / 16
}

func waitEnd(t *testing.T, rt *supervisor.Runtime, reason commands.EndReason) {
	t.Helper()
	status := waitStatus(t, rt, "s", func(s commands.Status) bool { return s.LastEnd != nil && s.State == commands.Connected })
	if status.LastEnd.Reason != reason {
		t.Errorf("it ended by %q, want %q", status.LastEnd.Reason, reason)
	}
}

func waitUntilDue(t *testing.T, rt *supervisor.Runtime) {
	t.Helper()
	waitStatus(t, rt, "s", func(s commands.Status) bool {
		return strings.Contains(strings.Join(s.Warnings, ""), "it is replaced once")
	})
}

func TestUsageIsInTheStatusAndIsNoChange(t *testing.T) {
	rt := spawnServers(t, leaky(script(t, testserver.Helper), config.Limits{}))
	first := statusOf(t, rt, "s").Usage
	if first == nil || first.Processes != 2 || first.Memory == 0 {
		t.Fatalf("the first status has the usage %+v", first)
	}
	changes := rt.WatchStatus(t.Context())
	receive(t, changes)
	mustCall(t, rt, "s__leak", args(`{"bytes":%d}`, 32<<20))
	eventually(t, "the leak shows", func() bool {
		now := rt.Instances()[0].Usage
		hasNoCPU := runtime.GOOS == "windows" && now.CPU == 0 // Wine keeps no times for a job
		return now.Memory > first.Memory+30<<20 && (now.CPU > first.CPU || hasNoCPU)
	})
	rt.Close()
	if change := receive(t, changes); change.State != commands.Stopped || change.Usage != nil {
		t.Errorf("the next change is %s with the usage %+v", change.State, change.Usage)
	}
}

func TestALeakingServerIsReplacedWithNoFailedCall(t *testing.T) {
	base, perMiB := growth(t)
	server := leaky(script(t), config.Limits{Memory: base + 48*perMiB})
	server.Stateless = true
	rt := spawnServers(t, server)
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	for range 4 {
		callers.Go(func() {
			for ctx.Err() == nil {
				if _, err := rt.Call(t.Context(), "s__leak", args(`{"bytes":%d,"ms":25}`, 256<<10)); err != nil {
					t.Errorf("a call failed: %v", err)
					return
				}
			}
		})
	}
	defer callers.Wait()
	defer stop()
	status := waitStatus(t, rt, "s", func(s commands.Status) bool { return s.Instance > 3 })
	if status.LastEnd.Reason != commands.EndedByMemory || status.Restarts != 0 {
		t.Errorf("it ended by %q, after %d restarts", status.LastEnd.Reason, status.Restarts)
	}
}

func TestAReplacementWaitsForTheCallAndTellsOfLostState(t *testing.T) {
	rt := spawnServers(t, leaky(script(t), config.Limits{Processes: 1}))
	old := strconv.Itoa(statusOf(t, rt, "s").PID)
	inFlight := startCall(t.Context(), rt, "s__fork", args(`{"steps":1,"ms":3000}`))
	waitUntilDue(t, rt)
	waiting := startCall(t.Context(), rt, "s__write", args(`{"key":"k"}`))

	if res, err := inFlight.Wait(); err != nil || res.Text() != old {
		t.Fatalf("the call in flight: %v, %v", res, err)
	}
	_, err := waiting.Wait()
	wantFailure(t, err, commands.ErrNotSent, commands.ErrStateLost)
	waitEnd(t, rt, commands.EndedByProcesses)
}

func TestAReplacementWaitsForATask(t *testing.T) {
	inBothEras(t, runsTasks, func(t *testing.T, s testserver.Script) {
		s.PollInterval = 20 * time.Millisecond
		rt := spawnServers(t, leaky(s, config.Limits{Processes: 1}))
		task := detach(t, &rt.View, "s__job", heldJob)
		mustCall(t, rt, "s__fork", args(`{"steps":1,"ms":1000}`))
		waitUntilDue(t, rt)
		s.FinishTask("k")
		// Shorter than a hold, which requests about a task must not wait out.
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if _, err := rt.AwaitTask(ctx, task); err != nil {
			t.Fatalf("the task: %v", err)
		}
		waitEnd(t, rt, commands.EndedByProcesses)
	})
}

func TestAServerFarPastItsLimitIsEndedDuringACall(t *testing.T) {
	base, _ := growth(t)
	limit := base + 8<<20
	rt := spawnServers(t, leaky(script(t, testserver.Stubborn), config.Limits{Memory: limit}))
	_, err := rt.Call(t.Context(), "s__leak", args(`{"bytes":%d,"ms":30000}`, 2*limit))
	wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrUnavailable, commands.ErrStateLost)
	if err == nil || !strings.Contains(err.Error(), "more than twice its limits.memory") {
		t.Errorf("the error is %v", err)
	}
	waitEnd(t, rt, commands.EndedByMemory)
	mustEcho(t, rt, "s")
}

func TestAnOldProcessIsEndedFarPastItsLimit(t *testing.T) {
	s := script(t)
	server := leaky(s, config.Limits{})
	rt := spawnServers(t, server)
	call := startCall(t.Context(), rt, "s__fork", args(`{"steps":2,"ms":30000}`))
	eventually(t, "the helpers run", func() bool { return len(s.Noted("helper ")) == 2 })
	server.Args, server.Limits.Processes = []string{"changed"}, 1
	if _, err := rt.SetServers(t.Context(), server); err != nil {
		t.Fatal(err)
	}
	if _, err := call.Wait(); err == nil || !strings.Contains(err.Error(), "3 processes, more than twice") {
		t.Errorf("the error is %v", err)
	}
}

func TestAServerThatIsOverItsLimitFromTheStartFails(t *testing.T) {
	s := script(t, testserver.Helper)
	server := leaky(s, config.Limits{Processes: 1})
	server.Restart.MinDelay = time.Hour
	status := statusOf(t, spawnServers(t, server), "s")
	if status.State != commands.Failed || !strings.Contains(status.Cause.Error(), "limits.processes of 1, before its first call") {
		t.Errorf("it is %s: %v", status.State, status.Cause)
	}
	if wait := time.Until(status.NextAttempt); wait < 30*time.Minute {
		t.Errorf("the next attempt is in %v", wait)
	}
}
