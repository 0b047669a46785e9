package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

func (w *world) wantAsked(t *testing.T, param, want string) {
	t.Helper()
	if got := w.issuer.Last("/authorize").Form.Get(param); got != want {
		t.Errorf("the login asked with %s=%q, want %q", param, got, want)
	}
}

// The issuer refuses any scope that the client did not register with.
func TestAClientRegistersWithTheScopesThatItAsksFor(t *testing.T) {
	for want, scopes := range map[string]struct{ entry, grant []string }{
		"read offline_access":       {},
		"read extra":                {entry: []string{"read", "extra"}},
		"read write offline_access": {grant: []string{"write"}},
	} {
		w, grant := newWorld(t), authtest.Person()
		w.issuer.EditMetadata(func(m map[string]any) { m["scopes_supported"] = []string{"offline_access"} })
		w.Server.OAuth.Scopes, grant.Scopes = scopes.entry, scopes.grant
		must(t, oauth.New(w.Options).Login(t.Context(), grant, nil))
		w.wantAsked(t, "scope", want)
		if body := string(w.issuer.Last("/register").Body); !strings.Contains(body, `"application_type":"native"`) {
			t.Errorf("it registered as %s", body)
		}
	}
}

func TestAnErrorPrintsTheKeyThatMendsIt(t *testing.T) {
	for name, c := range map[string]struct {
		misbehave func(*authtest.Issuer)
		key       string
		mend      func(*world)
	}{
		"PKCE is not advertised": {
			func(i *authtest.Issuer) {
				i.EditMetadata(func(m map[string]any) { delete(m, "code_challenge_methods_supported") })
			},
			`"oauth": {"issuer": "http://127.0.0.1:`,
			func(w *world) { w.Server.OAuth.Issuer = w.issuer.URL },
		},
		"the resource is refused": {
			(*authtest.Issuer).RefuseResource,
			`"oauth": {"resource": false}`,
			func(w *world) { w.Server.OAuth.NoResource = true },
		},
		"registration is closed": {
			func(i *authtest.Issuer) {
				i.InterceptPath("/register", answer(http.StatusForbidden, strings.Repeat("No. ", 5000)))
			},
			`"oauth": {"clientId": `,
			func(w *world) { w.Server.OAuth = knownClient },
		},
		"there is no registration": {
			func(i *authtest.Issuer) {
				i.EditMetadata(func(m map[string]any) { delete(m, "registration_endpoint") })
			},
			`"oauth": {"clientId": `,
			func(w *world) { w.Server.OAuth = knownClient },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.misbehave(w.issuer)
			wantText(t, oauth.New(w.Options).Login(t.Context(), nil, nil), c.key)
			c.mend(w)
			a := w.loggedIn(t)
			w.issuer.ExpireAccess()
			before := w.issuer.Count("refresh_token")
			must(t, w.call(t.Context(), a, "hello"))
			wantCount(t, w.issuer, "refresh_token", before+1)
		})
	}
}

func TestAuthorizationParams(t *testing.T) {
	w := newWorld(t)
	w.issuer.Intercept(answer(http.StatusOK, `{"access_token":"short-lived"}`))
	err := w.call(t.Context(), w.loggedIn(t), "hello")
	wantText(t, err, `"oauth": {"authorizationParams": {"access_type": "offline"}}`)
	if !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("got %v", err)
	}

	w.Server.OAuth.AuthorizationParams = map[string]string{"access_type": "offline&more"}
	w.loggedIn(t)
	w.wantAsked(t, "access_type", "offline&more")

	w.Server.OAuth.AuthorizationParams = map[string]string{"state": "fixed"}
	wantText(t, oauth.New(w.Options).Login(t.Context(), nil, nil), `cannot set "state"`)
}

func TestAFixedRedirectURI(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	w := newWorld(t)
	w.Server.OAuth = knownClient
	stranded := commands.OAuthGrant{Fetch: func(context.Context, commands.OAuthLogin) (url.Values, error) {
		return nil, context.DeadlineExceeded
	}}
	wantText(t, oauth.New(w.Options).Login(t.Context(), stranded, nil), `"oauth": {"redirectUri": `)

	w.Server.OAuth.RedirectURI = fmt.Sprintf("http://%s/mcp/oauth/callback", free.Addr())
	must(t, w.call(t.Context(), w.loggedIn(t), "hello"))
	w.wantAsked(t, "redirect_uri", w.Server.OAuth.RedirectURI)

	w.Server.OAuth.RedirectURI = "https://host.example/back"
	wantText(t, oauth.New(w.Options).Login(t.Context(), nil, nil), "on loopback")
}

func TestAnEntrysClientMetadataURL(t *testing.T) {
	w := newWorld(t)
	w.Server.OAuth.ClientMetadataURL = "https://host.example/client.json"
	w.issuer.EditMetadata(func(m map[string]any) { m["client_id_metadata_document_supported"] = true })
	w.issuer.Intercept(answer(http.StatusOK, `{"access_token":"opaque"}`))
	w.loggedIn(t)
	w.wantAsked(t, "client_id", w.Server.OAuth.ClientMetadataURL)
	wantCount(t, w.issuer, "/register", 0)
}

func TestAnEntryPicksItsGrant(t *testing.T) {
	for _, handler := range []commands.OAuthHandler{nil, authtest.Person()} {
		w := newWorld(t)
		w.Server.OAuth, w.Handler = knownClient, handler
		w.Server.OAuth.Grant = config.GrantClientCredentials
		must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
		w.loggedIn(t)
		wantCount(t, w.issuer, "client_credentials", 2)
	}

	w := newWorld(t)
	w.Server.OAuth, w.Handler = knownClient, oauth.ClientCredentials()
	w.Server.OAuth.Grant = config.GrantAuthorizationCode
	a := oauth.New(w.Options)
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("got %v", err)
	}
	wantText(t, a.Login(t.Context(), nil, nil), "needs a person")
	wantCount(t, w.issuer, "client_credentials", 0)
}
