package oauth_test

import (
	"context"
	"errors"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

type confirming struct {
	commands.OAuthGrant
	confirm func() error
}

func (c confirming) Confirm(context.Context, string) error { return c.confirm() }

func TestALoginCountsOnlyOnceItIsConfirmed(t *testing.T) {
	w := newWorld(t)
	a := oauth.New(w.Options)
	wantNoLogin := func() {
		t.Helper()
		if err := w.call(t.Context(), a, "hello"); !errors.Is(err, commands.ErrNeedsAuth) {
			t.Errorf("a call gave %v", err)
		}
	}

	refuse := func() error { return errors.New("it was someone else") }
	wantText(t, a.Login(t.Context(), confirming{authtest.Person(), refuse}, nil), "someone else")
	wantNoLogin()
	if w.issuer.Count("/revoke") == 0 {
		t.Error("the token was not revoked")
	}

	must(t, a.Login(t.Context(), confirming{authtest.Person(), func() error {
		wantCount(t, w.issuer, "authorization_code", 2)
		wantNoLogin()
		return nil
	}}, nil))
	must(t, w.call(t.Context(), a, "hello"))
}
