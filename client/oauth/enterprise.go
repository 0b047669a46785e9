package oauth

import (
	"cmp"
	"context"
	"fmt"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// identityGrant trades an ID token, at the entry's identity provider, for a JWT
// that only l's issuer takes: an ID-JAG, by token exchange (RFC 8693).
//
// go-sdk's extauth.EnterpriseHandler has the same steps, but keeps the token to
// itself and must be told the issuer and the resource beforehand.
func (a *Authorizer) identityGrant(ctx context.Context, id identity, l login) (string, error) {
	entry := a.opts.Server.OAuth
	endpoint, err := a.providerEndpoint(ctx)
	if err != nil {
		return "", err
	}
	server, err := url.Parse(a.opts.Server.URL)
	if err != nil {
		return "", withoutURL(err)
	}
	client := &oauthex.ClientCredentials{ClientID: entry.IDPClientID}
	if entry.IDPClientSecret != "" {
		client.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: entry.IDPClientSecret}
	}

	issued, err := oauthex.ExchangeToken(ctx, endpoint, &oauthex.TokenExchangeRequest{
		RequestedTokenType: oauthex.TokenTypeIDJAG,
		Audience:           l.Issuer,
		// The provider's policy needs the resource, even where the issuer takes none.
		Resource:         cmp.Or(l.Resource, origin(server)+server.EscapedPath()),
		Scope:            l.Scopes,
		SubjectToken:     id.jwt,
		SubjectTokenType: oauthex.TokenTypeIDToken,
	}, client, a.confined())
	if err != nil {
		return "", err
	}
	a.secret(issued.AccessToken)
	// Any other token would be good at the provider, and must not reach another party.
	if kind, _ := issued.Extra("issued_token_type").(string); kind != oauthex.TokenTypeIDJAG {
		return "", fmt.Errorf("it issued a token of the type %.100q, and not an ID-JAG", kind)
	}
	return issued.AccessToken, nil
}

// providerEndpoint returns the token endpoint of the entry's identity provider.
func (a *Authorizer) providerEndpoint(ctx context.Context) (string, error) {
	metadata, err := a.issuerMetadata(ctx, a.opts.Server.OAuth.IDPIssuer)
	if err != nil {
		return "", err
	}
	endpoint, err := url.Parse(metadata.TokenEndpoint)
	if err == nil {
		err = checkScheme(endpoint)
	}
	if err != nil {
		return "", fmt.Errorf("its endpoint %q: %w", metadata.TokenEndpoint, err)
	}
	return metadata.TokenEndpoint, nil
}
