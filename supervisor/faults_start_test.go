package supervisor_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const modern, legacy = "2026-07-28", "2025-11-25"

func TestCallSucceedsAfterAnEndBetweenCalls(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		killServer(t, rt, "s")
		mustEcho(t, rt, "s")

		pid := statusOf(t, rt, "s").PID
		mustCall(t, rt, "s__exit", args(`{"code":0}`))
		waitStatus(t, rt, "s", func(s commands.Status) bool { return s.PID != pid })
		mustEcho(t, rt, "s")
		if status := statusOf(t, rt, "s"); status.Restarts != 2 || status.Exit != nil || status.Cause != nil {
			t.Errorf("status = %+v", status)
		}
	})
}

func TestFailedFirstStartsShowWhyAndAreRetried(t *testing.T) {
	s := script(t, testserver.FailsTwice)
	entry := testserver.Entry("s", s)
	entry.Restart.MinDelay = time.Hour // so only calls bring attempts about
	rt := spawnServers(t, entry)

	status := statusOf(t, rt, "s")
	if status.State != commands.Failed || status.Exit == nil || status.Exit.Code != 7 ||
		!slices.Equal(status.Stderr, []string{"cannot open the database"}) || status.NextAttempt.IsZero() || len(rt.Tools()) != 0 {
		t.Errorf("status = %+v", status)
	}
	_, err := rt.Call(t.Context(), "s__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnavailable)
	if text := fmt.Sprint(err); !strings.Contains(text, "code 7") || strings.Contains(text, "database") {
		t.Errorf("the error should have the exit code and no stderr: %s", text)
	}
	mustEcho(t, rt, "s")

	unattended := spawnServers(t, testserver.Entry("s", script(t, testserver.FailsTwice)))
	waitState(t, unattended, "s", commands.Connected)
}

func TestExitAfterEveryListingBacksOff(t *testing.T) {
	s := script(t, testserver.ExitsAfterList)
	rt := spawnServers(t, testserver.Entry("s", s))
	status := waitStatus(t, rt, "s", func(s commands.Status) bool { return time.Until(s.NextAttempt) > 500*time.Millisecond })
	// The delays are 0, 100, 200, 400 and 800 ms; a slow machine may show only the next.
	if status.Restarts < 4 || status.Restarts > 6 {
		t.Errorf("the delay passed 500 ms after %d restarts", status.Restarts)
	}
}

func TestSlowStartUnderWaitingCallsStartsOnce(t *testing.T) {
	s := script(t)
	s.StartDelay = 300 * time.Millisecond
	rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", s)).WithStartWait(0))
	var calls []*commands.CallTool
	for i := range 100 {
		calls = append(calls, startCall(t.Context(), rt, "s__echo", args(`{"text":"%d"}`, i)))
	}
	for i, call := range calls {
		if res, err := call.Wait(); err != nil || res.Text() != fmt.Sprint(i) {
			t.Fatalf("call %d: %v, %v", i, res, err)
		}
	}
	if starts := s.Noted("start "); len(starts) != 1 {
		t.Errorf("started %d times", len(starts))
	}
}

func TestHangAtStartFailsOnlyThatServer(t *testing.T) {
	hung := testserver.Entry("hung", script(t, testserver.HangsAtStart))
	hung.Timeouts.Start = 200 * time.Millisecond
	rt := spawnServers(t, hung, testserver.Entry("good", script(t)))
	mustEcho(t, rt, "good")
	if status := statusOf(t, rt, "hung"); status.State != commands.Failed || !strings.Contains(fmt.Sprint(status.Cause), "did not start in time") {
		t.Errorf("status = %s: %v", status.State, status.Cause)
	}
}

func TestQuietServersAreLeftAlone(t *testing.T) {
	const probe = 1500 * time.Millisecond
	for _, mode := range []testserver.Mode{testserver.SingleThreaded, testserver.IgnoresPing, testserver.RejectsPing} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			s := legacyScript(t, mode)
			entry := testserver.Entry("s", s)
			entry.Timeouts.Probe = probe
			rt := spawnServers(t, entry)
			if mode == testserver.SingleThreaded {
				mustCall(t, rt, "s__sleep", args(`{"ms":%d}`, 2*probe.Milliseconds()))
			}
			eventually(t, "it has been probed twice", func() bool { return len(s.Noted("ping")) >= 2 || len(s.Noted("tools/list")) >= 3 })
			if status := statusOf(t, rt, "s"); status.State != commands.Connected || status.Restarts != 0 {
				t.Errorf("status = %+v", status)
			}
		})
	}
}

func TestAbandonedCallIsCancelledAndTheProcessKept(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		entry := testserver.Entry("s", s)
		entry.Timeouts.Call = time.Second
		rt := spawnServers(t, entry)
		pid := statusOf(t, rt, "s").PID

		_, err := rt.Call(t.Context(), "s__sleep", args(`{"ms":1500}`))
		wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrTimeout)

		ctx, cancel := context.WithCancel(t.Context())
		call := startCall(ctx, rt, "s__write", args(`{"key":"k","ms":500}`))
		eventually(t, "the call has arrived", func() bool { return len(s.Noted("write k")) == 1 })
		cancel()
		_, err = call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown, context.Canceled)

		// Both late replies come while this call runs.
		if got := mustCall(t, rt, "s__progress", args(`{"steps":7,"ms":100}`)); got != "done" {
			t.Errorf("got %q", got)
		}
		if n := len(s.Noted("notifications/cancelled")); n != 2 || statusOf(t, rt, "s").PID != pid {
			t.Errorf("%d cancellations; status %+v", n, statusOf(t, rt, "s"))
		}
	})
}

func TestLegacyServersThatDislikeTheProbe(t *testing.T) {
	scripts := map[string]testserver.Script{
		"ignores": legacyScript(t, testserver.IgnoresProbe),
		"exits":   legacyScript(t, testserver.ExitsOnProbe),
	}
	for _, code := range []int{-32601, -32600, -32602, -32000, -32004, -32022, 1} {
		s := legacyScript(t)
		s.ProbeCode = code
		scripts[fmt.Sprint("rejects with ", code)] = s
	}
	for name, s := range scripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rt := spawnServers(t, testserver.Entry("s", s))
			if status := statusOf(t, rt, "s"); status.State != commands.Connected || status.Protocol != legacy || status.Restarts != 0 {
				t.Fatalf("status = %+v", status)
			}
			killServer(t, rt, "s")
			mustEcho(t, rt, "s")
			if n := len(s.Noted("server/discover")); n != 1 {
				t.Errorf("probed %d times, want 1", n)
			}
		})
	}
}

func TestServerThatGoesDeafOnTheProbeIsReachedWithoutIt(t *testing.T) {
	entry := testserver.Entry("s", legacyScript(t, testserver.DeafAfterProbe))
	entry.Timeouts.Start = time.Second
	waitState(t, spawnServers(t, entry), "s", commands.Connected)
}

func TestSlowStartKeepsItsProcessAndItsNewestEra(t *testing.T) {
	for name, c := range map[string]struct {
		script testserver.Script
		want   string
	}{
		"go-sdk":          {script(t, testserver.OnSDK), modern},
		"scripted modern": {script(t), modern},
		"scripted legacy": {legacyScript(t), legacy},
		"ignores probe":   {legacyScript(t, testserver.IgnoresProbe), legacy},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.script.StartDelay = 2500 * time.Millisecond // past the wait for the probe
			rt := spawnServers(t, testserver.Entry("s", c.script))
			mustEcho(t, rt, "s")
			if got, starts := statusOf(t, rt, "s").Protocol, len(c.script.Noted("start ")); got != c.want || starts != 1 {
				t.Errorf("protocol %s after %d starts, want %s after 1", got, starts, c.want)
			}
		})
	}
}

func TestWrongOrSloppyGreetingKeepsTheTools(t *testing.T) {
	for _, s := range []testserver.Script{
		script(t, testserver.WrongCapability), legacyScript(t, testserver.WrongCapability), legacyScript(t, testserver.SloppyGreeting),
	} {
		rt := spawnServers(t, testserver.Entry("s", s))
		mustEcho(t, rt, "s")
		if resources, err := rt.ListResources(t.Context(), "s"); err != nil || len(resources) != 0 {
			t.Errorf("%v: ListResources = %v, %v", s.Modes, resources, err)
		}
	}
}
