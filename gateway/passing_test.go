package gateway_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func TestResultsAndDefinitionsPassUnchanged(t *testing.T) {
	const (
		members    = `"z": 1.10,"content":[{"type":"hologram","n":9007199254740993,"mimeType":"\u00e9<>"}],"_meta":{"resultType":"x"}}`
		definition = `"x-extra":1e400,"inputSchema":{"type":"object","properties":{"z":{"maximum":9007199254740993},"a":{}}}}`
	)
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		s := script(t, legacyServer)
		s.Tools = []string{`{"name":"odd",` + definition}
		c := serve(t, gateway.Config{}, testserver.Entry("s", s)).dial(t, d)
		contains(t, "the list", c.do("tools/list", "").String(), `{"name":"s__odd",`+definition)

		typed, want := `{"resultType":"complete",`+members, "{"+members
		if !d.legacy {
			want = typed
		}
		equal(t, "a result with no type", c.call("s__raw", `{"text":`+quote("{"+members)+`}`).String(), want)
		for _, result := range []string{typed, `{"a":1,"resultType" : "complete",` + members} {
			equal(t, "a result with a type", c.call("s__raw", `{"text":`+quote(result)+`}`).String(), result)
		}
		contains(t, "the arguments", c.call("s__arguments", `{"n":9007199254740993}`).String(), `{"n":9007199254740993}`)
		equal(t, "a large result", len(c.call("s__big", `{"bytes":3000000}`).text()), 3000000)
		equal(t, "a server's error", c.call("s__refuse", `{"code":-32050,"text":"no"}`).String(), "error -32050: no")
		contains(t, "a tool's failure", c.call("s__fail", "").String(), `"isError":true`)
		meta := c.call("s__meta", "", `"traceparent":"00-ab-01"`, `"progressToken":"the client's"`).text()
		contains(t, "the server's _meta", meta, `"traceparent":"00-ab-01"`)
		lacks(t, "the server's _meta", meta, "the client's")
	})
}

func TestPrettyPrintedResultsStayOneMessage(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		c := serve(t, gateway.Config{}, testserver.Entry("s", script(t, true, testserver.Indented))).dial(t, d)
		equal(t, "the result", c.call("s__progress", `{"steps":1}`, `"progressToken":1`).text(), "done")
		equal(t, "echo is listed", slices.Contains(c.tools(), "s__echo"), true)
	})
}

func TestPromptsResourcesCompletionAndInstructions(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		c := serve(t, gateway.Config{}, testserver.Entry("s", script(t, legacyServer, testserver.OnSDK)), scripted("t")).dial(t, d)
		contains(t, "the greeting", c.greeting.String(), quote("# s\n\n"+testserver.Instructions+"\n\n# t\n\n"+testserver.Instructions))

		equal(t, "prompts", c.names("prompts/list", "prompts", "name"), []string{"s__greet"})
		contains(t, "the prompt", c.do("prompts/get", calling("s__greet", `{"name":"Ada"}`)).String(), "Hello, Ada")
		equal(t, "an unknown prompt", c.do("prompts/get", calling("greet", "")).String(), `error -32602: unknown prompt "greet"`)

		read := c.do("resources/read", `"uri":"test://items/7"`).String()
		contains(t, "a resource that was never listed", read, "content of test://items/7")
		if !d.legacy {
			contains(t, "the resource", read, `"resultType":"complete"`)
			equal(t, "cache scopes", strings.Count(read, `"cacheScope"`), 1)
		}
		equal(t, "resources", c.names("resources/list", "resources", "uri"), []string{testserver.NoteURI})
		equal(t, "templates", c.names("resources/templates/list", "resourceTemplates", "uriTemplate"), []string{testserver.ItemTemplate})

		complete := func(ref string) string {
			return c.do("completion/complete", `"ref":`+ref+`,"argument":{"name":"a","value":"v"}`).String()
		}
		contains(t, "a prompt's completion", complete(`{"type":"ref/prompt","name":"s__greet"}`), `"values":["greet:v"]`)
		contains(t, "a template's completion", complete(`{"type":"ref/resource","uri":"test://items/{id}"}`), `"values":["test://items/{id}:v"]`)
	})
}

func TestProgressKeepsItsTokenAndOrder(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		c := serve(t, gateway.Config{}, testserver.Entry("s", script(t, legacyServer))).dial(t, d)
		c.call("s__progress", `{"steps":2}`)
		c.call("s__progress", `{"steps":3}`, `"progressToken":9007199254740993`)
		for step := 1; step <= 3; step++ {
			equal(t, "progress", string(c.expect("notifications/progress").Params),
				fmt.Sprintf(`{"progressToken":9007199254740993,"progress":%d,"total":3}`, step))
		}
	})
}

func TestListChangesAndUpdatesReachListeners(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		r := serve(t, gateway.Config{}, testserver.Entry("s", script(t, legacyServer, testserver.OnSDK)), testserver.Entry("t", script(t, legacyServer)))
		c, other := r.dial(t, d), r.dial(t, d)
		c.listen(testserver.NoteURI)
		other.listen()

		other.call("s__touch", "")
		contains(t, "the update", c.expect("notifications/resources/updated").String(), testserver.NoteURI)
		c.call("t__change", `{"text":"added","steps":1}`)
		for !slices.Contains(c.tools(), "t__added") {
			c.expect("notifications/tools/list_changed")
		}

		_, err := r.rt.Remove(t.Context(), "s")
		must(t, err)
		for missing := map[string]bool{"notifications/prompts/list_changed": true, "notifications/resources/list_changed": true}; len(missing) > 0; {
			m := receive(t, other.inbox)
			lacks(t, "what a client with no subscription got", m.Method, "updated")
			delete(missing, m.Method)
		}
		equal(t, "resources", other.names("resources/list", "resources", "uri"), nil)
	})
}

func TestCancellationReachesTheServer(t *testing.T) {
	forEachPair(t, func(t *testing.T, d dialing, legacyServer bool) {
		s := script(t, legacyServer)
		r := serve(t, gateway.Config{}, testserver.Entry("s", s))
		p := r.dial(t, d.answering()).start("tools/call", calling("s__write", `{"key":"k","ms":600000}`))
		eventually(t, "the call runs", func() bool { return len(s.Noted("write ")) == 1 })
		p.cancel()
		eventually(t, "the server is told", func() bool { return len(s.Noted("notifications/cancelled")) > 0 && len(r.audit.calls()) > 0 })
		equal(t, "the audit", r.audit.calls(), []string{"local s s__write cancelled"})
	})
}

func TestACrashNeverEndsASession(t *testing.T) {
	forEachClient(t, func(t *testing.T, d dialing) {
		s := script(t, true)
		r := serve(t, gateway.Config{}, testserver.Entry("s", s))
		c := r.dial(t, d)
		crash := c.call("s__crash", `{"key":"k"}`)
		equal(t, "the caller's news", crash.text(), "the request may or may not have run; "+commands.ErrStateLost.Error())
		contains(t, "the result", crash.String(), `"isError":true`)
		equal(t, "the cause is logged", r.logged("code 3"), true)
		equal(t, "the next call", c.call("s__echo", `{"text":"back"}`).text(), "back")
		equal(t, "runs", s.Noted("write "), []string{"k"})
		equal(t, "the audit", r.audit.calls(), []string{"local s s__crash outcome_unknown", "local s s__echo ok"})
	})
}

func TestTheFirstListingWaitsForServersButNotForEver(t *testing.T) {
	slow := testserver.Entry("slow", testserver.Script{StartDelay: 200 * time.Millisecond})
	r := serveRuntime(t, gateway.Config{}, spawn(t, supervisor.MCP().WithServers(slow).WithStartWait(0)))
	equal(t, "a slow server is listed", slices.Contains(r.connect(t, dialing{}).tools(), "slow__echo"), true)

	hung := testserver.Entry("hung", script(t, false, testserver.HangsAtStart))
	hung.Timeouts.Start, hung.Timeouts.Stop = time.Hour, time.Millisecond
	cfg := gateway.Config{Settings: gateway.Settings{StartWait: gateway.Duration(50 * time.Millisecond)}}
	r = serveRuntime(t, cfg, spawn(t, supervisor.MCP().WithServers(hung).WithStartWait(0)))
	equal(t, "tools", r.dial(t, dialing{}).tools(), nil)
}

func TestMetaTools(t *testing.T) {
	cfg := guarded(gateway.Profile{Servers: []string{"s"}})
	cfg.MetaTools = true
	r := serve(t, cfg, scripted("s"))
	c := r.dial(t, dialing{token: aliceToken})
	equal(t, "tools", c.tools(), []string{"call_tool", "inspect_tool", "search_tools"})
	found := c.call("search_tools", "").text()
	contains(t, "the search", found, "s__echo")
	lacks(t, "the search", found, "s__write")
	contains(t, "the inspection", c.call("inspect_tool", `{"name":"s__echo"}`).text(), "inputSchema")
	equal(t, "a call", c.call("call_tool", `{"name":"s__echo","arguments":{"text":"hi"}}`).text(), "hi")
	equal(t, "a denied call", c.call("call_tool", `{"name":"s__write"}`).text(), `unknown tool "s__write"`)
	equal(t, "a denied inspection", c.call("inspect_tool", `{"name":"s__write"}`).text(), `unknown tool "s__write"`)
	equal(t, "the audit", r.audit.calls(), []string{
		"token:alice  search_tools ok", "token:alice  inspect_tool ok", "token:alice s s__echo ok",
		"token:alice s s__write denied", "token:alice  inspect_tool denied",
	})
	equal(t, "the tools of a caller with no profile", r.dial(t, dialing{token: bobToken}).tools(), nil)
}

func TestToolOfAnAppsPageIsCalledByNameOnly(t *testing.T) {
	app := testserver.Entry("s", testserver.Script{Tools: []string{`{"name":"refresh","_meta":{"ui":{"visibility":["app"]}}}`}})
	c := serve(t, gateway.Config{Settings: gateway.Settings{MetaTools: true}}, app).dial(t, dialing{})
	equal(t, "the page's call", c.call("s__refresh", "").text(), "refresh")
	equal(t, "a model's call", c.call("call_tool", `{"name":"s__refresh"}`).text(), `unknown tool "s__refresh"`)
}

func TestDeferredToolsAreFoundBySearch(t *testing.T) {
	deferred := scripted("later")
	deferred.Deferred = true
	c := serve(t, gateway.Config{}, deferred, scripted("now")).dial(t, dialing{})
	listed := strings.Join(c.tools(), " ")
	contains(t, "the list", listed, "now__echo")
	contains(t, "the list", listed, "search_tools")
	lacks(t, "the list", listed, "later__")
	contains(t, "the search", c.call("search_tools", `{"query":"echo"}`).text(), "later__echo")
}

const (
	aliceToken = "alice-0123456789abcdef"
	bobToken   = "bob-0123456789abcdef"
)

// guarded gives alice the first profile and bob the second, if there is one.
func guarded(profiles ...gateway.Profile) gateway.Config {
	cfg := gateway.Config{
		Auth:          &gateway.Auth{Tokens: map[string]string{"alice": aliceToken, "bob": bobToken}},
		Authorization: &gateway.Authorization{Profiles: map[string]gateway.Profile{}},
	}
	for i, p := range profiles {
		name := []string{"alice", "bob"}[i]
		cfg.Authorization.Profiles[name] = p
		cfg.Authorization.Callers = append(cfg.Authorization.Callers, gateway.Rule{Token: name, Profile: name})
	}
	return cfg
}

var everything = gateway.Profile{Servers: []string{"*"}, Tools: []string{"*"}}
