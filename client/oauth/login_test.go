package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

func TestStepUpKeepsEarlierScopes(t *testing.T) {
	w := newWorld(t)
	w.Server.OAuth.Scopes = []string{"read", "extra"}
	w.loggedIn(t)
	w.Server.OAuth.Scopes = nil
	a := oauth.New(w.Options)
	if err := w.call(t.Context(), a, "forbidden"); err == nil || errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("a plain 403 gave %v", err)
	}
	if err := w.call(t.Context(), a, "erase"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Fatalf("got %v", err)
	}
	// A 401 in between must not make the login forget what was lacking.
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), a, "hello"))
	must(t, a.Login(t.Context(), nil, nil))
	token, _ := a.Token(t.Context())
	if scopes, _ := w.issuer.Scopes(token, w.server.URL); !slices.Equal(scopes, []string{"extra", "read", "write"}) {
		t.Errorf("got the scopes %v", scopes)
	}
}

func TestAWaitingLoginHoldsUpNoRequest(t *testing.T) {
	w := newWorld(t)
	a := w.loggedIn(t)
	must(t, a.Login(t.Context(), commands.OAuthGrant{Fetch: func(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
		w.issuer.ExpireAccess()
		must(t, w.call(ctx, a, "hello"))
		return authtest.Person().Fetch(ctx, login)
	}}, nil))
}

func TestBadRedirectsGiveNoToken(t *testing.T) {
	for want, spoil := range map[string]func(url.Values){
		"state mismatch": func(q url.Values) { q.Set("state", "another") },
		"does not match": func(q url.Values) { q.Set("iss", "https://another.example") },
		"access_denied":  func(q url.Values) { q.Del("code"); q.Set("error", "access_denied") },
		"panicked":       func(url.Values) { panic("a bug in the host") },
	} {
		w := newWorld(t)
		err := oauth.New(w.Options).Login(t.Context(), commands.OAuthGrant{Fetch: func(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
			query, err := authtest.Person().Fetch(ctx, login)
			spoil(query)
			return query, err
		}}, nil)
		wantText(t, err, want)
		wantCount(t, w.issuer, "/token", 0)
	}
}

func TestReadyToken(t *testing.T) {
	w := newWorld(t)
	w.Server.OAuth, w.Handler = knownClient, nil
	a := oauth.New(w.Options)
	wantText(t, a.Login(t.Context(), nil, nil), "no OAuth handler")
	wantText(t, a.Login(t.Context(), nil, &oauth2.Token{}), "no access token")
	must(t, a.Login(t.Context(), nil, w.issuer.Mint(w.server.URL, "read")))
	must(t, w.call(t.Context(), a, "hello"))
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), a, "hello"))
	wantCount(t, w.issuer, "refresh_token", 1)
}

func TestLogoutDeletesAndRevokes(t *testing.T) {
	w := newWorld(t)
	a, other := w.loggedIn(t), oauth.New(w.Options)
	must(t, w.call(t.Context(), other, "hello"))
	must(t, oauth.New(w.Options).Logout(t.Context()))
	for _, a := range []*oauth.Authorizer{a, other} {
		if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
			t.Errorf("got %v", err)
		}
	}
	if left := w.records(t); len(left) != 0 {
		t.Errorf("%v is left", left)
	}
	must(t, a.Logout(t.Context()))
}

func TestSpellingsOfTheServerURL(t *testing.T) {
	for _, spell := range []func(string) string{
		func(u string) string { return u + "?key=a-secret-key" },
		func(u string) string { return strings.Replace(u, "//", "//user:a-secret-password@", 1) },
	} {
		w := newWorld(t)
		w.Server.URL = spell(w.Server.URL)
		must(t, w.call(t.Context(), w.loggedIn(t), "hello"))
		if data, _ := os.ReadFile(w.records(t)[0]); strings.Contains(string(data), "a-secret") {
			t.Errorf("the URL's secret was stored: %s", data)
		}
	}
}

func TestMetadataMustNameTheServer(t *testing.T) {
	for resource, ok := range map[string]bool{"/mcp/": true, "": true, "/": true, "/other": false, "/mc": false, "/mcp/below": false, ".another.example/mcp": false} {
		issuer := authtest.NewIssuer(t)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path != "/metadata" {
				w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+req.Host+`/metadata"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"resource":"http://%s%s","authorization_servers":[%q]}`, req.Host, resource, issuer.URL)
		}))
		t.Cleanup(server.Close)
		opts := oauth.Options{Handler: authtest.Person()}
		opts.Server.URL = server.URL + "/mcp"
		if err := oauth.New(opts).Login(t.Context(), nil, nil); (err == nil) != ok {
			t.Errorf("resource %q: got %v", resource, err)
		}
	}
}

type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func TestBrowserPrintsTheURLAndIgnoresStrayRequests(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this system always has a browser")
	}
	for _, name := range []string{"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"} {
		t.Setenv(name, "")
	}
	w := newWorld(t)
	var callback string
	w.Handler = oauth.Browser(writerFunc(func(printed string) {
		page, err := url.Parse(strings.TrimSpace(printed[strings.Index(printed, "http"):]))
		must(t, err)
		callback = page.Query().Get("redirect_uri")
		wantText(t, authtest.Visit(t.Context(), callback+"?code=stray&state=unknown"), "400")
		must(t, authtest.Visit(t.Context(), page.String()))
	}))
	must(t, w.call(t.Context(), w.loggedIn(t), "hello"))
	if _, closed := errors.AsType[*net.OpError](authtest.Visit(t.Context(), callback)); !closed || !strings.HasPrefix(callback, "http://127.0.0.1:") {
		t.Errorf("%s is still open, or was not on loopback", callback)
	}
}

func TestBrowserGetsTheURLAsOneArgument(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("this browser is a shell script; the CLI's login scripts use a program")
	}
	browser := filepath.Join(t.TempDir(), "my browser")
	must(t, os.WriteFile(browser, []byte("#!/bin/sh\nprintf %s \"$1\" >\"$0.tmp\" && mv \"$0.tmp\" \"$0.url\"\n"), 0o700))
	t.Setenv("BROWSER", browser)
	page, redirected := "https://issuer.example/?a=1&b=$HOME;'c' d", make(chan url.Values, 1)
	redirected <- nil
	_, err := oauth.Browser(writerFunc(func(string) {})).Fetch(t.Context(), commands.OAuthLogin{URL: page, Redirected: redirected})
	must(t, err)
	var opened []byte
	for deadline := time.Now().Add(20 * time.Second); opened == nil && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		opened, _ = os.ReadFile(browser + ".url")
	}
	if string(opened) != page {
		t.Errorf("the browser got %q", opened)
	}
}

func TestATakenCallbackPortIsNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	w := newWorld(t)
	w.Server.OAuth.CallbackPort = taken.Addr().(*net.TCPAddr).Port
	wantText(t, oauth.New(w.Options).Login(t.Context(), nil, nil), taken.Addr().String())
}

func TestLoginAsAQuestion(t *testing.T) {
	host := httptest.NewUnstartedServer(nil)
	callback := oauth.NewCallback("http://" + host.Listener.Addr().String() + "/oauth")
	host.Config.Handler = callback
	host.Start()
	defer host.Close()

	for name, handler := range map[string]commands.OAuthHandler{"loopback": oauth.Elicit(), "hosted": callback} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var question *commands.Elicitation
			var react func()
			w.Handler, w.Ask = handler, func(q *commands.Elicitation) { question = q; react() }
			a := oauth.New(w.Options)

			react = func() { question.Decline() }
			if err := a.Login(t.Context(), nil, nil); !errors.Is(err, oauth.ErrDeclined) {
				t.Errorf("declining gave %v", err)
			}

			ctx, cancel := context.WithCancel(t.Context())
			react = cancel
			if err := a.Login(ctx, nil, nil); !errors.Is(err, context.Canceled) || question.Answer().Action != commands.Cancelled {
				t.Errorf("cancelling gave %v", err)
			}

			react = func() {
				must(t, question.Accept(nil))
				must(t, authtest.Visit(t.Context(), question.URL))
			}
			must(t, a.Login(t.Context(), nil, nil))
			if !question.Login || question.Server != "guarded" {
				t.Errorf("the question was %+v", question.Question)
			}
			must(t, w.call(t.Context(), a, "hello"))
		})
	}
}
