package supervisortest_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/supervisor"
	"github.com/mcpvisor/mcpvisor/supervisor/supervisortest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scene is a runtime with the servers "a", which is staged, and "b", which must not notice.
type scene struct {
	*testing.T
	*supervisortest.Server
	rt      *supervisor.Runtime
	changes <-chan commands.StatusChange
}

func play(t *testing.T, test func(scene)) {
	bubble.Test(t, func(t *testing.T) {
		a, b := supervisortest.NewServer("a", "echo"), supervisortest.NewServer("b", "echo")
		rt, err := supervisortest.Connect(supervisor.MCP(), a, b).RequireAll().Spawn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer rt.Close()
		s := scene{t, a, rt, rt.WatchStatus(t.Context())}
		s.wantStates(commands.Connected)
		test(s)
		if status, _ := rt.Status("b"); status.State != commands.Connected || status.Restarts != 0 {
			t.Errorf("the other server: %+v", status)
		}
	})
}

// wantStates checks the states that "a" has entered since the last check.
func (s scene) wantStates(want ...commands.State) {
	s.Helper()
	var got []commands.State
	for synctest.Wait(); len(s.changes) > 0; synctest.Wait() {
		if c := <-s.changes; c.Server == "a" && c.State != c.From {
			got = append(got, c.State)
		}
	}
	if !slices.Equal(got, want) {
		s.Errorf("states = %v, want %v", got, want)
	}
}

func (s scene) wantCall(want error, opts ...commands.CallOption) {
	s.Helper()
	const arguments = `{"n":9007199254740993}`
	res, err := s.rt.Call(s.Context(), "a__echo", json.RawMessage(arguments), opts...)
	if !errors.Is(err, want) || (err == nil && res.Text() != arguments) {
		s.Fatalf("Call = %v, %v; want error %v", res, err, want)
	}
}

func TestCrashBetweenCalls(t *testing.T) {
	play(t, func(s scene) {
		for range 3 {
			s.Crash()
			time.Sleep(time.Second)
			s.wantStates(commands.Restarting, commands.Connected)
			s.wantCall(nil)
			time.Sleep(time.Minute)
		}
	})
}

func TestCrashInACall(t *testing.T) {
	play(t, func(s scene) {
		s.CrashInNextCall()
		s.wantCall(commands.ErrOutcomeUnknown)
		s.wantCall(nil)
		s.wantStates(commands.Restarting, commands.Connected)
		if calls := s.Calls(); len(calls) != 2 || calls[0].Tool != "echo" {
			s.Errorf("calls = %v", calls)
		}
	})
}

func TestHang(t *testing.T) {
	play(t, func(s scene) {
		s.Hang()
		time.AfterFunc(time.Second, s.Resume)
		s.wantCall(nil)

		s.Hang()
		s.wantCall(commands.ErrTimeout)
		time.Sleep(2 * time.Minute)
		s.wantStates(commands.Restarting, commands.Failed)
		s.Resume()
		s.wantCall(nil)
		s.wantStates(commands.Connected)
	})
}

func TestQuestions(t *testing.T) {
	play(t, func(s scene) {
		for i, q := range []commands.Question{
			{Message: "Who?", Schema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)},
			{Message: "Sign here", URL: "https://example.com/sign"},
		} {
			s.AskInNextCall(q)
			go func() {
				e := <-s.rt.Elicitations()
				if e.Message != q.Message || e.URL != q.URL || string(e.Schema) != string(q.Schema) {
					s.Errorf("question = %+v, want %+v", e.Question, q)
				}
				_ = e.Accept(map[string]string{"name": "x"})
			}()
			s.wantCall(nil)
			if answer := s.Calls()[i].Answer; answer.Action != commands.Accepted || string(answer.Content) != []string{`{"name":"x"}`, ""}[i] {
				s.Errorf("answer = %s %s", answer.Action, answer.Content)
			}
		}
		if s.wantCall(nil); s.Calls()[2].Answer != nil {
			s.Error("a question was asked twice")
		}
	})
}

func TestLogin(t *testing.T) {
	play(t, func(s scene) {
		for range 2 {
			s.RequireLogin()
			s.wantCall(commands.ErrNeedsAuth)
			s.wantStates(commands.NeedsAuth)
			if _, err := s.rt.Authenticate(s.Context(), "a"); err != nil {
				s.Fatal(err)
			}
			s.wantStates(commands.Starting, commands.Connected)
			s.wantCall(nil)
		}
	})
}

func TestAToolAddedLaterIsListed(t *testing.T) {
	play(t, func(s scene) {
		s.AddTool(&mcp.Tool{Name: "own"}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true}, nil
		})
		time.Sleep(time.Second)
		if res, err := s.rt.Call(s.Context(), "a__own", nil); err != nil || !res.IsError {
			s.Errorf("Call = %v, %v", res, err)
		}
	})
}

func TestNoOtherAddressIsReached(t *testing.T) {
	play(t, func(s scene) {
		stranger := config.Server{Name: "c", URL: supervisortest.NewServer("c").Entry().URL}
		if _, err := s.rt.Add(s.Context(), stranger); err == nil || !strings.Contains(err.Error(), "no staged server") {
			s.Errorf("Add: %v", err)
		}
	})
}
