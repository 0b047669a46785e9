package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// ClientCredentials returns the handler for a daemon. It trades the client ID
// and secret in a server's entry for tokens, and needs no command or person.
func ClientCredentials() commands.OAuthGrant { return commands.OAuthGrant{} }

// unattended returns the grant that needs no person, if one may replace l.
// The caller holds a.turn.
func (a *Authorizer) unattended(l login) (commands.OAuthGrant, bool) {
	if l.Personal {
		return commands.OAuthGrant{}, false
	}
	grant, err := a.chooseGrant(a.handler)
	return grant, err == nil && grant.Fetch == nil && a.checkCredentials(grant) == nil
}

func (a *Authorizer) checkCredentials(grant commands.OAuthGrant) error {
	switch client := a.opts.Server.OAuth; {
	case takesJWT(client):
		return nil // The JWT is the credential, and is looked for when it is needed.
	case client.ClientID == "":
		return errors.New("client credentials need an OAuth client ID in the server's entry")
	case client.ClientSecret == "" && grant.Assertion == nil:
		return errors.New("client credentials need an OAuth client secret in the server's entry, or a signing key")
	}
	return nil
}

// logInUnattended obtains a token that answers c, with client credentials or a JWT.
func (a *Authorizer) logInUnattended(ctx context.Context, r *record, grant commands.OAuthGrant, c challenge) error {
	id, err := a.identity(ctx, grant)
	if err != nil {
		return err
	}
	found, err := a.discover(ctx, c, r, func(issuer *oauthex.AuthServerMeta) error {
		return a.checkReceiver(id, issuer.Issuer, issuer.TokenEndpoint)
	})
	if err != nil {
		return err
	}
	if err := a.checkIssuer(r, found.issuer); err != nil {
		return err
	}
	l := found.login(a.opts.Server.OAuth.ClientID)
	earlier, renewing := r.Logins[found.issuer]
	l.ID = rand.Text()
	if renewing && !earlier.Personal {
		l.ID = earlier.ID
	}
	l.Scopes = a.scopes(grant, found, c, earlier.Scopes)
	if c.stepUp && len(l.Scopes) == len(earlier.Scopes) && r.current().AccessToken != "" {
		return fmt.Errorf("%w: the client is not granted the scope %q", commands.ErrNeedsAuth, strings.Join(c.scopes, " "))
	}
	r.Issuer = found.issuer
	return a.grantUnattended(ctx, r, grant, id, l)
}

// grantUnattended obtains a token of the current issuer, as l describes it.
func (a *Authorizer) grantUnattended(ctx context.Context, r *record, grant commands.OAuthGrant, id identity, l login) error {
	form := url.Values{}
	if len(l.Scopes) > 0 {
		form.Set("scope", strings.Join(l.Scopes, " "))
	}
	if grant.Assertion != nil && l.ClientID != "" {
		assertion, err := guard.Call(ctx, a.log, "the OAuth handler", func() (string, error) { return grant.Assertion(ctx, l.ClientID, l.Issuer) })
		if err != nil {
			return fmt.Errorf("signing the client assertion: %w", err)
		}
		a.secret(assertion)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
		l.AuthStyle = oauth2.AuthStyleInParams
	}

	var token *oauth2.Token
	var err error
	if takesJWT(a.opts.Server.OAuth) {
		token, err = a.jwtBearer(ctx, id, l, form)
	} else {
		token, err = a.clientCredentials(ctx, l, form)
	}
	if err != nil {
		return err
	}
	a.putRenewed(r, l.with(token))
	return nil
}

func (a *Authorizer) clientCredentials(ctx context.Context, l login, form url.Values) (*oauth2.Token, error) {
	form.Set("grant_type", "client_credentials")
	token, err := a.exchange(ctx, l, form)
	if err != nil {
		return nil, fmt.Errorf("client credentials: %w", err)
	}
	return token, nil
}

// checkIssuer keeps a configured client with the issuer that first accepted it,
// so that a server cannot send its secret elsewhere by naming another.
func (a *Authorizer) checkIssuer(r *record, issuer string) error {
	entry := a.opts.Server.OAuth
	if _, known := r.Logins[issuer]; known || entry.ClientID == "" || entry.Issuer != "" {
		return nil
	}
	for known := range r.Logins {
		if known != "" {
			return fmt.Errorf("the server now names the issuer %q, but its OAuth client belongs to %q: configure a client of the new issuer, or log out if this one is valid there", issuer, known)
		}
	}
	return nil
}
