package supervisor_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestGuaranteeNoWriteRunsOnABlankServerUnannounced(t *testing.T) {
	entry := config.Server{Name: "s"}
	for name, c := range map[string]struct {
		reason commands.EndReason
		end    func(context.Context, *supervisor.Runtime, *counter)
	}{
		"crash":   {commands.EndedByFailure, func(_ context.Context, _ *supervisor.Runtime, c *counter) { c.crash() }},
		"restart": {commands.EndedByRestart, func(ctx context.Context, rt *supervisor.Runtime, _ *counter) { _, _ = rt.Restart(ctx, "s") }},
		"reload": {commands.EndedByReload, func(ctx context.Context, rt *supervisor.Runtime, _ *counter) {
			_, _ = rt.SetServers(ctx, config.Server{Name: "s", Args: []string{"new"}})
		}},
		"becoming shared": {commands.EndedByReload, func(ctx context.Context, rt *supervisor.Runtime, _ *counter) {
			_, _ = rt.SetServers(ctx, config.Server{Name: "s", Shared: true})
		}},
		"disable": {commands.EndedByHost, func(ctx context.Context, rt *supervisor.Runtime, _ *counter) {
			_, _ = rt.Disable(ctx, "s")
			_, _ = rt.Enable(ctx, "s")
		}},
		"remove": {"", func(ctx context.Context, rt *supervisor.Runtime, _ *counter) {
			_, _ = rt.Remove(ctx, "s")
			_, _ = rt.Add(ctx, entry)
		}},
	} {
		for who, view := range map[string]func(*supervisor.Runtime) *supervisor.View{
			"runtime": func(rt *supervisor.Runtime) *supervisor.View { return &rt.View },
			"user":    func(rt *supervisor.Runtime) *supervisor.View { return rt.User("ann") },
		} {
			t.Run(name+"/"+who, func(t *testing.T) {
				withCounter(t, entry, func(t *testing.T, rt *supervisor.Runtime, server *counter) {
					v := view(rt)
					wantText(t, v, "add", "1")
					c.end(t.Context(), rt, server)
					if c.reason != "" {
						wantEnd(t, v, c.reason)
					}
					wantRefusedWrite(t, v)
					wantText(t, v, "add", "1")
					if status, _ := v.Status("s"); c.reason != "" && status.Instance != 2 {
						t.Errorf("this is instance %d", status.Instance)
					}
					server.wantAlive(t, 1)
				})
			})
		}
	}
}

func TestAReadAfterALossSaysSoAndDoesNotStandForTheRefusal(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		wantText(t, &rt.View, "add", "1")
		c.crash()
		wantRestarted(t, &rt.View, "peek")
		wantText(t, &rt.View, "peek", "0")
		wantRefusedWrite(t, &rt.View)
	})
}

func TestNothingIsLostWithoutAWriteOrWithoutState(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		wantText(t, &rt.View, "peek", "0")
		_, err := rt.Call(t.Context(), "s__add", args(`[]`))
		wantFailure(t, err, commands.ErrNotSent, commands.ErrInvalidArguments)
		c.crash()
		wantText(t, &rt.View, "add", "1")
	})
	withCounter(t, config.Server{Stateless: true}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		wantText(t, &rt.View, "add", "1")
		c.crash()
		wantText(t, &rt.View, "add", "1")
	})
}

func TestAnIdleTimeoutIsOnlyReported(t *testing.T) {
	withCounter(t, config.Server{Timeouts: config.Timeouts{Idle: time.Minute}}, func(t *testing.T, rt *supervisor.Runtime, _ *counter) {
		wantText(t, &rt.View, "add", "1")
		time.Sleep(2 * time.Minute)
		wantEnd(t, &rt.View, commands.EndedByIdleness)
		wantRestarted(t, &rt.View, "add")
		wantText(t, &rt.View, "add", "2")
	})
}

func TestWritesThatWaitedAreRefusedWithTheOneThatFailed(t *testing.T) {
	s := script(t)
	entry := testserver.Entry("s", s)
	entry.Limits.Concurrent = 1
	rt := spawnServers(t, entry)
	running := startCall(t.Context(), rt, "s__write", args(`{"key":"first","ms":600000}`))
	var waiting []*commands.CallTool
	for range 3 {
		waiting = append(waiting, startCall(t.Context(), rt, "s__write", args(`{"key":"later"}`)))
	}
	eventually(t, "the first write runs", func() bool { return len(s.Noted("write first")) == 1 })
	killServer(t, rt, "s")

	_, err := running.Wait()
	wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrStateLost)
	for _, call := range waiting {
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrNotSent, commands.ErrStateLost)
		if text := err.Error(); !strings.Contains(text, "restarted blank") || !strings.Contains(text, "earlier steps") {
			t.Errorf("the refusal says %q", text)
		}
	}
	mustCall(t, rt, "s__write", args(`{"key":"told"}`))
	if ran := s.Noted("write later"); len(ran) > 0 {
		t.Errorf("%d of the waiting writes ran", len(ran))
	}
}

func TestAWriteThatWasStillInThePipeIsNotSentToABlankServer(t *testing.T) {
	s := script(t)
	rt := spawnServers(t, testserver.Entry("s", s))
	mustCall(t, rt, "s__deafen", nil) // which is a write
	call := startCall(t.Context(), rt, "s__write", args(`{"key":"k"}`))
	killServer(t, rt, "s")
	_, err := call.Wait()
	wantFailure(t, err, commands.ErrNotSent, commands.ErrStateLost)
}

func TestALossIsToldOnlyByAnErrorThatReachesItsCaller(t *testing.T) {
	withCounter(t, config.Server{}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		wantText(t, &rt.View, "add", "1")
		c.crash()

		ctx, cancel := context.WithCancel(t.Context())
		_, err := rt.Call(ctx, "s__add", nil, bridge.Admit(func(commands.Tool) error {
			cancel() // the caller leaves just before the refusal
			return nil
		}))
		wantFailure(t, err, commands.ErrStateLost)

		_, err = rt.Call(t.Context(), "s__add", nil)
		lost, ok := errors.AsType[callerr.Undeliverable](err)
		if !ok {
			t.Fatalf("the second write gave %v", err)
		}
		lost.Undelivered()

		wantRefusedWrite(t, &rt.View)
		wantText(t, &rt.View, "add", "1")
	})
}

func TestEachSessionOfASharedServerIsToldOfItsOwnLoss(t *testing.T) {
	withCounter(t, config.Server{Shared: true}, func(t *testing.T, rt *supervisor.Runtime, c *counter) {
		ann, bob, eve := rt.User("ann"), rt.User("bob"), rt.User("eve")
		wantText(t, ann, "add", "1")
		wantText(t, bob, "add", "2")
		wantText(t, eve, "peek", "2")
		c.wantAlive(t, 1)
		c.crash()
		wantRefusedWrite(t, ann)
		wantRefusedWrite(t, bob)
		wantText(t, eve, "add", "1")

		_, err := ann.Restart(t.Context(), "s")
		wantFailure(t, err, commands.ErrNotSent)
		if err := eve.End(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		wantText(t, ann, "peek", "1")
	})
}
