package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// authorizationCode runs go-sdk's flow: registration, PKCE, the checks of state
// and issuer, and the exchange.
func (a *Authorizer) authorizationCode(ctx context.Context, grant commands.OAuthGrant, found *discovery, scopes []string) (login, error) {
	var own *Callback
	if grant.RedirectURL == "" {
		callback, stop, err := listen(ctx, a.opts.Server.OAuth.CallbackPort)
		if err != nil {
			return login{}, err
		}
		defer stop()
		own, grant.RedirectURL = callback, callback.url
	}

	var l login
	client := a.confined()
	client.Transport = replay{found, client.Transport}
	flow := &auth.AuthorizationCodeHandlerConfig{
		Client:                client,
		RedirectURL:           grant.RedirectURL,
		ScopeFilter:           func([]string) []string { return scopes },
		RequestRefreshToken:   true,
		AcceptUnadvertisedIss: true,
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return a.visit(ctx, grant, own, args.URL)
		},
		NewTokenSource: func(_ context.Context, used *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			l = found.login(used.ClientID).with(token)
			l.Scopes, l.AuthStyle = used.Scopes, used.Endpoint.AuthStyle
			if a.opts.Server.OAuth.ClientID == "" {
				l.ClientSecret = used.ClientSecret
			}
			return oauth2.StaticTokenSource(token), nil
		},
	}
	if err := a.identify(flow, grant, found); err != nil {
		return login{}, err
	}
	handler, err := auth.NewAuthorizationCodeHandler(flow)
	if err != nil {
		return login{}, err
	}
	// Neither is sent: they tell the flow the resource, and where to read about it.
	req := &http.Request{URL: &url.URL{Opaque: found.resource.Resource}}
	resp := &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody, Header: http.Header{}}
	resp.Header.Set("WWW-Authenticate", `Bearer resource_metadata="`+replayURL+`"`)
	err = handler.Authorize(ctx, req, resp)
	return l, err
}

// identify chooses the client: the entry's, else the host's metadata document,
// else a new registration. A registration serves one login and its refreshes:
// one that the issuer had dropped would strand the person on an error page.
func (a *Authorizer) identify(flow *auth.AuthorizationCodeHandlerConfig, grant commands.OAuthGrant, found *discovery) error {
	switch client := a.opts.Server.OAuth; {
	case client.ClientID != "":
		flow.PreregisteredClient = &oauthex.ClientCredentials{ClientID: client.ClientID}
		if client.ClientSecret != "" {
			flow.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: client.ClientSecret}
		} else {
			// This makes go-sdk put a public client's ID in the form, where it belongs.
			found.server.TokenEndpointAuthMethodsSupported = []string{"client_secret_post"}
		}
	case grant.ClientMetadataURL != "" && found.server.ClientIDMetadataDocumentSupported:
		flow.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: grant.ClientMetadataURL}
	case found.server.RegistrationEndpoint != "":
		metadata := &oauthex.ClientRegistrationMetadata{
			ClientName:    cmp.Or(a.opts.ClientName, "mcpvisor"),
			RedirectURIs:  []string{grant.RedirectURL},
			GrantTypes:    []string{"authorization_code", "refresh_token"},
			ResponseTypes: []string{"code"},
		}
		for _, method := range []string{"none", "client_secret_basic", "client_secret_post"} {
			if slices.Contains(found.server.TokenEndpointAuthMethodsSupported, method) {
				metadata.TokenEndpointAuthMethod = method
				break
			}
		}
		flow.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: metadata}
	default:
		return fmt.Errorf("%q does not register clients: register one there, and put its client ID in the server's entry", found.server.Issuer)
	}
	return nil
}

// visit has the grant send a person to page, and reads the redirect.
func (a *Authorizer) visit(ctx context.Context, grant commands.OAuthGrant, own *Callback, page string) (*auth.AuthorizationResult, error) {
	if !strings.HasPrefix(page, "https://") && !strings.HasPrefix(page, "http://") {
		return nil, errors.New("the login page is not an http or https URL")
	}
	visit := commands.OAuthLogin{Server: a.opts.Server.Name, URL: page, Ask: a.opts.Ask}
	if visit.Ask == nil {
		visit.Ask = (*commands.Elicitation).Cancel
	}
	if own != nil {
		redirected, done := own.expect(page)
		defer done()
		visit.Redirected = redirected
	}
	query, err := guard.Call(ctx, a.log, "the OAuth handler", func() (url.Values, error) { return grant.Fetch(ctx, visit) })
	if err != nil {
		return nil, err
	}
	a.secret(query.Get("code"))
	if query.Get("code") == "" {
		// The text of an error that another issuer sent must not be shown (RFC 9207).
		return nil, errors.New("the login was refused: " + refusal(query.Get("error")))
	}
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
}

// refusal returns code if RFC 6749 or RFC 8707 defines it.
func refusal(code string) string {
	switch code {
	case "access_denied", "invalid_request", "invalid_scope", "invalid_target", "server_error",
		"temporarily_unavailable", "unauthorized_client", "unsupported_response_type":
		return code
	}
	return "the redirect has no code"
}

const replayURL = "https://discovered.invalid/"

// replay answers the flow's requests for metadata with what was discovered.
// The flow does not tell which issuer it used; this way it can use no other
// than the one that was checked, and that the token is stored under.
type replay struct {
	found *discovery
	next  http.RoundTripper
}

func (r replay) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		return r.next.RoundTrip(req)
	}
	body, err := json.Marshal(r.found.server)
	if req.URL.String() == replayURL {
		body, err = json.Marshal(r.found.resource)
	}
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(body)),
	}, nil
}
