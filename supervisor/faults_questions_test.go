package supervisor_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// inVirtualTime runs a test against an in-memory server "s" of each era, on default settings.
func inVirtualTime(t *testing.T, test func(*testing.T, *supervisor.Runtime)) {
	for _, protocol := range []string{legacy, modern} {
		t.Run(protocol, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				test(t, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", testserver.Factory).
					WithServers(config.Server{Name: "s", Protocol: protocol})))
			})
		})
	}
}

func wantAnswer(t *testing.T, call *commands.CallTool, action commands.Action) {
	t.Helper()
	if res, err := call.Wait(); err != nil || !strings.Contains(res.Text(), `"action":"`+string(action)+`"`) {
		t.Errorf("the call gave %+v, %v; want the answer %q", res, err, action)
	}
}

func isOpen(e *commands.Elicitation) bool {
	select {
	case <-e.Done():
		return false
	default:
		return true
	}
}

func TestPersonMayTakeLongerThanTheCallTimeout(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, rt *supervisor.Runtime) {
		questions := rt.Elicitations()
		call := startCall(t.Context(), rt, "s__ask", args(`{"text":"Who?"}`))
		q := <-questions
		if q.Server != "s" || q.Tool != "s__ask" || q.Message != "Who?" {
			t.Errorf("question = %+v", q.Question)
		}
		time.Sleep(9 * time.Minute)
		if err := q.Accept(map[string]string{"name": "x"}); !errors.Is(err, commands.ErrInvalidAnswer) || !isOpen(q) {
			t.Errorf("a short name gave %v, and open is %v", err, isOpen(q))
		}
		if err := q.Accept(map[string]string{"name": "xy"}); err != nil {
			t.Error(err)
		}
		wantAnswer(t, call, commands.Accepted)
	})
}

func TestQuestionEndsAfterTenMinutes(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, rt *supervisor.Runtime) {
		questions, start := rt.Elicitations(), time.Now()
		call := startCall(t.Context(), rt, "s__ask", nil)
		q := <-questions
		wantAnswer(t, call, commands.Cancelled)
		if took := time.Since(start); took != 10*time.Minute || !errors.Is(q.Accept(map[string]string{"name": "late"}), commands.ErrQuestionEnded) {
			t.Errorf("it ended after %v", took)
		}
	})
}

func TestQuestionThatNobodyListensForIsCancelled(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, rt *supervisor.Runtime) {
		start := time.Now()
		wantAnswer(t, startCall(t.Context(), rt, "s__ask", nil), commands.Cancelled)
		if took := time.Since(start); took != time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestCallersDeadlineDoesNotPauseForAQuestion(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, rt *supervisor.Runtime) {
		questions := rt.Elicitations()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		call := startCall(ctx, rt, "s__ask", nil)
		q := <-questions
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown, context.DeadlineExceeded)
		if synctest.Wait(); isOpen(q) {
			t.Error("the question outlived its call")
		}
	})
}

func TestProgressHoldsOffTheTimeoutUpToTheHardLimit(t *testing.T) {
	inVirtualTime(t, func(t *testing.T, rt *supervisor.Runtime) {
		const fourMinutes = 4 * 60_000
		mustCall(t, rt, "s__progress", args(`{"steps":5,"ms":%d}`, fourMinutes))

		var seen []float64
		mustCall(t, rt, "s__progress", args(`{"steps":50}`), commands.OnProgress(func(p commands.Progress) { seen = append(seen, p.Done) }))
		if len(seen) != 50 || seen[0] != 1 || seen[49] != 50 {
			t.Errorf("progress before the reply: %v", seen)
		}

		for tool, want := range map[string]time.Duration{"s__progress": time.Hour, "s__sleep": 5 * time.Minute} {
			start := time.Now()
			_, err := rt.Call(t.Context(), tool, args(`{"steps":100,"ms":%d}`, map[string]int{"s__progress": fourMinutes, "s__sleep": 2 * fourMinutes}[tool]))
			if wantFailure(t, err, commands.ErrOutcomeUnknown, commands.ErrTimeout); time.Since(start) != want {
				t.Errorf("%s timed out after %v, want %v", tool, time.Since(start), want)
			}
		}
	})
}

func TestServerThatIsMuteWhileItAsksIsLeftAlone(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		turn := make(chan struct{}, 1)
		rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", Protocol: legacy}).
			RegisterInMemoryServer("s", func(context.Context, config.Server) (*mcp.Server, error) {
				server := testserver.SDK()
				server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
					return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
						turn <- struct{}{}
						defer func() { <-turn }()
						result, err := next(ctx, method, req)
						if method == "tools/call" {
							time.Sleep(time.Minute) // its work, once it has the answer
						}
						return result, err
					}
				})
				return server, nil
			}))
		questions := rt.Elicitations()
		call := startCall(t.Context(), rt, "s__ask", nil)
		q := <-questions
		time.Sleep(2 * time.Minute)
		q.Decline()
		wantAnswer(t, call, commands.Declined)
	})
}

func TestQuestionIsWithdrawnWhenItsCallOrServerEnds(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawnServers(t, testserver.Entry("s", s))
		questions := rt.Elicitations()

		call := startCall(t.Context(), rt, "s__ask", nil)
		q := receive(t, questions)
		killServer(t, rt, "s")
		receive(t, q.Done())
		_, err := call.Wait()
		wantFailure(t, err, commands.ErrOutcomeUnknown)

		ctx, cancel := context.WithCancel(t.Context())
		startCall(ctx, rt, "s__ask", nil)
		q = receive(t, questions)
		cancel()
		receive(t, q.Done())
	})
}

// ownQuestions returns an option that collects a call's own questions.
func ownQuestions() (commands.CallOption, <-chan *commands.Elicitation) {
	ch := make(chan *commands.Elicitation, 8)
	return commands.OnElicitation(func(e *commands.Elicitation) { ch <- e }), ch
}

func TestGuaranteeEveryQuestionEndsAndReachesTheRightPerson(t *testing.T) {
	mine, myQuestions := ownQuestions()
	theirs, theirQuestions := ownQuestions()
	// ask makes my call beside another caller's, and returns who got the question.
	ask := func(t *testing.T, rt *supervisor.Runtime, opts ...commands.CallOption) (got string) {
		t.Helper()
		shared := rt.Elicitations()
		call := startCall(t.Context(), rt, "s__ask", nil, append(opts, mine)...)
		var q *commands.Elicitation
		select {
		case q = <-myQuestions:
			got = "me"
		case q = <-theirQuestions:
			got = "them"
		case q = <-shared:
			got = "the runtime"
		}
		q.Decline()
		wantAnswer(t, call, commands.Declined)
		return got
	}
	busy := func(t *testing.T, rt *supervisor.Runtime, s testserver.Script, opts ...commands.CallOption) (abandon func()) {
		ctx, cancel := context.WithCancel(t.Context())
		call := startCall(ctx, rt, "s__write", args(`{"key":"k","ms":3000}`), append(opts, theirs)...)
		eventually(t, "their call has arrived", func() bool { return len(s.Noted("write k")) == 1 })
		return func() {
			cancel()
			<-call.Reply()
		}
	}
	want := func(t *testing.T, when, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s, my question went to %s, want %s", when, got, want)
		}
	}

	t.Run("legacy stdio", func(t *testing.T) {
		s := legacyScript(t)
		rt := spawnServers(t, testserver.Entry("s", s))
		want(t, "alone", ask(t, rt), "me")
		abandon := busy(t, rt, s)
		want(t, "beside another call", ask(t, rt), "the runtime")
		abandon()
		want(t, "beside an abandoned call", ask(t, rt), "the runtime")
		eventually(t, "the abandoned call is answered", func() bool { return ask(t, rt) == "me" })
	})
	t.Run("one caller", func(t *testing.T) {
		s := legacyScript(t)
		rt := spawnServers(t, testserver.Entry("s", s))
		busy(t, rt, s, commands.AsCaller("a"))
		want(t, "beside my own call", ask(t, rt, commands.AsCaller("a")), "me")
		want(t, "beside another's call", ask(t, rt, commands.AsCaller("b")), "the runtime")
	})
	t.Run("one call at a time", func(t *testing.T) {
		s := legacyScript(t)
		entry := testserver.Entry("s", s)
		entry.Limits.Concurrent = 1
		rt := spawnServers(t, entry)
		startCall(t.Context(), rt, "s__sleep", args(`{"ms":100}`), theirs)
		want(t, "after another call", ask(t, rt), "me")
	})
	t.Run("modern", func(t *testing.T) {
		s := script(t)
		rt := spawnServers(t, testserver.Entry("s", s))
		busy(t, rt, s)
		want(t, "beside another call", ask(t, rt), "me")
	})
	t.Run("legacy HTTP", func(t *testing.T) {
		h := &testserver.HTTP{Script: legacyScript(t)}
		rt := spawnHTTP(t, h)
		busy(t, rt, h.Script)
		want(t, "beside another call", ask(t, rt), "me")
	})
	t.Run("asked for an abandoned call", func(t *testing.T) {
		s := legacyScript(t)
		rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", s)).
			OnElicitation(func(*commands.Elicitation) { t.Error("the host was asked") }))
		ctx, cancel := context.WithCancel(t.Context())
		startCall(ctx, rt, "s__ask", args(`{"ms":1000}`), theirs)
		eventually(t, "the call has arrived", func() bool { return len(s.Noted("tools/call")) == 1 })
		cancel()
		eventually(t, "it is cancelled", func() bool { return len(s.Noted(`answer {"action":"cancel"}`)) == 1 })
	})
}

func TestOnlyWebURLsAreOffered(t *testing.T) {
	inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
		rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("s", s)).OnElicitation(func(e *commands.Elicitation) {
			if e.URL != "https://example.com/pay" || e.Schema != nil {
				t.Errorf("the host was asked %+v", e.Question)
			}
			_ = e.Accept(nil)
		}))
		if got := mustCall(t, rt, "s__ask", args(`{"url":"https://example.com/pay"}`)); got != `{"action":"accept"}` {
			t.Errorf("the server got %s", got)
		}
		for _, url := range []string{"javascript:alert(1)", "file:///etc/passwd", `https://example.com/\u001b[2J`} {
			res, err := rt.Call(t.Context(), "s__ask", args(`{"url":"%s"}`, url))
			if err == nil {
				err = errors.New(res.Text())
			}
			if !strings.Contains(err.Error(), "http or https") {
				t.Errorf("%s gave %v", url, err)
			}
		}
	})
}
