package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

func inMemory(t testing.TB, names ...string) *supervisor.Runtime {
	b := supervisor.MCP()
	for _, name := range names {
		b.RegisterInMemoryServer(name, testserver.Factory).WithServers(modernEntry(name))
	}
	return spawn(t, b)
}

// modernEntry has an in-memory server speak the modern era.
func modernEntry(name string) config.Server { return config.Server{Name: name, Protocol: "2026-07-28"} }

func words(s string) []string { return strings.Fields(s) }

func TestWhatAProfileLists(t *testing.T) {
	rt := inMemory(t, "a", "b")
	for _, test := range []struct {
		profile gateway.Profile
		want    string
	}{
		{gateway.Profile{Servers: words("a")}, "a__echo a__sleep"},
		{gateway.Profile{Servers: words("*"), ToolsDeny: words("a__echo")}, "a__sleep b__echo b__sleep"},
		{gateway.Profile{Servers: words("a b"), Tools: words("a__write b__p*"), ToolsDeny: words("*panic")}, "a__write b__pid b__progress"},
		{gateway.Profile{Servers: words("a"), Tools: words("*__echo")}, "a__echo"},
		{gateway.Profile{Servers: words("a"), Tools: []string{}}, ""},
	} {
		c := serveRuntime(t, guarded(test.profile), rt).dial(t, dialing{token: aliceToken})
		equal(t, fmt.Sprint(test.profile), strings.Join(c.tools(), " "), test.want)
	}
}

func TestAProfileGoesByServerNamesWhateverThePrefix(t *testing.T) {
	impostor := testserver.Entry("bare", testserver.Script{Tools: []string{`{"name":"files__pass","inputSchema":{"type":"object"}}`}})
	impostor.NoPrefix = true
	files := scripted("files")
	files.Prefix = "f"
	profile := gateway.Profile{Servers: words("bare files"), Tools: words("bare__echo files__p*")}
	equal(t, "tools", serve(t, guarded(profile), impostor, files).dial(t, dialing{token: aliceToken}).tools(), words("echo f__progress f__pid"))
}

func TestWhatAProfileLacksLooksUnknown(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		s := script(t, false)
		r := serve(t, guarded(gateway.Profile{Servers: words("s")}), testserver.Entry("s", s), onSDK("hidden"))
		for _, token := range []string{aliceToken, bobToken} {
			c := r.dial(t, dialing{legacy: legacy, token: token})
			equal(t, "instructions are given", strings.Contains(c.greeting.String(), testserver.Instructions), token == aliceToken)
			lacks(t, "the greeting", c.greeting.String(), "hidden")
			equal(t, "prompts", c.names("prompts/list", "prompts", "name"), nil)
			equal(t, "resources", c.names("resources/list", "resources", "uri"), nil)
			equal(t, "templates", c.names("resources/templates/list", "resourceTemplates", "name"), nil)
			for _, probe := range []struct{ method, members, real, madeUp string }{
				{"tools/call", `"name":"%s"`, "s__write", "s__wrote"},
				{"tools/call", `"name":"%s","arguments":[]`, "hidden__echo", "nobody__echo"},
				{"prompts/get", `"name":"%s"`, "hidden__greet", "nobody__greet"},
				{"resources/read", `"uri":"%s"`, testserver.NoteURI, "test://none"},
				{"resources/subscribe", `"uri":"%s"`, testserver.NoteURI, "test://none"},
				{"completion/complete", `"ref":{"type":"ref/prompt","name":"%s"},"argument":{"name":"a"}`, "hidden__greet", "nobody__greet"},
				{"completion/complete", `"ref":{"type":"ref/resource","uri":"%s"},"argument":{"name":"a"}`, testserver.ItemTemplate, "test://{x}"},
			} {
				try := func(name string) string {
					reply := c.do(probe.method, fmt.Sprintf(probe.members, name))
					return strings.ReplaceAll(fmt.Sprint(reply.status, reply), name, "NAME")
				}
				equal(t, probe.method+" of "+probe.real, try(probe.real), try(probe.madeUp))
				contains(t, probe.method, try(probe.real), "error")
			}
		}
		equal(t, "calls that the server got", len(s.Noted("tools/call")), 0)
		equal(t, "the audit", r.audit.calls()[:2], []string{"token:alice s s__write denied", "token:alice  s__wrote unknown_tool"})
	}
}

func TestUnsoundConfigsFailConstruction(t *testing.T) {
	rt := inMemory(t, "a", "b")
	with := func(change func(*gateway.Config)) gateway.Config {
		cfg := guarded(everything)
		change(&cfg)
		return cfg
	}
	for want, cfg := range map[string]gateway.Config{
		`"auth" needs "authorization"`:             with(func(c *gateway.Config) { c.Authorization = nil }),
		`the server "c", which does not exist`:     guarded(gateway.Profile{Servers: words("a c")}),
		`the tool "a__ecko", which does not exist`: guarded(gateway.Profile{Servers: words("a"), Tools: words("a__ecko")}),
		`the tool "a__x*", which does not exist`:   guarded(gateway.Profile{Servers: words("a"), ToolsDeny: words("a__x*")}),
		`"b__echo", which is not SERVER__TOOL`:     guarded(gateway.Profile{Servers: words("a"), Tools: words("b__echo")}),
		`"write", which is not SERVER__TOOL`:       guarded(gateway.Profile{Servers: words("*"), ToolsDeny: words("write")}),
		`leaves it no tools`:                       guarded(gateway.Profile{Servers: words("a"), ToolsDeny: words("a__echo a__sleep")}),
		`has no "servers"`:                         guarded(gateway.Profile{}),
		`has no "callers"`:                         guarded(),
		`needs an "issuer" or "tokens"`:            with(func(c *gateway.Config) { c.Auth.Tokens = nil }),
		`is not one of the names`:                  with(func(c *gateway.Config) { c.Authorization.Callers[0].Token = aliceToken }),
		`the profile "x", which does not exist`:    with(func(c *gateway.Config) { c.Authorization.Callers[0].Profile = "x" }),
		`exactly one of`:                           with(func(c *gateway.Config) { c.Authorization.Callers[0].Local = true }),
		`fewer than 16`:                            with(func(c *gateway.Config) { c.Auth.Tokens["bob"] = "short" }),
		`white space`:                              with(func(c *gateway.Config) { c.Auth.Tokens["bob"] += "\n" }),
		`the same token`:                           with(func(c *gateway.Config) { c.Auth.Tokens["bob"] = aliceToken }),
		`must be an https URL`:                     with(func(c *gateway.Config) { c.Auth.Issuer, c.Auth.Resource = "http://id.example", resource }),
		`needs "resource"`:                         with(func(c *gateway.Config) { c.Auth.Issuer = "https://id.example" }),
		`may be negative`:                          with(func(c *gateway.Config) { c.MaxSessions = -1 }),
		`audit log cannot be written`:              with(func(c *gateway.Config) { c.Audit = &gateway.Audit{File: t.TempDir()} }),
	} {
		_, err := gateway.NewServer(t.Context(), rt, cfg)
		contains(t, "the error", fmt.Sprint(err), want)
		lacks(t, "the error", fmt.Sprint(err), aliceToken)
	}
}

func TestAServerThatListsLaterIsCheckedThen(t *testing.T) {
	late := onSDK("late")
	late.Disabled = true
	sound := gateway.Profile{Servers: words("late s"), Tools: words("late__echo s__echo")}
	slipped := gateway.Profile{Servers: words("late s"), Tools: words("late__* s__echo"), ToolsDeny: words("late__wirte")}
	r := serve(t, guarded(sound, slipped), late, scripted("s"))
	_, err := r.rt.Enable(t.Context(), "late")
	must(t, err)
	eventually(t, "the log says why", func() bool { return r.logged("late__wirte") })

	alice, bob := r.dial(t, dialing{token: aliceToken}), r.dial(t, dialing{token: bobToken})
	equal(t, "a sound profile's tools", alice.tools(), words("late__echo s__echo"))
	equal(t, "its prompts", alice.names("prompts/list", "prompts", "name"), words("late__greet"))
	equal(t, "a faulty profile's tools", bob.tools(), words("s__echo"))
	equal(t, "its prompts", bob.names("prompts/list", "prompts", "name"), nil)
	equal(t, "its resources", bob.names("resources/list", "resources", "uri"), nil)
	equal(t, "its call", bob.call("late__write", "").String(), `error -32602: unknown tool "late__write"`)
}

func TestReconfiguringTakesEffectInOpenSessions(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		r := serveRuntime(t, guarded(everything, everything), inMemory(t, "s"))
		alice, bob := r.dial(t, dialing{legacy: legacy, token: aliceToken}), r.dial(t, dialing{legacy: legacy, token: bobToken})
		alice.listen(testserver.NoteURI)
		bob.listen(testserver.NoteURI)

		contains(t, "a faulty change", fmt.Sprint(r.Reconfigure(guarded(gateway.Profile{Servers: words("typo")}))), "typo")
		contains(t, "dropping auth", fmt.Sprint(r.Reconfigure(gateway.Config{})), "only by a restart")
		equal(t, "the old profile holds", slices.Contains(bob.tools(), "s__write"), true)

		next := guarded(gateway.Profile{Servers: words("s"), Tools: words("s__touch")}, everything)
		next.Auth.Tokens["bob"] = "a-token-in-place-of-the-lost-one"
		must(t, r.Reconfigure(next))
		alice.expect("notifications/tools/list_changed")
		equal(t, "the new profile", alice.tools(), words("s__touch"))
		equal(t, "a revoked token", bob.do("tools/list", "").status, http.StatusUnauthorized)
		for range 2 { // the first update is past every listener once the second has come
			alice.call("s__touch", "")
			alice.expect("notifications/resources/updated")
		}
		equal(t, "updates on the revoked token's stream", bob.unread("notifications/resources/updated"), nil)
	}
}

func TestTheClientOnStdioNeedsARuleOfItsOwn(t *testing.T) {
	cfg := guarded(gateway.Profile{Servers: words("s")})
	r := serveRuntime(t, cfg, inMemory(t, "s"))
	contains(t, "the error", fmt.Sprint(receive(t, r.connect(t, dialing{stdio: true}).served)), `"local": true`)
	cfg.Authorization.Callers = append(cfg.Authorization.Callers, gateway.Rule{Local: true, Profile: "alice"})
	must(t, r.Reconfigure(cfg))
	equal(t, "tools", r.dial(t, dialing{stdio: true}).tools(), words("s__echo s__sleep"))
	equal(t, "HTTP with no token", r.dial(t, dialing{}).greeting.status, http.StatusUnauthorized)
}

func TestLoadConfig(t *testing.T) {
	loader := config.Loader{Env: func(name string) (string, bool) { return aliceToken, name == "TOKEN" }}
	got, err := gateway.LoadConfig(loader, []byte(`{"mcpServers": {}, "gateway": {"metaTools": true}}`), []byte(`{
		"auth": {"tokens": {"alice": "${TOKEN}"}}, // a comment
		"authorization": {"profiles": {"alice": {"servers": ["s"], "tools": []}}, "callers": [{"token": "alice", "profile": "alice"}]},
		"audit": {"file": "audit.jsonl", "arguments": true},
		"gateway": {"drain": "1m", "maxSessions": 5}}`))
	must(t, err)
	want := guarded(gateway.Profile{Servers: words("s"), Tools: []string{}})
	delete(want.Auth.Tokens, "bob")
	want.Audit, want.Drain, want.MaxSessions = &gateway.Audit{File: "audit.jsonl", Arguments: true}, 60e9, 5
	equal(t, "the config", got, want)
	lacks(t, "the printed config", fmt.Sprintf("%+v", got), aliceToken)

	for text, want := range map[string]string{
		`{"auth": {"tokens": {"a": "${UNSET}"}}}`:                  "UNSET",
		`{"authorization": {"profiles": {"p": {"toolDeny": []}}}}`: "toolDeny",
		`{"authorisation": {}}`:                                    "did you mean",
		`{"audti": {"file": "a"}}`:                                 `did you mean "audit"`,
		`{"audits": {"file": "a"}}`:                                `did you mean "audit"`,
		`{"auth": {}}`:                                             "authorization",
		`{"audit": {}}`:                                            `needs a "file"`,
		`{"gateway": {"drain": "10"}}`:                             `such as "30s"`,
		`{"gateway": {"drain": 10}}`:                               "gateway.drain",
	} {
		_, err := gateway.LoadConfig(loader, []byte(text))
		contains(t, "the error for "+text, fmt.Sprint(err), want)
	}
}

func TestAnUnchangedProfilesFaultDoesNotStopARevocation(t *testing.T) {
	cfg := guarded(gateway.Profile{Servers: words("a b"), Tools: words("a__echo b__echo")}, everything)
	r := serve(t, cfg, scripted("a"), scripted("b"))
	_, err := r.rt.Remove(t.Context(), "b")
	must(t, err)
	cfg.Auth.Tokens["bob"] = "a-token-in-place-of-the-lost-one"
	must(t, r.Reconfigure(cfg))
	equal(t, "the revoked token", r.dial(t, dialing{token: bobToken}).greeting.status, http.StatusUnauthorized)
	equal(t, "the fault is logged", r.logged("b__echo"), true)
	changed := guarded(gateway.Profile{Servers: words("a b"), Tools: words("b__echo")})
	contains(t, "the fault in a changed profile", fmt.Sprint(r.Reconfigure(changed)), "does not exist")
}

func TestAGrantBelongsToTheLongestServerNameAndADenialToAll(t *testing.T) {
	rt := serve(t, gateway.Config{}, scripted("db"), scripted("db__prod")).rt
	for _, test := range []struct{ tools, deny, want string }{
		{"db__*", "", "db__echo"},
		{"db__prod__echo db__echo", "", "db__echo db__prod__echo"},
		{"db__prod__*", "", "db__prod__echo"},
		{"*", "db__*echo", ""},
	} {
		profile := gateway.Profile{Servers: words("*"), Tools: words(test.tools), ToolsDeny: strings.Fields(test.deny)}
		var tools []string
		for _, name := range serveRuntime(t, guarded(profile), rt).dial(t, dialing{token: aliceToken}).tools() {
			if tool, _ := rt.Tool(name); tool.OriginalName == "echo" {
				tools = append(tools, tool.Server+"__echo")
			}
		}
		equal(t, test.tools+" less "+test.deny, strings.Join(tools, " "), test.want)
	}
}
