package oauth_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/internal/version"
)

func loginID(t *testing.T, a *oauth.Authorizer) (id string, migrated bool) {
	t.Helper()
	id, migrated, err := a.LoginID(t.Context())
	if err != nil {
		t.Error(err)
	}
	return id, migrated
}

func TestLoginIDChangesOnlyWithTheLogin(t *testing.T) {
	for name, handler := range map[string]commands.OAuthGrant{"person": authtest.Person(), "daemon": oauth.ClientCredentials()} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Server.OAuth, w.Handler = knownClient, handler
			a := w.loggedIn(t)
			first, migrated := loginID(t, a)
			if first == "" || migrated {
				t.Fatalf("got %q and %v", first, migrated)
			}
			w.issuer.ExpireAccess()
			must(t, w.call(t.Context(), a, "hello"))
			if id, _ := loginID(t, oauth.New(w.Options)); id != first {
				t.Errorf("a renewal changed %q to %q", first, id)
			}
			if id, _ := loginID(t, w.loggedIn(t)); id == first {
				t.Error("a new login has the same ID")
			}
			must(t, a.Logout(t.Context()))
			if id, _ := loginID(t, a); id != "" {
				t.Errorf("a logout left %q", id)
			}
		})
	}
}

func TestOnlyAnotherLoginIsANewToken(t *testing.T) {
	w := newWorld(t)
	a := w.loggedIn(t)
	token, _ := a.Token(t.Context())
	must(t, a.Rejected(t.Context(), token, &http.Response{StatusCode: http.StatusUnauthorized}))
	if a.HasNewToken(t.Context()) {
		t.Error("its own renewal counts as new")
	}

	w.issuer.RevokeAll()
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Fatalf("got %v", err)
	}
	if a.HasNewToken(t.Context()) {
		t.Error("the refused token counts as new")
	}
	w.loggedIn(t)
	if !a.HasNewToken(t.Context()) {
		t.Error("another process's login went unseen")
	}
}

func TestEveryRequestNamesTheProgram(t *testing.T) {
	w := newWorld(t)
	var agents []string
	w.HTTPClient = &http.Client{Transport: roundTrip(func(req *http.Request) (*http.Response, error) {
		agents = append(agents, req.URL.Path+" "+req.UserAgent())
		return (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	})}
	must(t, w.loggedIn(t).Logout(t.Context()))
	for _, path := range []string{"/mcp", "/metadata", authtest.MetadataPath, "/register", "/token", "/revoke"} {
		if all := strings.Join(agents, "\n"); !strings.Contains(all, path+" "+version.UserAgent()) {
			t.Errorf("%s lacks the agent:\n%s", path, all)
		}
	}
}
