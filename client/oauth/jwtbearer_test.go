package oauth_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

// newWorkload is a world whose entry takes its JWT from a file, which is not there yet.
func newWorkload(t *testing.T) *world {
	w := newWorld(t)
	w.Handler = nil
	w.Server.OAuth = config.OAuth{Grant: config.GrantJWTBearer, AssertionFile: filepath.Join(t.TempDir(), "jwt")}
	return w
}

// newEnterprise is a world whose entry has a good ID token of the provider.
func newEnterprise(t *testing.T) (w *world, provider *authtest.Issuer) {
	w, provider = newWorkload(t), authtest.NewIssuer(t)
	provider.VouchTo(w.issuer)
	entry := &w.Server.OAuth
	entry.Grant, entry.ClientID, entry.ClientSecret = config.GrantEnterprise, authtest.ClientID, authtest.ClientSecret
	entry.IDPIssuer, entry.IDPClientID, entry.IDPClientSecret = provider.URL, "app", "the-providers-secret"
	w.putJWT(t, provider.TrustedJWT("app"))
	return w, provider
}

func (w *world) putJWT(t *testing.T, jwt string) string {
	must(t, os.WriteFile(w.Server.OAuth.AssertionFile, []byte(jwt+"\n"), 0o600))
	return jwt
}

func wantForm(t *testing.T, issuer *authtest.Issuer, want map[string]string) {
	t.Helper()
	for name, value := range want {
		if got := issuer.Last("/token").Form.Get(name); got != value {
			t.Errorf("the issuer got %s=%q, want %q", name, got, value)
		}
	}
}

func TestAWorkloadLogsInWithTheJWTThatItsFileHasNow(t *testing.T) {
	w := newWorkload(t)
	a := oauth.New(w.Options)
	first := w.putJWT(t, w.issuer.TrustedJWT(w.issuer.URL))
	together(10, func() {
		if err := w.call(t.Context(), a, "hello"); err != nil {
			t.Error(err)
		}
	})
	wantCount(t, w.issuer, "/token", 1)
	wantForm(t, w.issuer, map[string]string{"assertion": first, "scope": "read", "resource": w.server.URL})

	w.issuer.SetLifetime(-1)
	must(t, w.call(t.Context(), a, "erase"))
	wantForm(t, w.issuer, map[string]string{"scope": "read write"})
	rotated := w.putJWT(t, w.issuer.TrustedJWT(w.issuer.URL))
	must(t, w.call(t.Context(), a, "erase"))
	wantForm(t, w.issuer, map[string]string{"assertion": rotated})

	files, _ := filepath.Glob(filepath.Join(w.dir, "*"))
	var stored string
	for _, file := range files {
		content, _ := os.ReadFile(file)
		stored += string(content)
	}
	if !strings.Contains(stored, "access-") || strings.Contains(stored, "refresh-") || strings.Contains(stored, rotated) {
		t.Errorf("the store must have only the access token: %s", stored)
	}
}

func TestAJWTGoesOnlyToAnIssuerThatItOrTheEntryNames(t *testing.T) {
	for name, audience := range map[string]func(issuer string) any{
		"issuer":         func(issuer string) any { return issuer + "/" },
		"token endpoint": func(issuer string) any { return []string{"other", issuer + "/token"} },
	} {
		t.Run(name, func(t *testing.T) {
			w, other := newWorkload(t), authtest.NewIssuer(t)
			w.server.AlsoName(other)
			w.putJWT(t, w.issuer.TrustedJWT(audience(w.issuer.URL)))
			must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
			wantCount(t, other, "/token", 0)
		})
	}
	for _, audience := range []any{"api://federation", nil, 7} {
		t.Run(fmt.Sprint(audience), func(t *testing.T) {
			w := newWorkload(t)
			w.putJWT(t, w.issuer.TrustedJWT(audience))
			wantText(t, w.call(t.Context(), oauth.New(w.Options), "hello"), "set oauth.issuer")
			wantCount(t, w.issuer, "/token", 0)
			w.Server.OAuth.Issuer = w.issuer.URL
			must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
		})
	}
	t.Run("renewal after a move", func(t *testing.T) {
		w := newWorkload(t)
		w.issuer.SetLifetime(-1)
		w.putJWT(t, w.issuer.TrustedJWT(w.issuer.URL))
		a := w.loggedIn(t)
		next := authtest.NewIssuer(t)
		w.server.MoveTo(next)
		w.putJWT(t, next.TrustedJWT(next.URL))
		must(t, w.call(t.Context(), a, "hello"))
		wantCount(t, w.issuer, "/token", 1)
	})
}

func TestARefusedJWTIsMaskedAndNotSentAgain(t *testing.T) {
	w := newWorkload(t)
	w.Handler = authtest.Person()
	a := oauth.New(w.Options)
	jwt := w.putJWT(t, authtest.JWT(w.issuer.URL))
	w.issuer.Intercept(answer(http.StatusBadRequest, `{"error":"invalid_grant","error_description":"no: `+jwt+`"}`))
	for range 3 {
		err := w.call(t.Context(), a, "hello")
		wantText(t, err, "invalid_grant")
		if strings.Contains(err.Error(), jwt) {
			t.Errorf("the error shows the JWT: %v", err)
		}
	}
	wantCount(t, w.issuer, "/token", 1)
	wantText(t, a.Login(t.Context(), nil, nil), "invalid_grant")
	wantCount(t, w.issuer, "/token", 2)
	wantCount(t, w.issuer, "/authorize", 0)

	w.issuer.Intercept(nil)
	w.putJWT(t, w.issuer.TrustedJWT(w.issuer.URL))
	must(t, w.call(t.Context(), a, "hello"))
}

func TestAJWTIsSentAgainAfterAnOutage(t *testing.T) {
	w := newWorkload(t)
	a := oauth.New(w.Options)
	w.putJWT(t, w.issuer.TrustedJWT(w.issuer.URL))
	w.issuer.Intercept(answer(http.StatusBadGateway, "down"))
	wantText(t, w.call(t.Context(), a, "hello"), "502")
	w.issuer.Intercept(nil)
	must(t, w.call(t.Context(), a, "hello"))
}

func TestAFileWithNoJWTIsNotSent(t *testing.T) {
	w := newWorkload(t)
	w.Server.OAuth.Issuer = w.issuer.URL
	a := oauth.New(w.Options)
	wantText(t, w.call(t.Context(), a, "hello"), "getting a JWT from oauth.assertionFile")
	for _, content := range []string{"", "a password", "www.example.com", authtest.JWT("a") + "\nmore"} {
		w.putJWT(t, content)
		wantText(t, w.call(t.Context(), a, "hello"), "is not a signed JWT")
	}
	w.putJWT(t, strings.Repeat("x", 1<<17))
	wantText(t, w.call(t.Context(), a, "hello"), "at most 65536 bytes")
	w.Server.OAuth.AssertionFile = ""
	wantText(t, w.call(t.Context(), oauth.New(w.Options), "hello"), "set oauth.assertionFile")
	wantCount(t, w.issuer, "/token", 0)
}

func TestAnotherFileIsAnotherLogin(t *testing.T) {
	w := newWorkload(t)
	w.putJWT(t, w.issuer.TrustedJWT(w.issuer.URL))
	w.loggedIn(t)
	w.Server.OAuth.AssertionFile += "-of-another-account"
	if token, err := oauth.New(w.Options).Token(t.Context()); token != "" || err != nil {
		t.Errorf("got %q and %v, want no token", token, err)
	}
}

func TestAHandlersJWTServesOnlyEntriesThatAskForIt(t *testing.T) {
	w := newWorld(t)
	w.Handler = oauth.WorkloadIdentity(func(context.Context, string) (string, error) { return w.issuer.TrustedJWT(w.issuer.URL), nil })
	if err := w.call(t.Context(), oauth.New(w.Options), "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Fatalf("got %v, want ErrNeedsAuth", err)
	}
	wantCount(t, w.issuer, "/token", 0)

	w.Server.OAuth.Grant = config.GrantJWTBearer
	a := oauth.New(w.Options)
	must(t, a.Login(t.Context(), authtest.Person(), nil))
	w.issuer.RevokeAll()
	must(t, w.call(t.Context(), a, "hello"))
	wantCount(t, w.issuer, authtest.JWTBearer, 2)
}

func TestEnterpriseTradesAnIDTokenAtTheProviderOnly(t *testing.T) {
	w, provider := newEnterprise(t)
	idToken := w.putJWT(t, provider.TrustedJWT("app"))
	a := oauth.New(w.Options)
	must(t, w.call(t.Context(), a, "erase"))
	wantForm(t, provider, map[string]string{
		"subject_token": idToken, "audience": w.issuer.URL, "resource": w.server.URL, "scope": "read write",
		"client_id": "app", "client_secret": "the-providers-secret",
	})
	if got := fmt.Sprint(w.issuer.Last("/token")); strings.Contains(got, idToken) || strings.Contains(got, "the-providers-secret") {
		t.Errorf("the issuer got what is the provider's: %s", got)
	}

	// The provider is asked at each renewal, so its policy ends access.
	provider.Intercept(answer(http.StatusBadRequest, `{"error":"access_denied","error_description":"the-providers-secret `+idToken+`"}`))
	w.issuer.RevokeAll()
	err := w.call(t.Context(), a, "hello")
	wantText(t, err, "access_denied")
	if strings.Contains(err.Error(), idToken) || strings.Contains(err.Error(), "the-providers-secret") {
		t.Errorf("the error shows a secret: %v", err)
	}
}

func TestEnterpriseSendsNothingToAnIssuerWithoutAGrantForIt(t *testing.T) {
	w, provider := newEnterprise(t)
	other := authtest.NewIssuer(t)
	w.server.MoveTo(other)
	wantText(t, w.call(t.Context(), oauth.New(w.Options), "hello"), "the identity provider")
	provider.Intercept(answer(http.StatusOK, `{"access_token":"the-providers-own","issued_token_type":"urn:ietf:params:oauth:token-type:access_token"}`))
	wantText(t, w.call(t.Context(), oauth.New(w.Options), "hello"), "not an ID-JAG")
	wantCount(t, other, "/token", 0)
}

func TestEnterpriseNamesTheResourceToTheProviderAlways(t *testing.T) {
	w, provider := newEnterprise(t)
	w.issuer.RefuseResource()
	w.Server.OAuth.NoResource = true
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
	wantForm(t, provider, map[string]string{"resource": w.server.URL})
}
