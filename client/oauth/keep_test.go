package oauth_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/bubble"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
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
	w.issuer.Intercept(answer(http.StatusUnauthorized, `{"error":"invalid_client"}`))
	if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Errorf("got %v", err)
	}

	w.issuer.Intercept(nil)
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
}

func TestOnlyInvalidGrantErasesARefreshToken(t *testing.T) {
	for _, c := range []struct {
		status            int
		body              string
		needsAuth, erased bool
	}{
		{http.StatusBadRequest, "<html>Bad request</html>", false, false},
		{http.StatusUnauthorized, "<html>Sign in to the proxy</html>", false, false},
		{http.StatusForbidden, `{"error":"blocked"}`, false, false},
		{http.StatusBadRequest, `{"error":"temporarily_unavailable"}`, false, false},
		{http.StatusUnauthorized, `{"error":"invalid_client"}`, true, false},
		{http.StatusBadRequest, `{"error":"expired_token"}`, true, false},
		{http.StatusUnauthorized, `{"message":"Invalid refresh token"}`, true, false},
		{http.StatusOK, `{"error":"bad_refresh_token"}`, true, false},
		{http.StatusBadRequest, `{"error":"invalid_grant"}`, true, true},
	} {
		w := newWorld(t)
		a := w.loggedIn(t)
		w.issuer.ExpireAccess()
		w.issuer.Intercept(answer(c.status, c.body))
		if err := w.call(t.Context(), a, "hello"); err == nil || errors.Is(err, commands.ErrNeedsAuth) != c.needsAuth {
			t.Errorf("%s gave %v", c.body, err)
		}
		w.issuer.Intercept(nil)
		if err := w.call(t.Context(), oauth.New(w.Options), "hello"); (err != nil) != c.erased {
			t.Errorf("after %s, got %v", c.body, err)
		}
	}
}

func TestFlushSavesATokenThatTheDiskRefused(t *testing.T) {
	w, disk := newWorld(t), &fullDisk{}
	w.Store = disk
	a := w.loggedIn(t)
	w.issuer.ExpireAccess()
	disk.full = true
	must(t, w.call(t.Context(), a, "hello"))
	wantText(t, a.Flush(t.Context()), "disk full")

	// Meanwhile another process finds the stored refresh token spent, and erases it.
	disk.full = false
	if err := w.call(t.Context(), oauth.New(w.Options), "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
		t.Fatalf("got %v", err)
	}
	must(t, a.Flush(t.Context()))
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), oauth.New(w.Options), "hello"))
}

func TestFlushDoesNotUndoALogout(t *testing.T) {
	w, disk := newWorld(t), &fullDisk{}
	w.Store = disk
	a := w.loggedIn(t)
	w.issuer.ExpireAccess()
	disk.full = true
	must(t, w.call(t.Context(), a, "hello"))
	disk.full = false
	must(t, oauth.New(w.Options).Logout(t.Context()))
	must(t, a.Flush(t.Context()))
	wantToken(t, w.Options, "")
}

func TestALaterRequestSavesATokenThatTheDiskRefused(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		disk := &fullDisk{full: true}
		opts := oauth.Options{Store: disk}
		a := oauth.New(opts)
		wantText(t, a.Login(t.Context(), nil, &oauth2.Token{AccessToken: "opaque"}), "disk full")
		disk.full = false
		time.Sleep(time.Second)
		_, err := a.Token(t.Context())
		must(t, err)
		wantToken(t, opts, "opaque")
	})
}
