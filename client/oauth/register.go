package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/loopback"
)

// namedClient returns a login with no token yet, whose client is the entry's or
// else a metadata document. With neither, its ClientID is "".
func (a *Authorizer) namedClient(grant commands.OAuthGrant, found *discovery) (login, error) {
	entry := a.opts.Server.OAuth
	document := cmp.Or(entry.ClientMetadataURL, grant.ClientMetadataURL)
	switch {
	case entry.ClientID != "":
		l := found.login(entry.ClientID)
		if slices.Contains(found.metadata.TokenEndpointAuthMethodsSupported, "client_secret_post") {
			// Issuers disagree on how a secret is escaped in a header, but not in a form.
			l.AuthStyle = oauth2.AuthStyleInParams
		}
		return l, nil
	case document != "" && found.metadata.ClientIDMetadataDocumentSupported:
		if u, err := url.Parse(document); err != nil || u.Scheme != "https" || u.Path == "" {
			return login{}, fmt.Errorf("the client metadata URL %q must use https and have a path", document)
		}
		return found.login(document), nil
	case found.metadata.RegistrationEndpoint == "":
		return login{}, fmt.Errorf("%q does not register clients. %s", found.issuer, clientAdvice(found))
	}
	return login{}, nil
}

// clientMetadata describes the client that a login needs. [Authorizer.register] adds its redirect URL.
func (a *Authorizer) clientMetadata(found *discovery, redirectURL string, scopes []string) oauthex.ClientRegistrationMetadata {
	asked := oauthex.ClientRegistrationMetadata{
		ClientName:      cmp.Or(a.opts.ClientName, "mcpvisor"),
		ApplicationType: applicationType(redirectURL),
		GrantTypes:      []string{"authorization_code", "refresh_token"},
		ResponseTypes:   []string{"code"},
		Scope:           strings.Join(scopes, " "),
	}
	for _, method := range []string{"none", "client_secret_basic", "client_secret_post"} {
		if slices.Contains(found.metadata.TokenEndpointAuthMethodsSupported, method) {
			asked.TokenEndpointAuthMethod = method
			break
		}
	}
	return asked
}

// register has the issuer make a client (RFC 7591).
func (a *Authorizer) register(ctx context.Context, found *discovery, asked oauthex.ClientRegistrationMetadata, redirectURL string) (registration, error) {
	asked.RedirectURIs = []string{redirectURL}
	client, err := oauthex.RegisterClient(ctx, found.metadata.RegistrationEndpoint, &asked, a.confined())
	if _, unanswered := errors.AsType[*url.Error](err); unanswered {
		return registration{}, err
	}
	if err != nil {
		// The issuer's words may be a whole page.
		return registration{}, fmt.Errorf("%q did not register a client (%.200s). %s", found.issuer, err.Error(), clientAdvice(found))
	}

	a.secret(client.ClientSecret)
	r := registration{ClientID: client.ClientID, ClientSecret: client.ClientSecret, AuthStyle: oauth2.AuthStyleInHeader, RedirectURL: redirectURL}
	if method := cmp.Or(client.TokenEndpointAuthMethod, asked.TokenEndpointAuthMethod); method == "none" || method == "client_secret_post" {
		r.AuthStyle = oauth2.AuthStyleInParams
	}
	if expiry := client.ClientSecretExpiresAt; !expiry.IsZero() {
		r.ReplaceAt = time.Now().Add(time.Until(expiry) / 2)
	}
	return r, nil
}

// applicationType tells an OpenID issuer which kind of redirect to allow.
func applicationType(redirectURL string) string {
	u, err := url.Parse(redirectURL)
	if err == nil && (u.Scheme == "https" || u.Scheme == "http") && !loopback.IsHost(u.Host) {
		return "web"
	}
	return "native"
}

// clientAdvice says how to log in where registration is closed.
func clientAdvice(found *discovery) string {
	advice := "Register one there, and " + addKey("clientId", "ID")
	if found.metadata.ClientIDMetadataDocumentSupported {
		advice += ". It also takes a client ID metadata document, in oauth.clientMetadataUrl"
	}
	return advice
}
