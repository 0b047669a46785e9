package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

// as returns a new Authorizer of the user, as another process would make it.
func (w *world) as(user string) *oauth.Authorizer {
	opts := w.Options
	opts.User = user
	return oauth.New(opts)
}

func (w *world) logIn(t *testing.T, user string) *oauth.Authorizer {
	t.Helper()
	a := w.as(user)
	must(t, a.Login(t.Context(), nil, nil))
	return a
}

func (w *world) lastClient() string { return w.issuer.Last("/authorize").Form.Get("client_id") }

// editClient rewrites the stored registration, and returns its file.
func (w *world) editClient(t *testing.T, pattern, replacement string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(w.dir, "*.json"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		if strings.Contains(string(data), `"redirect_uri"`) {
			must(t, os.WriteFile(file, regexp.MustCompile(pattern).ReplaceAll(data, []byte(replacement)), 0o600))
			return file
		}
	}
	t.Fatal("no client is stored")
	return ""
}

// refuseClient answers the requests of one client, with or without a secret.
func refuseClient(id string, refusal authtest.Interceptor) authtest.Interceptor {
	return func(w http.ResponseWriter, req *http.Request) bool {
		basic, _, _ := req.BasicAuth()
		return (basic == id || req.Form.Get("client_id") == id) && refusal(w, req)
	}
}

var declining = commands.OAuthGrant{Fetch: func(context.Context, commands.OAuthLogin) (url.Values, error) {
	return nil, oauth.ErrDeclined
}}

func TestEachUserHasTheirOwnLogin(t *testing.T) {
	w, tokens := newWorld(t), map[string]string{}
	for _, user := range []string{"", "default", "ann", "Ann", `ann" "`, "../ann"} {
		if token, err := w.as(user).Token(t.Context()); token != "" || err != nil {
			t.Fatalf("before a login, %q has the token %q and the error %v", user, token, err)
		}
		tokens[user], _ = w.logIn(t, user).Token(t.Context())
	}
	must(t, w.as("ann").Logout(t.Context()))
	tokens["ann"] = ""
	for user, want := range tokens {
		if token, _ := w.as(user).Token(t.Context()); token != want {
			t.Errorf("%q has the token %q, want %q", user, token, want)
		}
	}
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), w.as("Ann"), "echo"))
	w.logIn(t, "ann")
	wantCount(t, w.issuer, "/register", 1)
}

func TestUsersWhoLogInTogetherShareOneClient(t *testing.T) {
	const users = 20
	for _, store := range []string{"files", "memory"} {
		w := newWorld(t)
		if store == "memory" {
			w.Store = oauth.NewMemoryStore()
		}
		// Nobody finishes before all have their page, so all need the port at once.
		var sent sync.WaitGroup
		sent.Add(users)
		var redirects sync.Map
		w.Handler = commands.OAuthGrant{Fetch: func(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
			page, _ := url.Parse(login.URL)
			redirects.Store(page.Query().Get("redirect_uri"), true)
			sent.Done()
			sent.Wait()
			return authtest.Person().Fetch(ctx, login)
		}}
		var next atomic.Int32
		together(users, func() {
			if err := w.as(fmt.Sprint(next.Add(1))).Login(t.Context(), nil, nil); err != nil {
				t.Error(err)
			}
		})
		wantCount(t, w.issuer, "/register", 1)
		for redirect := range redirects.Range {
			if registered := string(w.issuer.Last("/register").Body); !strings.Contains(registered, fmt.Sprintf("%q", redirect)) {
				t.Errorf("%s: a login used %s with the client %s", store, redirect, registered)
			}
		}
	}
}

func TestAClientIsSharedOnlyWhereItFits(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*world)
		want   int
	}{
		"another entry":     {func(w *world) { w.Server.Name = "other" }, 1},
		"another namespace": {func(w *world) { w.Namespace = "other" }, 2},
		"other scopes":      {func(w *world) { w.Server.OAuth.Scopes = []string{"read", "write"} }, 2},
		"another name":      {func(w *world) { w.ClientName = "other" }, 2},
		"another token endpoint": {func(w *world) {
			w.issuer.EditMetadata(func(m map[string]any) { m["token_endpoint"] = w.issuer.URL + "/token?other" })
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.logIn(t, "ann")
			c.change(w)
			w.logIn(t, "bob")
			wantCount(t, w.issuer, "/register", c.want)
		})
	}
}

func TestAClientThatCannotServeIsReplacedOnce(t *testing.T) {
	longAgo := time.Now().Add(-2 * time.Hour).Format(time.RFC3339)
	for name, spoil := range map[string]func(*testing.T, *world){
		"the issuer has forgotten it": func(_ *testing.T, w *world) {
			w.issuer.Intercept(refuseClient(w.lastClient(), answer(http.StatusUnauthorized, `{"error":"invalid_client"}`)))
		},
		"only the login page says so": func(t *testing.T, w *world) {
			w.issuer.InterceptPath("/authorize", refuseClient(w.lastClient(), answer(http.StatusBadRequest, "Unknown client")))
			wantText(t, w.as("bob").Login(t.Context(), declining, nil), "declined")
		},
		"logins have failed for an hour": func(t *testing.T, w *world) { w.editClient(t, `}$`, `,"failing_since":"`+longAgo+`"}`) },
		"its record is damaged":          func(t *testing.T, w *world) { w.editClient(t, `}$`, "") },
		"its port is taken": func(t *testing.T, w *world) {
			redirect, _ := url.Parse(w.issuer.Last("/authorize").Form.Get("redirect_uri"))
			taken, err := net.Listen("tcp", redirect.Host)
			must(t, err)
			t.Cleanup(func() { taken.Close() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ann := w.logIn(t, "ann")
			spoil(t, w)
			w.logIn(t, "bob")
			w.logIn(t, "cy")
			wantCount(t, w.issuer, "/register", 2)
			must(t, w.call(t.Context(), ann, "echo"))
		})
	}
}

func TestAClientIsReplacedWhenItsSecretExpires(t *testing.T) {
	for life, want := range map[time.Duration]int{time.Hour: 1, -time.Second: 2} {
		w := newWorld(t)
		w.issuer.InterceptPath("/register", answer(http.StatusCreated, fmt.Sprintf(
			`{"client_id":%q,"client_secret":%q,"client_secret_expires_at":%d}`, authtest.ClientID, authtest.ClientSecret, time.Now().Add(life).Unix())))
		w.logIn(t, "ann")
		w.logIn(t, "bob")
		wantCount(t, w.issuer, "/register", want)
	}
}

func TestAFailedLoginKeepsTheClient(t *testing.T) {
	w := newWorld(t)
	w.logIn(t, "ann")
	if err := w.as("bob").Login(t.Context(), declining, nil); !errors.Is(err, oauth.ErrDeclined) {
		t.Fatal(err)
	}
	w.issuer.Intercept(answer(http.StatusServiceUnavailable, "Down"))
	wantText(t, w.as("bob").Login(t.Context(), nil, nil), "trading the code")
	w.issuer.Intercept(nil)
	w.logIn(t, "cy")
	wantCount(t, w.issuer, "/register", 1)

	pages := w.issuer.Count("/authorize")
	w.logIn(t, "bob")
	wantCount(t, w.issuer, "/authorize", pages+1) // after a good login the page is not checked
}

func TestAClientOfANewerVersionIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.logIn(t, "ann")
	file := w.editClient(t, `.+`, `{"version":2,"redirect_uri":[]}`)
	w.logIn(t, "bob")
	if data, _ := os.ReadFile(file); string(data) != `{"version":2,"redirect_uri":[]}` {
		t.Errorf("the record became %s", data)
	}
}
