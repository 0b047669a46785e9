package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const (
	loginTimeout  = 10 * time.Minute
	revokeTimeout = 5 * time.Second
)

// Login obtains and stores a token: ready if that is given, else one from h,
// else one from the handler in the options. It asks for the scopes held so far
// and those that the server has found lacking. It gives up after ten minutes.
//
// Logins run one at a time. One that brings neither handler nor token shares
// the success of a login that it waited for.
func (a *Authorizer) Login(ctx context.Context, h commands.OAuthHandler, ready *oauth2.Token) error {
	before := a.logins.Load()
	if err := a.loginTurn.take(ctx); err != nil {
		return err
	}
	defer a.loginTurn.release()
	if h == nil && ready == nil && a.logins.Load() != before {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if h == nil {
		h = a.opts.Handler
	}
	if err := a.login(ctx, h, ready); err != nil {
		return a.mask.Error(err)
	}
	a.logins.Add(1)
	a.forgetChallenge()
	return nil
}

func (a *Authorizer) login(ctx context.Context, h commands.OAuthHandler, ready *oauth2.Token) error {
	if ready != nil {
		return a.adopt(ctx, ready)
	}
	grant, err := a.chooseGrant(h)
	if err != nil {
		return err
	}
	c, err := a.lastChallenge(ctx)
	if err != nil {
		return err
	}
	if grant.Fetch == nil {
		if err := a.checkCredentials(grant); err != nil {
			return err
		}
		return a.save(ctx, h, func(r *record) error {
			// A login tries again: the client may have been granted more.
			c.stepUp, a.refusedJWT = false, refusedJWT{}
			return a.logInUnattended(ctx, r, grant, c)
		})
	}

	held, err := a.held(ctx)
	if err != nil {
		return err
	}
	found, err := a.discover(ctx, c, &held, a.checkCodeGrant)
	if err != nil {
		return err
	}
	if err := a.checkIssuer(&held, found.issuer); err != nil {
		return err
	}
	scopes := a.scopes(grant, found, c, held.Logins[found.issuer].Scopes)
	l, err := a.authorizationCode(ctx, grant, found, scopes)
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, h, l); err != nil {
		return err
	}
	return a.save(ctx, h, func(r *record) error {
		l.Personal = true
		r.put(found.issuer, l)
		return nil
	})
}

// chooseGrant returns h's grant, as the entry's oauth.grant changes it. h may be nil.
func (a *Authorizer) chooseGrant(h commands.OAuthHandler) (grant commands.OAuthGrant, err error) {
	if h != nil {
		if err := guard.Run(a.log, "the OAuth handler", func() { grant = h.Grant(a.opts.Server.Name) }); err != nil {
			return grant, err
		}
	}
	switch wanted := a.opts.Server.OAuth.Grant; {
	case wanted == config.GrantClientCredentials, takesJWT(a.opts.Server.OAuth):
		grant.Fetch = nil
	case h == nil:
		return grant, errors.New("there is no OAuth handler: give one to the builder or to the command")
	case wanted == config.GrantAuthorizationCode && grant.Fetch == nil:
		return grant, errors.New("the entry's oauth.grant needs a person, and the OAuth handler cannot reach one")
	}
	return grant, nil
}

// held returns the record before a login. It takes the store's lock, so that a
// store that cannot be used is found out before a person is asked.
func (a *Authorizer) held(ctx context.Context) (held record, err error) {
	err = a.change(ctx, func(r *record) error {
		held = *r
		return nil
	})
	if errors.Is(err, errNotSaved) {
		return held, nil // The login will be used from memory, and reports that itself.
	}
	return held, err
}

// adopt takes the host's token. Its refresh token is of use only with the
// client that it was given to, which the entry must name.
func (a *Authorizer) adopt(ctx context.Context, ready *oauth2.Token) error {
	if ready.AccessToken == "" {
		return errors.New("the token has no access token")
	}
	a.secret(ready.AccessToken, ready.RefreshToken)
	l, issuer := login{AccessToken: ready.AccessToken, Expiry: ready.Expiry}, ""
	if clientID := a.opts.Server.OAuth.ClientID; clientID != "" && ready.RefreshToken != "" {
		c, err := a.lastChallenge(ctx)
		if err != nil {
			return err
		}
		held, err := a.held(ctx)
		if err != nil {
			return err
		}
		found, err := a.discover(ctx, c, &held, nil)
		if err != nil {
			return err
		}
		l, issuer = found.login(clientID).with(ready), found.issuer
		l.RevocationURL = "" // The token is the host's to revoke.
	}
	return a.save(ctx, nil, func(r *record) error {
		if issuer != "" {
			if err := a.checkIssuer(r, issuer); err != nil {
				return err
			}
		}
		l.Personal = true
		r.put(issuer, l)
		return nil
	})
}

// save stores a new login, and makes h the handler that renews it.
func (a *Authorizer) save(ctx context.Context, h commands.OAuthHandler, put func(*record) error) error {
	return a.change(ctx, func(r *record) error {
		if err := put(r); err != nil {
			return err
		}
		l := r.current()
		l.ID = rand.Text()
		r.put(r.Issuer, l)
		a.handler = h
		return nil
	})
}

// Logout deletes the server's tokens, then asks their issuers to revoke them.
// A failure of the latter is only logged.
func (a *Authorizer) Logout(ctx context.Context) error {
	r, err := a.erase(ctx)
	if err != nil {
		return a.mask.Error(fmt.Errorf("token store: %w", err))
	}
	a.forgetChallenge()
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	for _, l := range r.Logins {
		if err := a.revoke(ctx, l); err != nil {
			a.log.Warn("the token was deleted but not revoked", zap.Error(a.mask.Error(err)))
		}
	}
	return nil
}

// erase deletes the record, readable or not, and returns what it held.
func (a *Authorizer) erase(ctx context.Context) (r record, err error) {
	if err := a.turn.take(ctx); err != nil {
		return r, err
	}
	defer a.turn.release()
	defer a.dropUnsaved()
	a.handler = a.opts.Handler
	a.use(login{})
	key := a.locate(ctx)
	left := record{LoggedOut: a.opts.User == "" && key == a.key && a.hasRecord(ctx, a.version1Key)}
	err = a.updateStore(ctx, key, func(data []byte) []byte {
		stored, _ := a.decode(data)
		r = a.latest(stored)
		return left.encode()
	})
	return r, err
}
