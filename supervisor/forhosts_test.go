package supervisor_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestATypedCall(t *testing.T) {
	rt := spawnServers(t, testserver.Entry("a", script(t)))
	type input struct {
		Text string `json:"text"`
	}
	for result, want := range map[string]error{
		`{"content":[{"type":"text","text":"words"}],"structuredContent":{"ID":9007199254740993}}`: nil,
		`{"content":[{"type":"text","text":"{\"ID\":9007199254740993}"}]}`:                         nil,
		`{"content":[{"type":"text","text":"words"}]}`:                                             registry.ErrInvalidOutput,
		`{"content":[],"structuredContent":{"ID":"seven"}}`:                                        registry.ErrInvalidOutput,
		`{"content":[],"structuredContent":{"ID":1},"isError":true}`:                               registry.ErrFailed,
	} {
		var out struct{ ID int64 }
		res, err := rt.CallTyped(t.Context(), "a__raw", input{result}, &out)
		if !errors.Is(err, want) || res == nil || (want == nil && out.ID != 9007199254740993) {
			t.Errorf("%s gave %v, %v", result, out, err)
		}
	}
	var text string
	if _, err := rt.CallTyped(t.Context(), "a__echo", input{"hi"}, &text); err != nil || text != "hi" {
		t.Errorf("got %q, %v", text, err)
	}
	if _, err := rt.CallTyped(t.Context(), "a__echo", make(chan int), nil); !errors.Is(err, commands.ErrNotSent) {
		t.Errorf("arguments that cannot be encoded gave %v", err)
	}
}

func TestACallsOwnTimeoutReplacesTheEntrys(t *testing.T) {
	hasty := testserver.Entry("hasty", script(t))
	hasty.Timeouts.Call, hasty.Timeouts.Total = time.Millisecond, time.Millisecond
	rt := spawnServers(t, hasty, testserver.Entry("patient", script(t)))
	mustCall(t, rt, "hasty__sleep", args(`{"ms":100}`), commands.WithTimeout(1<<63-1))
	_, err := rt.Call(t.Context(), "patient__sleep", args(`{"ms":60000}`), commands.WithTimeout(10*time.Millisecond))
	if !errors.Is(err, commands.ErrTimeout) || !strings.Contains(err.Error(), "10ms") {
		t.Errorf("got %v", err)
	}
}

func TestSlogGetsTheLog(t *testing.T) {
	var written bytes.Buffer
	rt := spawn(t, supervisor.MCP().WithServers(testserver.Entry("a", script(t))).WithSlog(slog.New(slog.NewTextHandler(&written, nil))))
	mustCall(t, rt, "a__stderr", args(`{"text":"only for debugging"}`))
	rt.Close()
	if log := written.String(); !strings.Contains(log, `level=INFO msg="server connected" server=a`) || strings.Contains(log, "debugging") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestOpenQuestionsAreListedAndAnsweredByTheirOwnerOnly(t *testing.T) {
	ignore := commands.OnElicitation(func(*commands.Elicitation) {})
	for name, opts := range map[string][]commands.CallOption{"with no reader": nil, "with the call's handler": {ignore}} {
		t.Run(name, func(t *testing.T) {
			inBothEras(t, nil, func(t *testing.T, s testserver.Script) {
				rt := spawnServers(t, testserver.Entry("a", s))
				user := rt.User("one")
				user.Questions()
				call := commands.NewCallTool(commands.WithOwner(t.Context(), user.Session("chat").Owner()), "a__ask", nil, opts...)
				rt.Commands() <- call
				eventually(t, "the question is open", func() bool { return len(user.Questions()) > 0 })
				if opts == nil {
					time.Sleep(1200 * time.Millisecond) // past the wait for a reader
				}
				checkOpenQuestion(t, rt, user)
				if res, err := call.Wait(); err != nil || !strings.Contains(res.Text(), `"name":"Ada"`) || len(user.Questions()) > 0 {
					t.Errorf("the call gave %v, %v, and %v are open", res, err, user.Questions())
				}
			})
		})
	}
}

func checkOpenQuestion(t *testing.T, rt *supervisor.Runtime, user *supervisor.View) {
	open := user.Session("chat").Questions()
	if len(open) != 1 || time.Until(open[0].Expires) < 5*time.Minute || open[0].Fields()[0].Name != "name" {
		t.Fatalf("the open questions are %+v", open)
	}
	id, right := open[0].ID, commands.Answer{Action: commands.Accepted, Content: json.RawMessage(`{"name":"Ada"}`)}
	for _, other := range []*supervisor.View{&rt.View, rt.User("two"), rt.User(""), user.Session("other")} {
		if err := other.Answer(id, right); !errors.Is(err, commands.ErrQuestionEnded) || len(other.Questions()) > 0 {
			t.Errorf("%v can reach the question: %v", other.Owner(), err)
		}
	}
	err := user.Answer(id, commands.Answer{Action: commands.Accepted, Content: json.RawMessage(`{"id":"seven"}`)})
	wrong, _ := errors.AsType[*commands.FormError](err)
	if !errors.Is(err, commands.ErrInvalidAnswer) || wrong.Fields["name"] != "it is required" || wrong.Fields["id"] != "got string, want integer" {
		t.Errorf("a wrong answer gave %#v", wrong)
	}
	if err := user.Answer(id, right); err != nil {
		t.Error(err)
	}
}

func TestACallsOwnTimeoutOutlastsIdlenessAndEveryDefault(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		entry := config.Server{Name: "a", Timeouts: config.Timeouts{Idle: time.Minute}}
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", testserver.Factory).WithServers(entry))
		threeHours := args(`{"ms":%d}`, (3 * time.Hour).Milliseconds())
		if _, err := rt.User("ann").Call(t.Context(), "a__sleep", threeHours, commands.WithTimeout(4*time.Hour)); err != nil {
			t.Error(err)
		}
		began := time.Now()
		_, err := rt.Call(t.Context(), "a__progress", args(`{"steps":100,"ms":1000}`), commands.WithTimeout(10*time.Second))
		if took := time.Since(began); !errors.Is(err, commands.ErrTimeout) || took != 10*time.Second {
			t.Errorf("a call that makes progress ended after %v: %v", took, err)
		}
	})
}

func TestAStatusesJSONHasNoSecretThatAServerRepeats(t *testing.T) {
	const secret = "sk-0123456789abcdef"
	refusing := func(context.Context, config.Server) (*mcp.Server, error) {
		server := testserver.SDK()
		server.AddReceivingMiddleware(func(mcp.MethodHandler) mcp.MethodHandler {
			return func(context.Context, string, mcp.Request) (mcp.Result, error) {
				return nil, &jsonrpc.Error{Code: 7, Message: "the key " + secret + " is wrong", Data: args("%q", secret)}
			}
		})
		return server, nil
	}
	entry := config.Server{Name: "a", Env: map[string]string{"API_KEY": secret}}
	rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", refusing).WithServers(entry))
	data, err := json.Marshal(statusOf(t, rt, "a"))
	if err != nil || strings.Contains(string(data), secret) || !strings.Contains(string(data), `"code":7`) {
		t.Errorf("%s, %v", data, err)
	}
}

func TestOpenQuestionsAreListedOldestFirstUntilEachEnds(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		entry := config.Server{Name: "a", Protocol: "2026-07-28"}
		rt := spawn(t, supervisor.MCP().RegisterInMemoryServer("a", testserver.Factory).WithServers(entry))
		open := func() (messages string) {
			synctest.Wait()
			for _, question := range rt.Questions() {
				messages += question.Message
			}
			return messages
		}
		open()
		for _, message := range "abcd" {
			startCall(t.Context(), rt, "a__ask", args(`{"text":"%c"}`, message))
			time.Sleep(time.Minute)
		}
		first, second := rt.Questions()[0], rt.Questions()[1]
		decline := commands.Answer{Action: commands.Declined}
		if err := rt.Answer(second.ID, decline); err != nil || open() != "acd" {
			t.Errorf("after an answer %q are open: %v", open(), err)
		}
		time.Sleep(time.Until(first.Expires))
		if left := open(); left != "cd" {
			t.Errorf("after the first has expired %q are open", left)
		}
		for _, id := range []string{first.ID, second.ID, ""} {
			if err := rt.Answer(id, decline); !errors.Is(err, commands.ErrQuestionEnded) {
				t.Errorf("answering %q gave %v", id, err)
			}
		}
	})
}
