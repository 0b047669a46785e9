package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

func TestConcurrentCallsRefreshOnce(t *testing.T) {
	for name, lifetime := range map[string]int{"rejected": 3600, "expired": -1} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.issuer.SetLifetime(lifetime)
			a := w.loggedIn(t)
			w.issuer.SetLifetime(3600)
			w.issuer.ExpireAccess()
			together(20, func() {
				if err := w.call(t.Context(), a, "hello"); err != nil {
					t.Error(err)
				}
			})
			wantCount(t, w.issuer, "refresh_token", 1)
		})
	}
}

func TestAStaleAuthorizerTakesTheNewerToken(t *testing.T) {
	w := newWorld(t)
	stale, other := w.loggedIn(t), oauth.New(w.Options)
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), other, "hello"))
	must(t, w.call(t.Context(), stale, "hello"))
	wantCount(t, w.issuer, "refresh_token", 1)

	// Its own refresh token is long spent, so it must use the stored one.
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), other, "hello"))
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), stale, "hello"))
	wantCount(t, w.issuer, "refresh_token", 3)
}

func TestARefusedRefreshTokenIsTriedOnce(t *testing.T) {
	w := newWorld(t)
	a := w.loggedIn(t)
	w.issuer.RevokeAll()
	together(20, func() {
		if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
			t.Errorf("got %v", err)
		}
	})
	wantCount(t, w.issuer, "refresh_token", 1)
	wantCount(t, w.issuer, "/authorize", 1)

	w.loggedIn(t)
	must(t, w.call(t.Context(), a, "hello"))
}

func TestAnOutageKeepsTheLoginAndShowsNoToken(t *testing.T) {
	w := newWorld(t)
	a := w.loggedIn(t)
	w.issuer.ExpireAccess()
	w.issuer.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		http.Error(w, "cannot look up\x1b[2J "+req.Form.Get("refresh_token"), http.StatusServiceUnavailable)
		return true
	})
	err := w.call(t.Context(), a, "hello")
	wantText(t, err, "503")
	if errors.Is(err, commands.ErrNeedsAuth) || strings.Contains(err.Error(), "refresh-") || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("got %q", err)
	}
	w.issuer.Intercept(nil)
	must(t, w.call(t.Context(), a, "hello"))
}

func TestARefreshOutlivesItsCaller(t *testing.T) {
	w := newWorld(t)
	a := w.loggedIn(t)
	w.issuer.ExpireAccess()
	ctx, cancel := context.WithCancel(t.Context())
	w.issuer.Intercept(func(http.ResponseWriter, *http.Request) bool { cancel(); return false })
	_ = w.call(ctx, a, "hello")
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
	wantCount(t, w.issuer, "refresh_token", 1)
}

func TestARefreshTokenIsNotRedirectedElsewhere(t *testing.T) {
	w, elsewhere := newWorld(t), authtest.NewIssuer(t)
	a := w.loggedIn(t)
	w.issuer.ExpireAccess()
	w.issuer.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		http.Redirect(w, req, elsewhere.URL+"/token", http.StatusTemporaryRedirect)
		return true
	})
	wantText(t, w.call(t.Context(), a, "hello"), "refused a redirect")
	wantCount(t, elsewhere, "/token", 0)
}

func TestTokensStayWithTheirIssuer(t *testing.T) {
	w, second := newWorld(t), authtest.NewIssuer(t)
	a := w.loggedIn(t)
	w.server.MoveTo(second)
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Fatalf("got %v", err)
	}
	if token, _ := a.Token(t.Context()); token != "" {
		t.Error("the first issuer's token is still sent")
	}
	wantCount(t, second, "/token", 0)
	must(t, a.Login(t.Context(), nil, nil))
	must(t, w.call(t.Context(), a, "hello"))

	w.server.MoveTo(w.issuer)
	must(t, w.call(t.Context(), a, "hello"))
	wantCount(t, w.issuer, "/token", 1)
}

func TestAnEntryThatNamesAnIssuerUsesNoOthersLogin(t *testing.T) {
	w, second := newWorld(t), authtest.NewIssuer(t)
	w.loggedIn(t)

	w.Server.OAuth.Issuer = second.URL
	if err := w.call(t.Context(), oauth.New(w.Options), "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("got %v", err)
	}

	w.Server.OAuth.Issuer = w.issuer.URL + "/"
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
	wantCount(t, w.issuer, "/token", 1)
}

func TestAConfiguredClientStaysWithItsIssuer(t *testing.T) {
	for name, handler := range map[string]commands.OAuthGrant{"person": authtest.Person(), "daemon": oauth.ClientCredentials()} {
		t.Run(name, func(t *testing.T) {
			w, second := newWorld(t), authtest.NewIssuer(t)
			w.Server.OAuth, w.Handler = knownClient, handler
			a := w.loggedIn(t)
			w.server.MoveTo(second)
			if w.call(t.Context(), a, "hello") == nil {
				t.Error("the call passed")
			}
			wantText(t, a.Login(t.Context(), nil, nil), "belongs to")
			wantCount(t, second, "/token", 0)

			must(t, a.Logout(t.Context()))
			must(t, a.Login(t.Context(), nil, nil))
		})
	}
}

func TestClientCredentialsNeedNoLogin(t *testing.T) {
	for _, signed := range []bool{false, true} {
		w := newWorld(t)
		w.Server.OAuth, w.Handler = knownClient, oauth.ClientCredentials()
		if signed {
			w.Server.OAuth.ClientSecret = ""
			w.Handler = commands.OAuthGrant{Assertion: func(_ context.Context, clientID, issuer string) (string, error) {
				if clientID != authtest.ClientID || issuer != w.issuer.URL {
					t.Errorf("asked to sign for %q at %q", clientID, issuer)
				}
				return authtest.Assertion, nil
			}}
		}
		a := oauth.New(w.Options)
		for i, step := range []func(){func() {}, w.issuer.ExpireAccess} {
			step()
			together(10, func() {
				if err := w.call(t.Context(), a, "hello"); err != nil {
					t.Error(err)
				}
			})
			wantCount(t, w.issuer, "client_credentials", i+1)
		}
		must(t, w.call(t.Context(), a, "erase"))
		wantCount(t, w.issuer, "client_credentials", 3)
	}
}

func TestClientCredentialsNeedAClientInTheEntry(t *testing.T) {
	w := newWorld(t)
	w.Handler = oauth.ClientCredentials()
	a := oauth.New(w.Options)
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("got %v", err)
	}
	wantText(t, a.Login(t.Context(), nil, nil), "client ID")
}

// stored is a Store of one record, whatever the key.
type stored struct{ data []byte }

func (s *stored) Load(context.Context, oauth.Key) ([]byte, error) { return s.data, nil }

func (s *stored) Update(_ context.Context, _ oauth.Key, change func([]byte) []byte) error {
	s.data = change(s.data)
	return nil
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// expiredLogin returns an Authorizer whose token endpoint is a function.
func expiredLogin(endpoint roundTrip) *oauth.Authorizer {
	return oauth.New(oauth.Options{
		Server:     config.Server{URL: "https://server.example/mcp"},
		HTTPClient: &http.Client{Transport: endpoint},
		Store: &stored{[]byte(`{"version":1,"issuer":"i","logins":{"i":{"access_token":"0","refresh_token":"r",
			"expiry":"1999-01-01T00:00:00Z","renew_at":"1999-01-01T00:00:00Z","token_endpoint":"https://issuer.example/token"}}}`)},
	})
}

func tokenAnswer(n int32) *http.Response {
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(strings.NewReader(fmt.Sprintf(`{"access_token":"%d","expires_in":3600}`, n))),
	}
}

func TestRenewalComesEarlyAndItsFailureSparesAGoodToken(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		a := expiredLogin(func(*http.Request) (*http.Response, error) {
			if n := requests.Add(1); n != 3 {
				return tokenAnswer(n), nil
			}
			return nil, errors.New("down")
		})
		for i, step := range []struct {
			after time.Duration
			token string
		}{{0, "1"}, {3569 * time.Second, "1"}, {time.Second, "2"}, {3570 * time.Second, "2"}, {29 * time.Second, "2"}, {time.Second, "4"}} {
			time.Sleep(step.after)
			if token, err := a.Token(t.Context()); token != step.token || err != nil {
				t.Fatalf("step %d: got %q and %v, want %q", i, token, err, step.token)
			}
		}
	})
}

func TestAHungIssuerCostsOneTimeout(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a := expiredLogin(func(req *http.Request) (*http.Response, error) {
			<-req.Context().Done()
			return nil, req.Context().Err()
		})
		start := time.Now()
		together(20, func() {
			if _, err := a.Token(t.Context()); err == nil || errors.Is(err, commands.ErrNeedsAuth) {
				t.Errorf("got %v", err)
			}
		})
		if took := time.Since(start); took != 30*time.Second {
			t.Errorf("20 callers took %v", took)
		}

		start = time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := a.Token(ctx); err == nil || time.Since(start) != 6*time.Second {
			t.Errorf("a caller that left got %v after %v", err, time.Since(start))
		}
	})
}

func BenchmarkToken(b *testing.B) {
	a := expiredLogin(func(*http.Request) (*http.Response, error) { return tokenAnswer(1), nil })
	ctx := b.Context()
	b.ReportAllocs()
	for b.Loop() {
		if token, _ := a.Token(ctx); token != "1" {
			b.Fatal(token)
		}
	}
}

func TestARefusedTokenOfTheHostsIsNotReplacedByAnEarlierLogin(t *testing.T) {
	w := newWorld(t)
	a := w.loggedIn(t)
	must(t, a.Login(t.Context(), nil, &oauth2.Token{AccessToken: "another-accounts-token"}))
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("the call gave %v", err)
	}
}
