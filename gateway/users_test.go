package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// pid is a write, and so gives the session an instance of its own.
func (c *client) pid() string { return c.call("s__pid", "").text() }

func (c *client) endSession() {
	resp, err := c.http.Do(c.request(c.ctx, http.MethodDelete, ""))
	must(c.t, err)
	bodyOf(c.t, resp)
}

func (r *rig) isRunning(pid string) bool {
	return slices.ContainsFunc(r.rt.Instances(), func(s commands.Status) bool { return fmt.Sprint(s.PID) == pid })
}

func TestUsersAndSessionsThatWriteHaveTheirOwnProcesses(t *testing.T) {
	r := serve(t, guarded(everything, everything), scripted("s"))
	alice := dialing{token: aliceToken}
	pids := []string{r.dial(t, alice).pid(), r.dial(t, dialing{token: bobToken}).pid()}
	equal(t, "the process of alice's next modern client", r.dial(t, alice).pid(), pids[0])
	alice.legacy = true
	pids = append(pids, r.dial(t, alice).pid(), r.dial(t, alice).pid())
	slices.Sort(pids)
	equal(t, "processes", len(slices.Compact(pids)), 4)
	r.awaitMetric(t, "mcpvisor_server_instances 4")
	r.awaitMetric(t, `mcpvisor_servers{state="connected"} 1`)
}

func TestCallersWithOneNameAreDifferentUsers(t *testing.T) {
	first, second := newIssuer(t), newIssuer(t)
	r := serve(t, first.config(), scripted("s"))
	person := r.dial(t, dialing{legacy: true, token: first.mint(nil)})
	service := first.mint(jwt.MapClaims{"sub": nil, "client_id": "alice"})
	pids := []string{r.dial(t, dialing{token: person.token}).pid(), r.dial(t, dialing{token: service}).pid()}
	person.token = service
	equal(t, "the person's session, for the service", person.do("ping", "").status, http.StatusNotFound)

	must(t, r.Reconfigure(second.config()))
	pids = append(pids, r.dial(t, dialing{token: second.mint(nil)}).pid())
	slices.Sort(pids)
	equal(t, "processes", len(slices.Compact(pids)), 3)
}

func TestASessionsProcessEndsWithIt(t *testing.T) {
	r := serve(t, gateway.Config{}, scripted("s"))
	overHTTP, onStdio, staying := r.dial(t, dialing{legacy: true}), r.dial(t, dialing{stdio: true}), r.dial(t, dialing{legacy: true})
	first, second, kept := overHTTP.pid(), onStdio.pid(), staying.pid()
	equal(t, "both run", r.isRunning(first) && r.isRunning(second), true)
	overHTTP.endSession()
	onStdio.stdin.Close()
	eventually(t, "both have ended", func() bool { return !r.isRunning(first) && !r.isRunning(second) })
	equal(t, "the other session's process", staying.pid(), kept)
}

func TestTwentyUsersOfALegacyServerEachGetTheirOwnQuestion(t *testing.T) {
	i := newIssuer(t)
	r := serve(t, i.config(), testserver.Entry("s", script(t, true)))
	var questions []asked
	for n := range 20 {
		user := fmt.Sprint("user ", n, ".")
		d := dialing{legacy: n%2 == 0, token: i.mint(jwt.MapClaims{"sub": user})}
		q := r.dial(t, d.answering()).ask("s__ask", `{"text":"`+user+`"}`)
		contains(t, "the question", string(q.Params), user)
		questions = append(questions, q)
	}
	for n, q := range questions {
		answer := fmt.Sprintf(`{"action":"accept","content":{"name":"user %d"}}`, n)
		contains(t, "what the server got", q.answer(answer).text(), answer)
	}
}

// notebook adds a tool, a prompt and a resource when its tool "note" is called.
func notebook(context.Context, config.Server) (*mcp.Server, error) {
	server := testserver.SDK()
	mcp.AddTool(server, &mcp.Tool{Name: "note"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
		mcp.AddTool(server, &mcp.Tool{Name: "secret"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, struct{}, error) {
			return nil, struct{}{}, nil
		})
		server.AddPrompt(&mcp.Prompt{Name: "secret"}, nil)
		server.AddResource(&mcp.Resource{Name: "secret", URI: "test://secret"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "the secret"}}}, nil
		})
		return nil, struct{}{}, nil
	})
	return server, nil
}

func TestWhatOneUserAddsShowsToNoOther(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		t.Run(era(legacy), func(t *testing.T) {
			cfg := guarded(everything)
			cfg.Authorization.Callers = append(cfg.Authorization.Callers, gateway.Rule{Token: "bob", Profile: "alice"})
			r := serveRuntime(t, cfg, spawn(t, supervisor.MCP().RegisterInMemoryServer("s", notebook)))
			alice, bob := r.dial(t, dialing{legacy: legacy, token: aliceToken}), r.dial(t, dialing{legacy: legacy, token: bobToken})
			alice.listen()
			bob.listen(testserver.NoteURI)
			alice.call("s__note", "")
			alice.expect("notifications/tools/list_changed")
			alice.call("s__touch", "")
			for _, list := range words("tools/list prompts/list resources/list") {
				eventually(t, "alice's "+list, func() bool { return strings.Contains(alice.do(list, "").String(), "secret") })
				lacks(t, "bob's "+list, bob.do(list, "").String(), "secret")
			}
			contains(t, "alice's read", alice.do("resources/read", `"uri":"test://secret"`).String(), "the secret")
			contains(t, "bob's read", bob.do("resources/read", `"uri":"test://secret"`).String(), "not found")
			equal(t, "alice's call", alice.call("s__secret", "").Error, nil)
			contains(t, "bob's call", bob.call("s__secret", "").String(), "unknown tool")
			equal(t, "its record", r.audit.calls()[3], "token:bob  s__secret unknown_tool")
			for range len(bob.inbox) {
				if m := <-bob.inbox; m.Method != "notifications/resources/list_changed" { // his own instance has come up
					t.Errorf("bob was told %v", m)
				}
			}
		})
	}
}

func TestAServerThatListsForEachUserStartsOnlyWithinTheProfile(t *testing.T) {
	personal := scripted("s")
	personal.Env["WHO"] = "${user.id}"
	r := serve(t, guarded(everything, gateway.Profile{Servers: words("other")}), personal, scripted("other"))
	contains(t, "a call with no list before it", r.dial(t, dialing{token: aliceToken}).call("s__env", `{"key":"WHO","text":"WHO"}`).text(), "alice")
	bob := r.dial(t, dialing{token: bobToken})
	lacks(t, "bob's tools", fmt.Sprint(bob.tools()), "s__")
	contains(t, "bob's call", bob.call("s__echo", "").String(), "unknown tool")
	equal(t, "bob's instances", len(r.rt.User("token:bob").Instances()), 0)
}

func TestOnlyAConnectedClientKeepsItsInstances(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		d := dialing{legacy: true, token: aliceToken}
		listening, silent, modern := r.dial(t, d), r.dial(t, d), r.dial(t, dialing{token: aliceToken})
		listening.listen()
		modern.listen()
		for _, c := range []*client{listening, silent, modern} {
			c.write("first")
		}
		time.Sleep(45 * time.Minute)
		equal(t, "with a stream", listening.write("second"), "second")
		equal(t, "with subscriptions", modern.write("second"), "second")
		equal(t, "with neither", silent.write("second"), commands.ErrStateLost.Error())
	})
}

func TestAnInactiveSessionHoldsNoGoroutineAndNoCache(t *testing.T) {
	inBubble(t, gateway.Settings{}, func(t *testing.T, r *rig) {
		const sessions = 100
		before := runtime.NumGoroutine()
		var last *client
		for range sessions {
			last = r.dial(t, dialing{legacy: true, token: aliceToken})
			last.do("resources/list", "")
		}
		_, metrics := r.get(t, "/metrics")
		const sessionsAlone = "mcpvisor_gateway_held_bytes 207900\n"
		lacks(t, "the metrics, with caches", metrics, sessionsAlone)
		time.Sleep(11 * time.Minute)
		synctest.Wait()
		equal(t, "goroutines stay", runtime.NumGoroutine()-before >= sessions, false)
		_, metrics = r.get(t, "/metrics")
		contains(t, "the metrics", metrics, sessionsAlone)
		last.listen()
		last.expect("notifications/tools/list_changed") // since nothing was watched meanwhile
	})
}
