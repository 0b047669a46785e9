package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	protocol "github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const unknownTask = "error -32602: the task is unknown, or has expired"

func (d dialing) withTasks() dialing {
	d.capabilities = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	if d.legacy {
		d.capabilities = `{"elicitation":{},"tasks":{}}`
	}
	return d
}

func (c *client) callAsTask(tool, arguments string) wire {
	c.t.Helper()
	return c.do("tools/call", calling(tool, arguments)+`,"task":{"ttl":60000}`)
}

// startTask returns the task's id.
func (c *client) startTask(tool, arguments string) string {
	c.t.Helper()
	reply := c.callAsTask(tool, arguments)
	form := `"resultType":"task"`
	if c.legacy {
		form = `{"task":{`
	}
	if !strings.Contains(reply.String(), form) {
		c.t.Fatalf("no task was started: %v", reply)
	}
	return protocol.ReadTask(reply.Result).ID
}

func (c *client) aboutTask(verb, id string) wire {
	c.t.Helper()
	return c.do("tasks/"+verb, `"taskId":`+quote(id))
}

func (c *client) awaitStatus(id, status string) (state protocol.Task) {
	c.t.Helper()
	eventually(c.t, "the task is "+status, func() bool {
		reply := c.aboutTask("get", id)
		if reply.Error != nil {
			c.t.Fatal(reply)
		}
		state = protocol.ReadTask(reply.Result)
		equal(c.t, "the task's id", state.ID, id)
		equal(c.t, "it has the modern form", strings.Contains(reply.String(), `"ttlMs"`), !c.legacy)
		return state.Status == status
	})
	return state
}

func (c *client) taskResult(id string) string {
	c.t.Helper()
	state := c.awaitStatus(id, "completed")
	if c.legacy {
		state.Result = c.aboutTask("result", id).Result
		equal(c.t, "the result's task", protocol.RelatedTask(state.Result), id)
	}
	return commands.NewResult(state.Result).Text()
}

// nextRequest skips notifications.
func (c *client) nextRequest() wire {
	c.t.Helper()
	for {
		if m := receive(c.t, c.inbox); m.ID != nil {
			return m
		}
	}
}

func (c *client) listedTasks() (ids []string) {
	c.t.Helper()
	var page struct{ Tasks []protocol.TaskID }
	must(c.t, json.Unmarshal(c.do("tasks/list", "").Result, &page))
	for _, task := range page.Tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

func TestATaskEndsInEachWayInEitherEra(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		s := script(t, legacyServer, testserver.RunsTasks)
		r := serve(t, gateway.Config{}, testserver.Entry("s", s))
		c := r.dial(t, d.withTasks())
		contains(t, "the capabilities", c.greeting.String(), `tasks":{`)

		id := c.startTask("s__job", `{"key":"a","hold":true}`)
		c.awaitStatus(id, "working")
		s.FinishTask("a")
		equal(t, "the result", c.taskResult(id), "a")
		equal(t, "cancelling it now fails", c.aboutTask("cancel", id).Error != nil, d.legacy)
		equal(t, "the audit", r.audit.calls(), []string{"local s s__job task"})
		equal(t, "the records that name the task", strings.Count(r.audit.data.String(), `"task":"`), 2)

		id = c.startTask("s__job", `{"key":"b","fail":true}`)
		failure := string(c.awaitStatus(id, "failed").Error)
		if d.legacy {
			failure = c.aboutTask("result", id).String()
		}
		contains(t, "the failure", failure, "4242")

		id = c.startTask("s__job", `{"key":"c","hold":true}`)
		equal(t, "the cancellation's error", c.aboutTask("cancel", id).Error, nil)
		c.awaitStatus(id, "cancelled")
		equal(t, "what the server cancelled", s.Noted("cancel "), words("c"))
	})
}

func TestATaskAsksItsClient(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		c := serve(t, gateway.Config{}, testserver.Entry("s", script(t, legacyServer, testserver.RunsTasks))).dial(t, d.withTasks())
		id := c.startTask("s__job", `{"key":"k","ask":"Who?"}`)
		state := c.awaitStatus(id, "input_required")
		if d.legacy {
			waiting := c.start("tasks/result", `"taskId":`+quote(id))
			q := c.nextRequest()
			equal(t, "the question's task", protocol.RelatedTask(q.Params), id)
			c.reply(q, accepted)
			contains(t, "the result", waiting.wait().text(), accepted)
			return
		}
		equal(t, "the questions", len(state.Requests), 1)
		for key, q := range state.Requests {
			contains(t, "the question", string(q.Params), "Who?")
			lacks(t, "the question", string(q.Params), "related-task")
			c.do("tasks/update", fmt.Sprintf(`"taskId":%q,"inputResponses":{%q:%s}`, id, key, accepted))
		}
		contains(t, "the result", c.taskResult(id), accepted)
	})
}

func TestALegacyTaskMayAskBeforeItsResultIsAwaited(t *testing.T) {
	for _, d := range []dialing{{}, {legacy: true, stdio: true}} {
		t.Run(d.String(), func(t *testing.T) {
			c := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true, testserver.RunsTasks))).dial(t, d.withTasks())
			id := c.startTask("s__job", `{"key":"k","ask":"Who?","early":true}`)
			if d.legacy {
				q := c.nextRequest()
				equal(t, "the question's task", protocol.RelatedTask(q.Params), id)
				c.reply(q, accepted)
			} else {
				for key := range c.awaitStatus(id, "input_required").Requests {
					c.do("tasks/update", fmt.Sprintf(`"taskId":%q,"inputResponses":{%q:%s}`, id, key, accepted))
				}
			}
			contains(t, "the result", c.taskResult(id), accepted)
		})
	}
}

func TestAClientWithoutTasksCallsATaskOnlyTool(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		s := script(t, legacyServer, testserver.RunsTasks)
		c := serve(t, gateway.Config{}, testserver.Entry("s", s)).dial(t, d.answering())
		if !d.legacy {
			contains(t, "the call", c.call("s__job", `{"key":"k"}`).String(), "error -32021")
			contains(t, "a poll", c.aboutTask("get", "x").String(), "error -32021")
			equal(t, "what ran", s.Noted("write "), nil)
			return
		}
		lacks(t, "the definitions", c.do("tools/list", "").String(), `"taskSupport":"required"`)
		q := c.ask("s__job", `{"key":"k","ask":"Who?"}`)
		lacks(t, "the question", string(q.Params), "related-task")
		contains(t, "the result", q.answer(accepted).text(), accepted)

		held := c.start("tools/call", calling("s__job", `{"key":"h","ask":"Well?"}`))
		c.nextRequest()
		held.cancel()
		eventually(t, "the task is cancelled", func() bool { return slices.Contains(s.Noted("cancel "), "h") })
	})
}

func TestALegacyClientThatAsksForATaskGetsOneOrAnError(t *testing.T) {
	r := serve(t, gateway.Config{},
		testserver.Entry("new", script(t, false, testserver.RunsTasks)), testserver.Entry("old", script(t, true, testserver.RunsTasks)), scripted("none"))
	c := r.dial(t, dialing{legacy: true}.withTasks())
	contains(t, "the definitions", c.do("tools/list", "").String(), `"taskSupport":"required"`)
	equal(t, "a result that came at once", c.taskResult(c.startTask("new__write", `{"key":"k"}`)), "k")
	contains(t, "a tool without tasks", c.callAsTask("old__write", "").String(), "error -32601")

	alone := r.dialAt(t, "none", dialing{legacy: true}.withTasks())
	lacks(t, "a server without tasks", alone.greeting.String(), "tasks")
	equal(t, "it ignores the wish", alone.callAsTask("write", `{"key":"k"}`).text(), "k")
}

func TestATaskIsOnlyItsUsersAndOnlyWhileTheProfileHasItsTool(t *testing.T) {
	s := script(t, true, testserver.RunsTasks, testserver.CountsTaskIDs)
	r := serve(t, guarded(everything, everything), shared(testserver.Entry("s", s)), scripted("other"))
	alice := r.dial(t, dialing{legacy: true, token: aliceToken}.withTasks())
	bob := r.dial(t, dialing{legacy: true, token: bobToken}.withTasks())
	id := alice.startTask("s__job", `{"key":"k","hold":true}`)
	for _, verb := range words("get result cancel") {
		equal(t, "another user's id", bob.aboutTask(verb, id).String(), unknownTask)
		equal(t, "the server's id", bob.aboutTask(verb, "1").String(), unknownTask)
		equal(t, "a changed id", alice.aboutTask(verb, id[:len(id)-4]).String(), unknownTask)
	}
	equal(t, "bob's tasks", bob.listedTasks(), nil)
	equal(t, "alice's tasks", alice.listedTasks(), []string{id})

	for server, want := range map[string][]string{"s": {id}, "other": nil} {
		alone := r.dialAt(t, server, alice.dialing)
		equal(t, "her tasks at "+server, alone.listedTasks(), want)
	}
	must(t, r.Reconfigure(guarded(gateway.Profile{Servers: words("s"), Tools: words("s__write")})))
	equal(t, "without the tool", alice.aboutTask("get", id).String(), unknownTask)
}

func TestATaskOutlivesItsReplica(t *testing.T) {
	for _, legacyServer := range []bool{false, true} {
		t.Run(era(legacyServer), func(t *testing.T) {
			s := script(t, legacyServer, testserver.RunsTasks)
			remote := httptest.NewServer(&testserver.HTTP{Script: s})
			t.Cleanup(remote.Close)
			store := oauth.NewFileStore(t.TempDir())
			replica := func() *rig {
				rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", URL: remote.URL}))
				return serveRuntime(t, guarded(everything), rt, gateway.WithLogins(gateway.Logins{Store: store}))
			}
			first := replica()
			id := first.dial(t, dialing{token: aliceToken}.withTasks()).startTask("s__job", `{"key":"k","hold":true}`)
			first.Close()
			first.rt.Close()
			s.FinishTask("k")
			c := replica().dial(t, dialing{legacy: true, token: aliceToken}.withTasks())
			equal(t, "the result", c.taskResult(id), "k")
			equal(t, "the runs", s.Noted("write "), words("k"))
		})
	}
}

func TestOpenTasksCountAgainstTheBudget(t *testing.T) {
	cfg := gateway.Config{Settings: gateway.Settings{MaxBodyBytes: 1 << 20, MaxCallerBytes: 2 << 20}}
	r := serve(t, cfg, testserver.Entry("s", script(t, true, testserver.RunsTasks)))
	c := r.dial(t, dialing{legacy: true}.withTasks())
	large := `{"key":"k","pad":"` + strings.Repeat("x", 300<<10) + `"}`
	id := c.startTask("s__job", large)
	contains(t, "a second", c.callAsTask("s__job", large).String(), "error 429")
	equal(t, "a modern client gets the result instead", r.dial(t, dialing{}.withTasks()).call("s__job", large).text(), "k")
	c.taskResult(id)
	c.startTask("s__job", large)
}

func TestATaskIsNotCalledUnknownWhileItsServerIsDown(t *testing.T) {
	var down atomic.Bool
	host := &testserver.HTTP{Script: script(t, false, testserver.RunsTasks)}
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		} else {
			host.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(remote.Close)
	logins := gateway.WithLogins(gateway.Logins{Store: oauth.NewMemoryStore()})
	replica := func() *client {
		rt := spawn(t, supervisor.MCP().WithServers(config.Server{Name: "s", URL: remote.URL}))
		return serveRuntime(t, gateway.Config{}, rt, logins).dial(t, dialing{}.withTasks())
	}
	id := replica().startTask("s__job", `{"key":"k"}`)
	down.Store(true)
	c := replica()
	contains(t, "a poll", c.aboutTask("get", id).String(), "error -32603: the server is unavailable")
	down.Store(false)
	eventually(t, "the server is back", func() bool { return c.aboutTask("get", id).Error == nil })
	equal(t, "the result", c.taskResult(id), "k")
}

// heldResult holds back the message that has a tool's result.
type heldResult struct {
	http.ResponseWriter
	hold func()
}

func (w heldResult) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w heldResult) Write(b []byte) (int, error) {
	if bytes.Contains(b, []byte(`"result":{"content"`)) {
		w.hold()
	}
	return w.ResponseWriter.Write(b)
}

func TestAResultThatALegacyServerGivesOnlyOnceIsKept(t *testing.T) {
	given, overtaken := make(chan struct{}), make(chan struct{}, 8)
	host := &testserver.HTTP{Script: script(t, true, testserver.RunsTasks)}
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var m wire
		_ = json.Unmarshal(body, &m)
		select {
		case <-given:
			if strings.HasPrefix(m.Method, "tasks/") {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32602,"message":"Task not found"}}`, m.ID)
				overtaken <- struct{}{}
				return
			}
		default:
		}
		host.ServeHTTP(heldResult{w, func() {
			close(given)
			<-overtaken
			time.Sleep(100 * time.Millisecond)
		}}, r)
	}))
	t.Cleanup(remote.Close)
	c := serve(t, gateway.Config{}, config.Server{Name: "s", URL: remote.URL}).dial(t, dialing{}.withTasks())
	id := c.startTask("s__job", `{"key":"k","ask":"Who?"}`)
	for key := range c.awaitStatus(id, "input_required").Requests {
		c.do("tasks/update", fmt.Sprintf(`"taskId":%q,"inputResponses":{%q:%s}`, id, key, accepted))
	}
	receive(t, given)
	contains(t, "the result", c.taskResult(id), accepted)
	contains(t, "the result, asked for again", c.taskResult(id), accepted)
}

func TestAHeldResultDoesNotLockItsCallerOut(t *testing.T) {
	cfg := gateway.Config{Settings: gateway.Settings{MaxBodyBytes: 1 << 20, MaxCallerBytes: 2 << 20}}
	c := serve(t, cfg, testserver.Entry("s", script(t, false, testserver.RunsTasks))).dial(t, dialing{legacy: true}.withTasks())
	id := c.startTask("s__big", `{"bytes":3000000}`)
	contains(t, "the result", c.aboutTask("result", id).String(), "The call has run, but its result was dropped")
	equal(t, "the next call", c.call("s__echo", `{"text":"hi"}`).text(), "hi")
}

func TestNoRequestOfAClientsNamesATaskToAServer(t *testing.T) {
	const related = `"io.modelcontextprotocol/related-task":{"taskId":"another's"},"own":"kept"`
	check := func(what string, reply wire) {
		contains(t, what, reply.String(), "kept")
		lacks(t, what, reply.String(), "another's")
	}
	c := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true))).dial(t, dialing{legacy: true})
	check("a call", c.call("s__meta", "", related))
	check("an unknown method", c.do(testserver.CustomMethod, calling("meta", ""), related))

	c = overheard(t, func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if completed, ok := result.(*mcp.CompleteResult); ok {
				completed.Meta = req.GetParams().GetMeta()
			}
			return result, err
		}
	}).dial(t, dialing{legacy: true})
	check("a completion", c.do("completion/complete", `"ref":{"type":"ref/prompt","name":"s__greet"},"argument":{"name":"a","value":"v"}`, related))
}
