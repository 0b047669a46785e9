package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// discovery is a server's resource, and the issuer that was chosen for it.
type discovery struct {
	resource resource
	// issuer is the key of the issuer's login in a record.
	issuer   string
	metadata *oauthex.AuthServerMeta
}

// login returns a login of the client that has no token yet.
func (d *discovery) login(clientID string) login {
	l := login{Issuer: d.metadata.Issuer, Resource: d.resource.indicator, TokenURL: d.metadata.TokenEndpoint, ClientID: clientID}
	switch methods := d.metadata.TokenEndpointAuthMethodsSupported; {
	case slices.Contains(methods, "client_secret_basic"):
		l.AuthStyle = oauth2.AuthStyleInHeader
	case slices.Contains(methods, "client_secret_post"):
		l.AuthStyle = oauth2.AuthStyleInParams
	}
	if sameOrigin(d.metadata.RevocationEndpoint, l.TokenURL) {
		l.RevocationURL = d.metadata.RevocationEndpoint
	}
	return l
}

// discover returns the first of the server's issuers whose metadata is sound
// and passes fits, which may be nil. Issuers that gave a login in held go first.
func (a *Authorizer) discover(ctx context.Context, c challenge, held *record, fits func(*oauthex.AuthServerMeta) error) (*discovery, error) {
	resource, err := a.findResource(ctx, c)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, issuer := range held.rank(resource.issuers) {
		metadata, err := a.issuerMetadata(ctx, issuer)
		switch {
		case resource.assumed && errors.Is(err, errNoMetadata):
			metadata, err = defaultEndpoints(issuer), nil
		case resource.assumed && absent(err):
			err = fmt.Errorf("%w. The server names no issuer. If it has another, %s", err, addKey("issuer", "URL"))
		}
		if err == nil {
			err = a.checkEndpoints(metadata)
		}
		if err == nil && fits != nil {
			err = fits(metadata)
		}
		if err == nil {
			return &discovery{resource, oauthspec.IssuerKey(issuer), metadata}, nil
		}
		if errors.Is(err, errPrivate) {
			err = fmt.Errorf("%w. If you trust this issuer, %s", err, addKey("issuer", issuer))
		}
		failures = append(failures, fmt.Errorf("the issuer %q: %w", issuer, err))
	}
	return nil, cmp.Or(ctx.Err(), errors.Join(failures...))
}

var errNoMetadata = errors.New("it has no metadata at its well-known addresses")

// issuerMetadata returns the first document of the issuer that names it. The
// error is errNoMetadata only if every address answers 404.
func (a *Authorizer) issuerMetadata(ctx context.Context, issuer string) (*oauthex.AuthServerMeta, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return nil, withoutURL(err)
	}
	if err := checkScheme(u); err != nil {
		return nil, err
	}
	// An issuer that the entry vouches for may call itself what it likes, as
	// those do that serve many tenants from one address.
	vouched := issuer == a.opts.Server.OAuth.Issuer

	var mismatch, failure error
	for _, address := range wellKnownAddresses(u) {
		metadata, err := oauthspec.FetchMetadata[oauthex.AuthServerMeta](ctx, a.metadataClient(), address)
		switch {
		case errors.Is(err, oauthspec.StatusError(http.StatusNotFound)):
		case err != nil:
			failure = cmp.Or(failure, err)
		case metadata.Issuer == "" || metadata.TokenEndpoint == "":
			failure = cmp.Or(failure, fmt.Errorf("%s: the metadata lacks an issuer or a token endpoint", address))
		case vouched || oauthspec.IssuerKey(metadata.Issuer) == oauthspec.IssuerKey(issuer):
			return metadata, nil
		default:
			mismatch = cmp.Or(mismatch, a.otherIssuer(issuer, metadata.Issuer))
		}
	}
	return nil, cmp.Or(mismatch, failure, errNoMetadata)
}

// otherIssuer is the error for metadata that was read from one issuer and names
// another. If that is on another origin, the advice is to read it from there:
// this copy may pair an honest login page with a false token endpoint.
func (a *Authorizer) otherIssuer(asked, named string) error {
	if asked == a.opts.Server.OAuth.IDPIssuer {
		return fmt.Errorf("its metadata names another issuer, %q. If you trust that one, %s", named, addKey("idpIssuer", named))
	}
	advised := named
	if sameOrigin(asked, named) {
		advised = asked
	}
	return fmt.Errorf("its metadata names another issuer, %q. If you trust that one, %s", named, addKey("issuer", advised))
}

// wellKnownAddresses lists where an issuer's metadata can be, in the order that
// the specification gives.
func wellKnownAddresses(issuer *url.URL) []string {
	root, path := origin(issuer), strings.TrimSuffix(issuer.EscapedPath(), "/")
	return slices.Compact([]string{
		root + oauthspec.IssuerPath + path,
		root + oauthspec.OpenIDPath + path,
		root + path + oauthspec.OpenIDPath,
	})
}

// defaultEndpoints are those of protocol 2025-03-26, for a server with no metadata.
func defaultEndpoints(root string) *oauthex.AuthServerMeta {
	return &oauthex.AuthServerMeta{
		Issuer:                        root,
		AuthorizationEndpoint:         root + "/authorize",
		TokenEndpoint:                 root + "/token",
		RegistrationEndpoint:          root + "/register",
		CodeChallengeMethodsSupported: []string{"S256"},
	}
}

// checkEndpoints vets the addresses that a login uses. Those of an issuer that
// the entry vouches for may be private.
func (a *Authorizer) checkEndpoints(metadata *oauthex.AuthServerMeta) error {
	for _, endpoint := range []string{metadata.AuthorizationEndpoint, metadata.TokenEndpoint, metadata.RegistrationEndpoint} {
		if endpoint == "" {
			continue
		}
		u, err := url.Parse(endpoint)
		if err != nil {
			return err
		}
		check := a.policy.check
		if a.opts.Server.OAuth.Issuer != "" {
			check = checkScheme
		}
		if err := check(u); err != nil {
			return fmt.Errorf("its endpoint %q: %w", endpoint, err)
		}
	}
	return nil
}
