package gateway_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const toolsChangedNotice = "notifications/tools/list_changed"

// loginWorld is a hosted server "s" that needs a login, with its issuer and a token store.
type loginWorld struct {
	issuer *authtest.Issuer
	server *authtest.Server
	entry  config.Server
	config gateway.Config
	logins gateway.Logins

	hasSessions bool
}

func newLoginWorld(t *testing.T, legacyServer bool) *loginWorld {
	w := &loginWorld{issuer: authtest.NewIssuer(t), config: guarded(everything, everything), hasSessions: legacyServer}
	w.server = authtest.NewServer(t, w.issuer, legacyServer)
	w.entry = config.Server{Name: "s", URL: w.server.URL}
	w.logins.Store = oauth.NewFileStore(t.TempDir())
	return w
}

// replica starts a gateway with a runtime of its own. Its audit trail has arguments.
func (w *loginWorld) replica(t *testing.T) *rig {
	audit := &trail{}
	cfg := w.config
	cfg.Audit = &gateway.Audit{Writer: audit, Arguments: true}
	rt := spawn(t, supervisor.MCP().WithServers(w.entry).WithTokenStore(w.logins.Store, ""))
	r := serveRuntime(t, cfg, rt, gateway.WithLogins(w.logins))
	r.audit = audit
	return r
}

func linkIn(t *testing.T, words string) string {
	t.Helper()
	link := regexp.MustCompile(`http://\S+`).FindString(words)
	if link == "" {
		t.Fatalf("no link in %q", words)
	}
	return link
}

// consent visits a login's link as a person would, and returns the code that they are shown.
func (r *rig) consent(t *testing.T, link string) string {
	t.Helper()
	resp, err := r.http.Get(link)
	must(t, err)
	page := bodyOf(t, resp)
	code := regexp.MustCompile(`<code>(.*)</code>`).FindStringSubmatch(page)
	if code == nil {
		t.Fatalf("no code in %s", page)
	}
	return code[1]
}

func withCode(code string) string { return `{"code":` + quote(code) + `}` }

// logIn follows the link in a reply, and passes the code back.
func (r *rig) logIn(t *testing.T, c *client, reply wire) {
	t.Helper()
	code := r.consent(t, linkIn(t, reply.text()))
	contains(t, "the reply to the code", c.call("s__login", withCode(code)).text(), "is logged in")
}

func forEachLoginPair(t *testing.T, test func(t *testing.T, w *loginWorld, alice dialing)) {
	for _, legacyClient := range []bool{false, true} {
		for _, legacyServer := range []bool{false, true} {
			t.Run(era(legacyClient)+" client, "+era(legacyServer)+" server", func(t *testing.T) {
				test(t, newLoginWorld(t, legacyServer), dialing{legacy: legacyClient, token: aliceToken})
			})
		}
	}
}

func TestEachUserLogsInForThemselves(t *testing.T) {
	forEachLoginPair(t, func(t *testing.T, w *loginWorld, d dialing) {
		r := w.replica(t)
		alice, bob := r.dial(t, d), r.dial(t, dialing{legacy: d.legacy, token: bobToken})
		equal(t, "the tools before", alice.tools(), words("s__login"))
		refusal := alice.call("s__hello", "")
		equal(t, "the call failed", commands.NewResult(refusal.Result).IsError, true)
		link := linkIn(t, refusal.text())
		equal(t, "the link when asked again", linkIn(t, alice.call("s__login", "").text()), link)

		code := r.consent(t, link)
		equal(t, "the tools before the code", alice.tools(), words("s__login"))
		contains(t, "another user's reply", bob.call("s__login", withCode(code)).text(), "failed or expired")
		contains(t, "the reply to a wrong code", alice.call("s__login", withCode("AAAA")).text(), "wrong")
		other := r.dial(t, d)
		other.listen()
		contains(t, "the reply to the code", alice.call("s__login", withCode(code)).text(), "is logged in")
		other.expect(toolsChangedNotice)
		equal(t, "the tools after", other.tools(), words("s__erase s__forbidden s__hello"))
		equal(t, "the call", alice.call("s__hello", "").text(), "hello")
		equal(t, "bob's tools", bob.tools(), words("s__login"))

		equal(t, "the audit trail", r.audit.calls(), []string{
			"token:alice s s__hello not_sent", "token:alice s s__login ok", "token:alice s s__login ok", "token:bob s s__login tool_error",
			"token:alice s s__login tool_error", "token:alice s s__login ok", "token:alice s s__hello ok",
		})
		lacks(t, "the audit trail", r.audit.data.String(), code)
		equal(t, "the code is in the log", r.logged(code), false)

		r.logIn(t, bob, bob.call("s__login", ""))
		equal(t, "registrations", w.issuer.Count("/register"), 1)
	})
}

func TestALoginAsksAClientThatCanBeAsked(t *testing.T) {
	forEachLoginPair(t, func(t *testing.T, w *loginWorld, d dialing) {
		r := w.replica(t)
		alice := r.dial(t, d.answering())
		contains(t, "the reply to declining", alice.ask("s__hello", "").answer(`{"action":"decline"}`).text(), "declined")
		link := linkIn(t, alice.ask("s__login", "").answer(`{"action":"cancel"}`).text())

		next := alice.start("tools/call", calling("s__hello", ""))
		answer := func(wantInQuestion, answer string) {
			t.Helper()
			if d.legacy {
				question := alice.expect("elicitation/create")
				contains(t, "the question", string(question.Params), wantInQuestion)
				alice.reply(question, answer)
				return
			}
			reply := next.wait()
			contains(t, "the question", reply.String(), wantInQuestion)
			var round struct{ RequestState string }
			must(t, json.Unmarshal(reply.Result, &round))
			next = alice.start("tools/call", calling("s__hello", "")+`,"requestState":`+quote(round.RequestState)+`,"inputResponses":{"question":`+answer+`}`)
		}
		answer(`"mode":"url"`, `{"action":"accept"}`)
		answer(`"mode":"form"`, `{"action":"accept","content":`+withCode(r.consent(t, link))+`}`)
		contains(t, "the result", next.wait().text(), "make the call again")
		equal(t, "the call", alice.call("s__hello", "").text(), "hello")
	})
}

func TestAnExpiredLoginAndALackingScopeLeadToALogin(t *testing.T) {
	forEachLoginPair(t, func(t *testing.T, w *loginWorld, d dialing) {
		r := w.replica(t)
		alice := r.dial(t, d)
		r.logIn(t, alice, alice.call("s__login", ""))
		wantLossTold := func() {
			if w.hasSessions { // a new login has a new session at the server
				contains(t, "the first write", alice.call("s__hello", "").text(), "restarted blank")
			}
		}

		refusal := alice.call("s__erase", "")
		equal(t, "the login tool is listed", slices.Contains(alice.tools(), "s__login"), true)
		equal(t, "a call that has its scope", alice.call("s__hello", "").text(), "hello")
		r.logIn(t, alice, refusal)
		wantLossTold()
		equal(t, "the call with the scope failed", commands.NewResult(alice.call("s__erase", "").Result).IsError, false)

		w.issuer.RevokeAll()
		refusal = alice.call("s__hello", "")
		equal(t, "the login tool is listed", slices.Contains(alice.tools(), "s__login"), true)
		r.logIn(t, alice, refusal)
		wantLossTold()
		equal(t, "the call", alice.call("s__hello", "").text(), "hello")
		equal(t, "the login tool is listed", slices.Contains(alice.tools(), "s__login"), false)
	})
}

func TestReplicasServeALoginAtOnce(t *testing.T) {
	w := newLoginWorld(t, false)
	var replicas [3]*rig
	var alice [3]*client
	for i := range replicas {
		replicas[i] = w.replica(t)
		alice[i] = replicas[i].dial(t, dialing{token: aliceToken})
		equal(t, "the tools before", alice[i].tools(), words("s__login"))
	}
	for range 2 { // the second time, the replicas have the tools and a token that is refused
		for _, c := range alice {
			linkIn(t, c.call("s__hello", "").text())
		}
		replicas[1].logIn(t, alice[1], alice[2].call("s__login", ""))
		for _, c := range alice {
			equal(t, "the call", c.call("s__hello", "").text(), "hello")
		}
		w.issuer.RevokeAll()
	}
}

func TestAClientIsToldOfALoginThroughAnotherReplica(t *testing.T) {
	w := newLoginWorld(t, false)
	r := w.replica(t)
	alice, elsewhere := r.dial(t, dialing{token: aliceToken}), w.replica(t).dial(t, dialing{token: aliceToken})
	elsewhere.listen()
	reply := alice.call("s__login", "")
	elsewhere.expect(toolsChangedNotice)
	r.logIn(t, alice, reply)
	elsewhere.expect(toolsChangedNotice)
	equal(t, "the tools", elsewhere.tools(), words("s__erase s__forbidden s__hello"))
}

func TestAServerThatListsForAllCanNeedALoginForACall(t *testing.T) {
	w := newLoginWorld(t, false)
	w.entry.URL = listingForAll(t, w)
	alice := w.replica(t).dial(t, dialing{token: aliceToken})
	equal(t, "the tools before", alice.tools(), words("s__erase s__forbidden s__hello"))
	link := linkIn(t, alice.call("s__hello", "").text())
	equal(t, "the link of the login tool", linkIn(t, alice.call("s__login", "").text()), link)
	equal(t, "the login tool is listed", slices.Contains(alice.tools(), "s__login"), true)
}

// listingForAll returns the URL of a front for w's server, which adds a token to all but calls of tools.
func listingForAll(t *testing.T, w *loginWorld) string {
	target, err := url.Parse(w.server.URL)
	must(t, err)
	w.entry.OAuth.Resource = w.server.URL
	token := w.issuer.Mint(w.server.URL, "read").AccessToken
	transport := &http.Transport{}
	front := httptest.NewServer(&httputil.ReverseProxy{Transport: transport, Rewrite: func(req *httputil.ProxyRequest) {
		req.SetURL(&url.URL{Scheme: target.Scheme, Host: target.Host})
		if req.In.Header.Get("Mcp-Method") != "tools/call" {
			req.Out.Header.Set("Authorization", "Bearer "+token)
		}
	}})
	t.Cleanup(transport.CloseIdleConnections)
	t.Cleanup(front.Close)
	return front.URL + target.Path
}

func TestALoginOutlastsItsSession(t *testing.T) {
	r := newLoginWorld(t, true).replica(t)
	first := r.dial(t, dialing{legacy: true, token: aliceToken})
	reply := first.call("s__hello", "")
	first.endSession()
	r.logIn(t, r.dial(t, dialing{legacy: true, token: aliceToken}), reply)
}

func TestWhoIsOfferedNoLogin(t *testing.T) {
	for name, change := range map[string]func(*loginWorld){
		"a shared entry":         func(w *loginWorld) { w.entry.Shared = true },
		"a profile without it":   func(w *loginWorld) { w.config.Authorization.Callers[0].Token = "bob" },
		"a gateway with no auth": func(w *loginWorld) { w.config = gateway.Config{} },
	} {
		t.Run(name, func(t *testing.T) {
			w := newLoginWorld(t, false)
			change(w)
			alice := w.replica(t).dial(t, dialing{token: aliceToken})
			equal(t, "the tools", len(alice.tools()), 0)
			contains(t, "the reply", alice.call("s__login", "").String(), "unknown tool")
			lacks(t, "the reply", alice.call("s__hello", "").String(), "http")
		})
	}
}

func TestALoginIsFoundUnderAPrefixAndThroughCallTool(t *testing.T) {
	w := newLoginWorld(t, false)
	w.entry.Prefix, w.config.MetaTools = "p", true
	r := w.replica(t)
	alice := r.dial(t, dialing{token: aliceToken})
	equal(t, "a login tool is listed", slices.Contains(alice.tools(), "p__login"), true)
	code := r.consent(t, linkIn(t, alice.call("call_tool", `{"name":"p__hello"}`).text()))
	contains(t, "the reply", alice.call("call_tool", `{"name":"p__login","arguments":`+withCode(code)+`}`).text(), "is logged in")
	lacks(t, "the audit trail", r.audit.data.String(), code)
}

func TestARefusedCallsCodeIsNotAudited(t *testing.T) {
	w := newLoginWorld(t, false)
	w.config.RatePerMinute = 1
	r := w.replica(t)
	alice := r.dial(t, dialing{token: aliceToken})
	code := r.consent(t, linkIn(t, alice.call("s__login", "").text()))
	contains(t, "the reply", alice.call("s__login", withCode(code)).String(), "error 429")
	lacks(t, "the audit trail", r.audit.data.String(), code)
}

func TestWhereALoginComesBackTo(t *testing.T) {
	for want, change := range map[string]func(*loginWorld){
		"https://mcp.example/team/mcp/login": func(w *loginWorld) { w.config.Auth.Resource = "https://mcp.example/team/mcp" },
		"https://host.example/back":          func(w *loginWorld) { w.logins.RedirectURL = "https://host.example/back" },
	} {
		w := newLoginWorld(t, false)
		change(w)
		link, err := url.Parse(linkIn(t, w.replica(t).dial(t, dialing{token: aliceToken}).call("s__login", "").text()))
		must(t, err)
		equal(t, "the redirect", link.Query().Get("redirect_uri"), want)
	}
}

func TestOnlyTheLogSaysWhyALoginCannotStart(t *testing.T) {
	w := newLoginWorld(t, false)
	w.issuer.EditMetadata(func(metadata map[string]any) { delete(metadata, "registration_endpoint") })
	r := w.replica(t)
	reply := r.dial(t, dialing{token: aliceToken}).call("s__login", "").text()
	contains(t, "the reply", reply, "could not be started")
	lacks(t, "the reply", reply, w.issuer.URL)
	eventually(t, "the log has the cause", func() bool { return r.logged("does not register clients") })
}
