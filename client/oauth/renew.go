package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// refreshGrace is how long a refresh outlives its caller. The refresh token may
// be spent once it is sent, so to drop the answer would be to lose the login.
const refreshGrace = 5 * time.Second

// renewExpiring replaces the token in use before the server has to reject it.
func (a *Authorizer) renewExpiring(ctx context.Context) error {
	err := a.update(ctx, func(r *record) error {
		if !passed(r.current().RenewAt) {
			return nil
		}
		return a.renew(ctx, r)
	})
	switch l := a.active.Load(); {
	case errors.Is(err, commands.ErrNeedsAuth):
		// Only the server can say whether the token still works, or is needed.
		a.postpone(time.Time{})
		return nil
	case err != nil && passed(l.RenewAt) && ctx.Err() == nil:
		a.postpone(l.Expiry)
	}
	return err
}

// renewRejected replaces a token that the server answered with c.
func (a *Authorizer) renewRejected(ctx context.Context, token string, c challenge) error {
	return a.update(ctx, func(r *record) error {
		if r.current().replaces(token) {
			return nil
		}
		if grant, ok := a.unattended(r.current()); ok {
			return a.logInUnattended(ctx, r, grant, c)
		}
		if c.stepUp {
			return fmt.Errorf("%w with the scope %q", commands.ErrNeedsAuth, strings.Join(c.scopes, " "))
		}
		// A token of the host's own has no issuer. An earlier login must not take its place: it may be another account's.
		if r.Issuer != "" && (r.current().RefreshToken != "" || len(r.Logins) > 1) {
			// A failed discovery is no reason to give up a refresh that may work.
			if found, err := a.findResource(ctx, c); err == nil && !found.assumed {
				r.Issuer = oauthspec.IssuerKey(r.rank(found.issuers)[0])
			}
		}
		if r.current().replaces(token) {
			return nil
		}
		return a.refresh(ctx, r)
	})
}

func (a *Authorizer) renew(ctx context.Context, r *record) error {
	if grant, ok := a.unattended(r.current()); ok && r.current().TokenURL != "" {
		id, err := a.identity(ctx, grant)
		if err != nil {
			return err
		}
		return a.grantUnattended(ctx, r, grant, id, r.current())
	}
	return a.refresh(ctx, r)
}

// refresh spends the current refresh token. The store's lock is held, so the
// token that a refusal erases cannot be a newer one.
func (a *Authorizer) refresh(ctx context.Context, r *record) error {
	l := r.current()
	if l.NoRefresh {
		return fmt.Errorf(`%w: the issuer gave no refresh token. Some give one only for "offline_access" in oauth.scopes, and others if you %s`,
			commands.ErrNeedsAuth, addJSON("authorizationParams", `{"access_type": "offline"}`))
	}
	if l.RefreshToken == "" || l.TokenURL == "" {
		return commands.ErrNeedsAuth
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := outlive(ctx, refreshGrace)
	defer cancel()
	token, err := a.exchange(ctx, l, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {l.RefreshToken}})
	switch code := errorCode(err); {
	case code == "invalid_grant":
		a.log.Info("the refresh token was refused", zap.Error(a.mask.Error(err)))
		l.RefreshToken = ""
		r.put(r.Issuer, l)
		return fmt.Errorf("%w: its refresh token was refused", commands.ErrNeedsAuth)
	case code == "invalid_client" && a.opts.Server.OAuth.ClientID != "":
		return fmt.Errorf("%w: the issuer refused the client ID or secret in its entry", commands.ErrNeedsAuth)
	case lasting(err):
		return fmt.Errorf("%w: the issuer refused the refresh: %w", commands.ErrNeedsAuth, err)
	case err != nil:
		return fmt.Errorf("refreshing the token: %w", err)
	}
	a.log.Debug("refreshed the token")
	a.putRenewed(r, l.with(token))
	return nil
}

// lasting reports whether err is an issuer's "no", which waiting will not change.
// It does not prove that the refresh token is dead.
func lasting(err error) bool {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return false
	}
	switch answer.ErrorCode {
	case "server_error", "temporarily_unavailable", "slow_down":
		return false
	case "invalid_client", "unauthorized_client", "unsupported_grant_type", "invalid_request",
		"invalid_scope", "invalid_target", "invalid_token", "access_denied":
		return true
	}
	// Issuers have their own words too. They refuse in JSON, where a proxy sends a page.
	status := answer.Response.StatusCode
	if (status == http.StatusBadRequest || status == http.StatusUnauthorized) && json.Valid(answer.Body) {
		return true
	}
	return strings.Contains(answer.ErrorCode, "refresh_token") // as in bad_refresh_token, which comes with 200
}

// putRenewed makes l, which needed no person, the current login of r.
func (a *Authorizer) putRenewed(r *record, l login) {
	r.put(r.Issuer, l)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.renewed = l.AccessToken
}

// outlive returns a context that ends grace after ctx does.
func outlive(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(grace):
			cancel()
		case <-longer.Done():
		}
	})
	return longer, func() { stop(); cancel() }
}
