package oauth

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// refusalPause is how long a JWT that was refused is not sent again. It is not
// for ever, since an issuer may come to trust a JWT that is never replaced.
const refusalPause = time.Minute

// refusedJWT is the last "no" to a JWT.
type refusedJWT struct {
	// request is a digest of the JWT and of what it was to be traded for.
	request string
	until   time.Time
	err     error
}

// takesJWT reports whether the entry's grant ends in the JWT bearer grant (RFC 7523).
func takesJWT(entry config.OAuth) bool {
	return entry.Grant == config.GrantJWTBearer || entry.Grant == config.GrantEnterprise
}

// checkReceiver keeps a workload's JWT from an issuer that only the server names.
// Whoever gets the JWT can log in with it, so the entry or the JWT must name the issuer.
//
// An ID token needs no such check. It goes only to the entry's identity provider,
// which decides whether the issuer gets a grant.
func (a *Authorizer) checkReceiver(id identity, issuer, tokenURL string) error {
	entry := a.opts.Server.OAuth
	if entry.Grant != config.GrantJWTBearer || entry.Issuer != "" {
		return nil
	}
	namesIssuer := func(audience string) bool {
		return oauthspec.IssuerKey(audience) == oauthspec.IssuerKey(issuer) || audience == tokenURL
	}
	if slices.ContainsFunc(id.audience, namesIssuer) {
		return nil
	}
	// The advice leaves the issuer out, because the server chose it.
	return fmt.Errorf("the JWT was not sent, because its audience is %.200q. To name the issuer that it is meant for, %s", id.audience, addKey("issuer", "URL"))
}

// jwtBearer trades id for a token at l's issuer. form has the scopes and the
// client's assertion. The caller holds a.turn.
func (a *Authorizer) jwtBearer(ctx context.Context, id identity, l login, form url.Values) (*oauth2.Token, error) {
	request := digest(id.jwt, l.TokenURL, strings.Join(l.Scopes, " "))
	if last := a.refusedJWT; last.request == request && !passed(last.until) {
		return nil, last.err
	}
	token, err := a.tradeJWT(ctx, id, l, form)
	if lasting(err) || errorCode(err) == "invalid_grant" {
		a.refusedJWT = refusedJWT{request, time.Now().Add(refusalPause), err}
	}
	return token, err
}

func (a *Authorizer) tradeJWT(ctx context.Context, id identity, l login, form url.Values) (*oauth2.Token, error) {
	// A renewal skips discovery, and its JWT may have another audience than the last.
	// ErrNeedsAuth leaves it to the server's next challenge, which may name a new issuer.
	if err := a.checkReceiver(id, l.Issuer, l.TokenURL); err != nil {
		return nil, fmt.Errorf("%w: the issuer %q: %w", commands.ErrNeedsAuth, l.Issuer, err)
	}
	assertion := id.jwt
	if entry := a.opts.Server.OAuth; entry.Grant == config.GrantEnterprise {
		var err error
		if assertion, err = a.identityGrant(ctx, id, l); err != nil {
			return nil, fmt.Errorf("the identity provider %q: %w", entry.IDPIssuer, err)
		}
	}

	form.Set("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
	form.Set("assertion", assertion)
	token, err := a.exchange(ctx, l, form)
	if err != nil {
		return nil, fmt.Errorf("the JWT bearer grant at %q: %w", l.Issuer, err)
	}
	// Each renewal shows a current JWT, so access ends when those do.
	token.RefreshToken = ""
	return token, nil
}
