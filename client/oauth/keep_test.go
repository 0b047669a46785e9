package oauth_test

import (
	"errors"
	"io"
	"net/http"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/conformance/authtest"
)

func TestAPersonsLoginIsNotSwappedForADaemonsAfterARestart(t *testing.T) {
	w := newWorld(t)
	w.Server.OAuth, w.Handler = knownClient, oauth.ClientCredentials()
	must(t, oauth.New(w.Options).Login(t.Context(), authtest.Person(), nil))

	a := oauth.New(w.Options)
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), a, "hello"))
	if err := w.call(t.Context(), a, "erase"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("a scope that the person did not grant gave %v", err)
	}
	wantCount(t, w.issuer, "client_credentials", 0)

	must(t, a.Logout(t.Context()))
	must(t, w.call(t.Context(), a, "hello"))
	wantCount(t, w.issuer, "client_credentials", 1)
}

func TestAStaleClientSecretDoesNotCostTheLogin(t *testing.T) {
	w := newWorld(t)
	w.Server.OAuth = knownClient
	a := w.loggedIn(t)
	w.issuer.ExpireAccess()
	w.issuer.Intercept(func(reply http.ResponseWriter, req *http.Request) bool {
		if req.URL.Path != "/token" {
			return false
		}
		reply.Header().Set("Content-Type", "application/json")
		reply.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(reply, `{"error":"invalid_client"}`)
		return true
	})
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("got %v", err)
	}

	w.issuer.Intercept(nil)
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
}
