package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// checkCodeGrant reports why a person cannot log in at an issuer.
func (a *Authorizer) checkCodeGrant(metadata *oauthex.AuthServerMeta) error {
	if metadata.AuthorizationEndpoint == "" {
		return errors.New("its metadata has no authorization endpoint")
	}
	if a.opts.Server.OAuth.Issuer == "" && !slices.Contains(metadata.CodeChallengeMethodsSupported, "S256") {
		return fmt.Errorf("its metadata does not offer PKCE with S256. If you know that it has it, %s", addKey("issuer", metadata.Issuer))
	}
	return nil
}

// authorizationCode sends a person to the issuer, and trades the code that comes
// back for a token.
func (a *Authorizer) authorizationCode(ctx context.Context, grant commands.OAuthGrant, found *discovery, scopes []string) (login, error) {
	entry := a.opts.Server.OAuth
	// An entry's own scopes are asked for as they are: some issuers list
	// offline_access, and yet refuse it to most clients.
	if len(entry.Scopes) == 0 && slices.Contains(found.metadata.ScopesSupported, "offline_access") {
		scopes = union(scopes, []string{"offline_access"})
	}
	back, err := openRedirect(ctx, grant.RedirectURL, entry)
	if err != nil {
		return login{}, err
	}
	defer back.close(ctx)

	l, err := a.namedClient(grant, found)
	if err != nil {
		return login{}, err
	}
	if l.ClientID != "" {
		return a.authorize(ctx, grant, found, back, l, scopes)
	}
	shared := a.sharedClient(found, back, scopes)
	client, err := shared.obtain(ctx)
	if err != nil {
		return login{}, err
	}
	l, err = a.authorize(ctx, grant, found, back, client, scopes)
	shared.noteOutcome(ctx, client.ClientID, err)
	return l, err
}

// authorize returns l, which names a client, with a person's token for scopes.
func (a *Authorizer) authorize(ctx context.Context, grant commands.OAuthGrant, found *discovery, back *redirect, l login, scopes []string) (login, error) {
	l.Scopes = scopes
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	page, err := a.loginPage(found, l, back.url, state, verifier)
	if err != nil {
		return login{}, err
	}
	query, err := a.visit(ctx, grant, back, page)
	if errors.Is(err, context.DeadlineExceeded) && back.listener != nil && a.opts.Server.OAuth.ClientID != "" {
		return login{}, fmt.Errorf("no redirect came to %s: %w. If the client is registered with another, %s", back.url, err, addKey("redirectUri", "URL"))
	}
	if err != nil {
		return login{}, err
	}
	a.secret(query.Get("code"))
	if err := checkRedirect(query, state, found.metadata); err != nil {
		return login{}, err
	}

	token, err := a.exchange(ctx, l, url.Values{
		"grant_type":    {"authorization_code"},
		"code":          {query.Get("code")},
		"code_verifier": {verifier},
		"redirect_uri":  {back.url},
	})
	if err != nil {
		return login{}, fmt.Errorf("trading the code for a token: %w", err)
	}
	l.NoRefresh = token.RefreshToken == ""
	return l.with(token), nil
}

// loginPage returns the URL of the authorization request for l.
func (a *Authorizer) loginPage(found *discovery, l login, redirectURL, state, verifier string) (string, error) {
	params := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}
	if l.Resource != "" {
		params = append(params, oauth2.SetAuthURLParam("resource", l.Resource))
	}
	for name, value := range a.opts.Server.OAuth.AuthorizationParams {
		if slices.Contains(oauthspec.OwnParams, name) {
			return "", fmt.Errorf("oauth.authorizationParams cannot set %q, which the login sets itself", name)
		}
		params = append(params, oauth2.SetAuthURLParam(name, value))
	}
	request := oauth2.Config{
		ClientID:    l.ClientID,
		Endpoint:    oauth2.Endpoint{AuthURL: found.metadata.AuthorizationEndpoint},
		RedirectURL: redirectURL,
		Scopes:      l.Scopes,
	}
	return request.AuthCodeURL(state, params...), nil
}

// visit has the grant send a person to page, and returns the redirect's query.
func (a *Authorizer) visit(ctx context.Context, grant commands.OAuthGrant, back *redirect, page string) (url.Values, error) {
	visit := commands.OAuthLogin{Server: a.opts.Server.Name, URL: page, Ask: a.opts.Ask}
	if visit.Ask == nil {
		visit.Ask = (*commands.Elicitation).Cancel
	}
	if back.listener != nil {
		redirected, done := back.listener.callback.expect(page)
		defer done()
		visit.Redirected = redirected
	}
	return guard.Call(ctx, a.log, "the OAuth handler", func() (url.Values, error) { return grant.Fetch(ctx, visit) })
}

// checkRedirect accepts only a code that this issuer gave to this login. Who
// sent the redirect is checked first, since another issuer's error must not be
// shown (RFC 9207).
func checkRedirect(query url.Values, state string, metadata *oauthex.AuthServerMeta) error {
	switch issuer := query.Get("iss"); {
	case query.Get("state") != state:
		return errors.New("the redirect belongs to another login: state mismatch")
	case issuer == "" && metadata.AuthorizationResponseIssParameterSupported:
		return errors.New("the redirect does not name its issuer, although the metadata says that it will")
	case issuer != "" && issuer != metadata.Issuer:
		return fmt.Errorf("the redirect's issuer %q does not match %q", issuer, metadata.Issuer)
	case query.Get("code") == "":
		code := query.Get("error")
		return advise(errors.New("the login was refused: "+refusal(code)), code)
	}
	return nil
}

// refusal returns code if it is a well-known one.
func refusal(code string) string {
	switch code {
	case "access_denied", "invalid_request", "invalid_resource", "invalid_scope", "invalid_target", "server_error",
		"temporarily_unavailable", "unauthorized_client", "unsupported_response_type":
		return code
	}
	return "the redirect has no code"
}
