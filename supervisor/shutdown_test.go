package supervisor_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func beginShutdown(ctx context.Context, rt *supervisor.Runtime) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- rt.Shutdown(ctx) }()
	return ended
}

func TestShutdownFinishesWhatWasTakenAndRefusesTheRest(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a", Limits: config.Limits{Concurrent: 1}}, config.Server{Name: "lazy", Lazy: true}))
		start := time.Now()
		taken := []*commands.CallTool{
			startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`)),
			startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`)),
			startCall(t.Context(), rt, "lazy__sleep", args(`{"ms":1000}`)),
		}
		ended := beginShutdown(t.Context(), rt)
		synctest.Wait()

		_, err := rt.Call(t.Context(), "a__echo", nil)
		wantFailure(t, err, commands.ErrNotSent, commands.ErrClosed)
		_, err = rt.Restart(t.Context(), "a")
		wantFailure(t, err, commands.ErrNotSent, commands.ErrClosed)

		if err := <-ended; err != nil || time.Since(start) != 2*time.Minute {
			t.Errorf("Shutdown after %v: %v", time.Since(start), err)
		}
		for _, call := range taken {
			if _, err := call.Wait(); err != nil {
				t.Error(err)
			}
		}
		if err := rt.Shutdown(t.Context()); err != nil {
			t.Errorf("a second Shutdown: %v", err)
		}
	})
}

func TestShutdownLetsAQuestionBeAnswered(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a"}))
		call := startCall(t.Context(), rt, "a__ask", nil)
		question := <-rt.Elicitations()
		ended := beginShutdown(t.Context(), rt)
		time.Sleep(time.Minute)
		answerErr := question.Accept(map[string]string{"name": "late"})
		if _, err := call.Wait(); errors.Join(answerErr, err, <-ended) != nil {
			t.Errorf("Accept: %v; Call: %v", answerErr, err)
		}
	})
}

func TestShutdownClosesWhenItsContextEnds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a"}))
		call := startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if err := rt.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("Shutdown after %v: %v", time.Since(start), err)
		}
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrClosed)
	})
}

func TestShutdownWaitsForACallOnAReplacedConnection(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		rt := spawn(t, inMemory(config.Server{Name: "a"}))
		call := startCall(t.Context(), rt, "a__sleep", args(`{"ms":60000}`))
		rt.Commands() <- commands.NewSetServers(t.Context(), config.Server{Name: "a", Deferred: true})
		synctest.Wait()
		if err := rt.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if _, err := call.Wait(); err != nil {
			t.Error(err)
		}
	})
}

func TestShutdownRestartsNothing(t *testing.T) {
	s, other := script(t), script(t, testserver.SavesState)
	entry := testserver.Entry("a", s)
	entry.Limits.Concurrent = 1
	rt := spawnServers(t, entry, testserver.Entry("other", other))
	running := startCall(t.Context(), rt, "a__write", args(`{"key":"first","ms":60000}`))
	queued := startCall(t.Context(), rt, "a__write", args(`{"key":"second"}`))
	eventually(t, "the call runs", func() bool { return len(s.Noted("write ")) == 1 })

	ended := beginShutdown(t.Context(), rt)
	waitState(t, rt, "other", commands.Stopped)
	killServer(t, rt, "a")
	if err := receive(t, ended); err != nil {
		t.Fatal(err)
	}
	_, err := running.Wait()
	wantFailure(t, err, commands.ErrOutcomeUnknown)
	_, err = queued.Wait()
	wantFailure(t, err, commands.ErrNotSent)
	wantStarts(t, s, 1)
	if len(other.Noted("saved")) != 1 {
		t.Error("the other server had no time to save its state")
	}
}
