package supervisortest_test

import (
	"errors"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func playLegacy(t *testing.T, test func(*testing.T, *supervisor.Runtime, *supervisortest.Server)) {
	bubble.Test(t, func(t *testing.T) {
		server := supervisortest.NewLegacyServer("a", "echo")
		defer server.Close()
		rt, err := supervisortest.Connect(supervisor.MCP(), server).RequireAll().Spawn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer rt.Close()
		if status, _ := rt.Status("a"); status.Protocol != "2025-11-25" {
			t.Fatalf("the protocol is %q", status.Protocol)
		}
		wantCall(t, &rt.View)
		test(t, rt, server)
	})
}

// wantCall checks that a call fails with all of want, or with none succeeds.
func wantCall(t *testing.T, v *supervisor.View, want ...error) {
	t.Helper()
	_, err := v.Call(t.Context(), "a__echo", nil, commands.OnElicitation((*commands.Elicitation).Decline))
	if len(want) == 0 && err != nil {
		t.Fatal(err)
	}
	for _, target := range want {
		if !errors.Is(err, target) {
			t.Fatalf("error %v does not match %q", err, target)
		}
	}
}

func TestALegacyServerLosesItsStateInACrash(t *testing.T) {
	playLegacy(t, func(t *testing.T, rt *supervisor.Runtime, server *supervisortest.Server) {
		server.Crash()
		wantCall(t, &rt.View, commands.ErrNotSent, commands.ErrStateLost)
		wantCall(t, &rt.View)
		server.CrashInNextCall()
		wantCall(t, &rt.View, commands.ErrOutcomeUnknown)
		time.Sleep(time.Minute)
		if calls := server.Calls(); len(calls) != 3 || calls[0].Instance != 1 || calls[2].Instance != 2 {
			t.Errorf("the calls are %+v", calls)
		}
	})
}

func TestALegacyServerAsksAndWantsALoginOfEachUser(t *testing.T) {
	playLegacy(t, func(t *testing.T, rt *supervisor.Runtime, server *supervisortest.Server) {
		server.AskInNextCall(commands.Question{Message: "Sure?"})
		wantCall(t, &rt.View)
		if answer := server.Calls()[1].Answer; answer == nil || answer.Action != "decline" {
			t.Errorf("the answer is %+v", answer)
		}

		server.RequireLogin()
		if _, err := rt.User("ann").Authenticate(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
		wantCall(t, rt.User("ann"))
		wantCall(t, rt.User("bob"), commands.ErrNeedsAuth)
		server.Hang() // so that only Close can end the sessions
	})
}
