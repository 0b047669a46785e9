package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// replied checks a command's reply, as in replied(t, commands.Connected)(rt.Restart(ctx, "a")).
func replied(t testing.TB, want commands.State) func(commands.Status, error) commands.Status {
	return func(status commands.Status, err error) commands.Status {
		t.Helper()
		if err != nil || status.State != want {
			t.Fatalf("reply = %s, %v; want %s", status.State, err, want)
		}
		return status
	}
}

func wantStarts(t testing.TB, s testserver.Script, want int) {
	t.Helper()
	if got := len(s.Noted("start ")); got != want {
		t.Errorf("the server started %d times, want %d", got, want)
	}
}

// inMemory returns a builder with the go-sdk server under each entry, for tests in a bubble.
func inMemory(entries ...config.Server) *supervisor.Builder {
	b := supervisor.MCP().WithServers(entries...)
	for _, entry := range entries {
		b.RegisterInMemoryServer(entry.Name, testserver.Factory)
	}
	return b
}

func TestAddRepliesAfterTheFirstAttempt(t *testing.T) {
	rt, s := spawnServers(t), script(t)
	s.StartDelay = 50 * time.Millisecond
	status := replied(t, commands.Connected)(rt.Add(t.Context(), testserver.Entry("a", s)))
	if status.PID == 0 || status.Tools == 0 || status.Tools != len(rt.Tools()) {
		t.Errorf("status = %+v, with %d tools listed", status, len(rt.Tools()))
	}
	mustEcho(t, rt, "a")

	_, err := rt.Add(t.Context(), testserver.Entry("a", s))
	wantFailure(t, err, commands.ErrNotSent)
	wantStarts(t, s, 1)
}

func TestAddKeepsAServerWhoseFirstAttemptFailed(t *testing.T) {
	rt := spawnServers(t)
	status, err := rt.Add(t.Context(), testserver.Entry("a", script(t, testserver.FailsTwice)))
	if !errors.Is(err, commands.ErrUnavailable) || status.State != commands.Failed || status.Exit == nil || status.Exit.Code != 7 {
		t.Errorf("reply = %+v, %v", status, err)
	}
	waitState(t, rt, "a", commands.Connected)
}

func TestAddRefusesABadEntry(t *testing.T) {
	rt := spawnServers(t)
	for cause, entry := range map[string]config.Server{"no name": {Command: "x"}, `"command" or a "url"`: {Name: "a"}} {
		if _, err := rt.Add(t.Context(), entry); !errors.Is(err, commands.ErrNotSent) || !strings.Contains(err.Error(), cause) {
			t.Errorf("Add: %v, want it to say %s", err, cause)
		}
	}
	if statuses := rt.Statuses(); len(statuses) > 0 {
		t.Errorf("statuses = %v", statuses)
	}
}

func TestRemoveRepliesWhenTheServerHasGone(t *testing.T) {
	s := script(t, testserver.SavesState)
	rt := spawnServers(t, testserver.Entry("a", s))
	replied(t, commands.Stopped)(rt.Remove(t.Context(), "a"))
	if len(s.Noted("saved")) != 1 || len(rt.Tools())+len(rt.Statuses())+len(rt.Instructions()) > 0 {
		t.Errorf("saved: %q; left: %v, %v", s.Noted("saved"), toolNames(rt), rt.Statuses())
	}
	_, err := rt.Call(t.Context(), "a__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownTool)

	replied(t, commands.Connected)(rt.Add(t.Context(), testserver.Entry("a", s)))
	mustEcho(t, rt, "a")
}

func TestDisableWithdrawsToolsUntilEnable(t *testing.T) {
	s := script(t, testserver.SavesState)
	rt := spawnServers(t, testserver.Entry("a", s))
	tools := toolNames(rt)
	for range 2 {
		replied(t, commands.Disabled)(rt.Disable(t.Context(), "a"))
	}
	if len(s.Noted("saved")) != 1 || len(rt.Tools())+len(rt.Instructions()) > 0 {
		t.Errorf("saved: %q; left: %v", s.Noted("saved"), toolNames(rt))
	}
	_, err := rt.Call(t.Context(), "a__echo", nil)
	wantFailure(t, err, commands.ErrNotSent, commands.ErrDisabled)
	_, err = rt.Restart(t.Context(), "a")
	wantFailure(t, err, commands.ErrNotSent, commands.ErrDisabled)

	for range 2 {
		replied(t, commands.Connected)(rt.Enable(t.Context(), "a"))
	}
	if got := toolNames(rt); !slices.Equal(got, tools) {
		t.Errorf("tools = %v, want %v", got, tools)
	}
	wantStarts(t, s, 2)
}

func TestRestartReplacesOnlyItsServer(t *testing.T) {
	a, b := script(t), script(t)
	rt := spawnServers(t, testserver.Entry("a", a), testserver.Entry("b", b))
	before := statusOf(t, rt, "a").PID
	status := replied(t, commands.Connected)(rt.Restart(t.Context(), "a"))
	if pid := mustCall(t, rt, "a__pid", nil); status.PID == before || pid != fmt.Sprint(status.PID) || status.Restarts != 0 {
		t.Errorf("pid %d became %s; status = %+v", before, pid, status)
	}
	wantStarts(t, a, 2)
	wantStarts(t, b, 1)
}

func TestControlCommandsNameAnUnknownServer(t *testing.T) {
	rt := spawnServers(t)
	for _, command := range []func(context.Context, string) (commands.Status, error){rt.Remove, rt.Restart, rt.Enable, rt.Disable} {
		_, err := command(t.Context(), "nobody")
		wantFailure(t, err, commands.ErrNotSent, commands.ErrUnknownServer)
	}
}

func TestStoppingByCommandGivesCallsAShortGrace(t *testing.T) {
	for name, command := range map[string]func(*supervisor.Runtime, context.Context, string) (commands.Status, error){
		"remove": (*supervisor.Runtime).Remove, "restart": (*supervisor.Runtime).Restart, "disable": (*supervisor.Runtime).Disable,
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				rt := spawn(t, inMemory(config.Server{Name: "a"}))
				short := startCall(t.Context(), rt, "a__sleep", args(`{"ms":1000}`))
				long := startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`))
				start := time.Now()
				if _, err := command(rt, t.Context(), "a"); err != nil || time.Since(start) != 2*time.Second {
					t.Errorf("reply after %v: %v", time.Since(start), err)
				}
				if _, err := short.Wait(); err != nil {
					t.Error(err)
				}
				_, err := long.Wait()
				wantFailure(t, err, commands.ErrOutcomeUnknown)
			})
		})
	}
}

func TestRestartPolicies(t *testing.T) {
	for _, c := range []struct {
		policy config.RestartPolicy
		code   int
		want   commands.State
	}{
		{"", 0, commands.Connected}, {config.RestartAlways, 1, commands.Connected},
		{config.RestartOnFailure, 0, commands.Stopped}, {config.RestartOnFailure, 1, commands.Connected},
		{config.RestartNever, 0, commands.Stopped}, {config.RestartNever, 1, commands.Failed},
	} {
		t.Run(fmt.Sprintf("%s after exit %d", c.policy, c.code), func(t *testing.T) {
			s := script(t)
			entry := testserver.Entry("a", s)
			entry.Restart.Policy = c.policy
			rt := spawnServers(t, entry)
			pid := statusOf(t, rt, "a").PID
			mustCall(t, rt, "a__exit", args(`{"code":%d}`, c.code))
			status := waitStatus(t, rt, "a", func(s commands.Status) bool { return s.PID != pid && s.State != commands.Restarting })
			if status.State != c.want || !status.NextAttempt.IsZero() {
				t.Fatalf("status = %+v, want %s", status, c.want)
			}
			if c.want != commands.Connected {
				_, err := rt.Call(t.Context(), "a__echo", nil)
				wantFailure(t, err, commands.ErrNotSent, commands.ErrUnavailable)
				wantStarts(t, s, 1)
				replied(t, commands.Connected)(rt.Restart(t.Context(), "a"))
			}
			mustEcho(t, rt, "a")
		})
	}
}

func TestRestartLimitCountsRestartsInARow(t *testing.T) {
	for stableAfter, want := range map[time.Duration]commands.State{time.Hour: commands.Failed, time.Nanosecond: commands.Connected} {
		entry := testserver.Entry("a", script(t))
		entry.Restart = config.Restart{Limit: 2, MinDelay: time.Millisecond, StableAfter: stableAfter}
		rt := spawnServers(t, entry)
		for range 3 {
			waitState(t, rt, "a", commands.Connected)
			killServer(t, rt, "a")
		}
		status := waitStatus(t, rt, "a", func(s commands.Status) bool { return s.State != commands.Restarting })
		if status.State != want || !status.NextAttempt.IsZero() {
			t.Errorf("stable after %v: status = %+v, want %s", stableAfter, status, want)
		}
	}
}
