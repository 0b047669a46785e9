package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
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
			return a.clientCredentials(ctx, r, grant, c)
		}
		if c.stepUp {
			return fmt.Errorf("%w with the scope %q", commands.ErrNeedsAuth, strings.Join(c.scopes, " "))
		}
		if r.current().RefreshToken != "" || len(r.Logins) > 1 {
			// A failed discovery is no reason to give up a refresh that may work.
			if found, err := a.findResource(ctx, c); err == nil && found != nil {
				if r.Issuer = issuerKey(found.AuthorizationServers[0]); r.current().replaces(token) {
					return nil
				}
			}
		}
		return a.refresh(ctx, r)
	})
}

func (a *Authorizer) renew(ctx context.Context, r *record) error {
	if grant, ok := a.unattended(r.current()); ok && r.current().TokenURL != "" {
		return a.grantCredentials(ctx, r, grant, r.current())
	}
	return a.refresh(ctx, r)
}

// refresh spends the current refresh token. The store's lock is held, so the
// token that a refusal erases cannot be a newer one.
func (a *Authorizer) refresh(ctx context.Context, r *record) error {
	l := r.current()
	if l.RefreshToken == "" || l.TokenURL == "" {
		return commands.ErrNeedsAuth
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := outlive(ctx, refreshGrace)
	defer cancel()
	token, err := a.exchange(ctx, l, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {l.RefreshToken}})
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok && answer.ErrorCode == "invalid_client" && a.opts.Server.OAuth.ClientID != "" {
		// The token is not at fault, and works again once the entry is mended.
		return fmt.Errorf("%w: the issuer refused the client ID or secret in its entry", commands.ErrNeedsAuth)
	}
	if refused(err) {
		a.log.Info("the refresh token was refused", zap.Error(a.mask.Error(err)))
		l.RefreshToken = ""
		r.put(r.Issuer, l)
		return fmt.Errorf("%w: its refresh token was refused", commands.ErrNeedsAuth)
	}
	if err != nil {
		return fmt.Errorf("refreshing the token: %w", err)
	}
	a.log.Debug("refreshed the token")
	r.put(r.Issuer, l.with(token))
	return nil
}

// refused tells a token endpoint's "no" from its being out of order.
func refused(err error) bool {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok || slices.Contains([]string{"server_error", "temporarily_unavailable", "slow_down"}, answer.ErrorCode) {
		return false
	}
	switch answer.Response.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized:
		return true
	case http.StatusOK, http.StatusForbidden:
		return answer.ErrorCode != ""
	}
	return false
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
