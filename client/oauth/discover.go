package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// discovery is the metadata of a server and of its authorization server.
type discovery struct {
	resource *oauthex.ProtectedResourceMetadata
	server   *oauthex.AuthServerMeta
}

func (d *discovery) issuer() string { return issuerKey(d.server.Issuer) }

// issuerKey drops the final slash, which metadata is not consistent about.
func issuerKey(issuer string) string { return strings.TrimSuffix(issuer, "/") }

// login returns a login of the client that has no token yet.
func (d *discovery) login(clientID string) login {
	l := login{Issuer: d.server.Issuer, Resource: d.resource.Resource, TokenURL: d.server.TokenEndpoint, ClientID: clientID}
	switch methods := d.server.TokenEndpointAuthMethodsSupported; {
	case slices.Contains(methods, "client_secret_basic"):
		l.AuthStyle = oauth2.AuthStyleInHeader
	case slices.Contains(methods, "client_secret_post"):
		l.AuthStyle = oauth2.AuthStyleInParams
	}
	// go-sdk vets the token endpoint, but not this one.
	revocation, err := url.Parse(d.server.RevocationEndpoint)
	if err == nil && strings.HasPrefix(l.TokenURL, origin(revocation)+"/") {
		l.RevocationURL = d.server.RevocationEndpoint
	}
	return l
}

// discover finds the server's authorization server. Where metadata is missing
// it assumes the fixed addresses of protocol 2025-03-26.
func (a *Authorizer) discover(ctx context.Context, c challenge) (*discovery, error) {
	resource, err := a.findResource(ctx, c)
	if err != nil {
		return nil, err
	}
	if resource == nil {
		u, _ := url.Parse(a.opts.Server.URL) // findResource has parsed it.
		resource = &oauthex.ProtectedResourceMetadata{Resource: origin(u) + u.EscapedPath(), AuthorizationServers: []string{origin(u)}}
	}
	issuer := resource.AuthorizationServers[0]
	server, err := auth.GetAuthServerMetadata(ctx, issuer, a.http)
	if err != nil {
		return nil, fmt.Errorf("reading the metadata of %q: %w", issuer, cmp.Or(ctx.Err(), err))
	}
	if server == nil {
		base := issuerKey(issuer)
		server = &oauthex.AuthServerMeta{
			Issuer:                        issuer,
			AuthorizationEndpoint:         base + "/authorize",
			TokenEndpoint:                 base + "/token",
			RegistrationEndpoint:          base + "/register",
			CodeChallengeMethodsSupported: []string{"S256"},
		}
	}
	return &discovery{resource, server}, nil
}

// findResource returns the server's metadata (RFC 9728), which names at least
// one issuer, or nil if the server neither has nor claims to have any.
func (a *Authorizer) findResource(ctx context.Context, c challenge) (*oauthex.ProtectedResourceMetadata, error) {
	u, err := url.Parse(a.opts.Server.URL)
	if err != nil {
		return nil, withoutURL(err)
	}
	var failure error
	var unreachable []string
	for _, place := range metadataPlaces(u, c.metadataURL) {
		if slices.Contains(unreachable, place.url) {
			continue
		}
		found, err := oauthex.GetProtectedResourceMetadata(ctx, place.url, place.resource, a.http)
		switch _, noAnswer := errors.AsType[*url.Error](err); {
		case err == nil && len(found.AuthorizationServers) == 0:
			return nil, errors.New("the server's OAuth metadata names no authorization server")
		case err == nil:
			return found, nil
		case noAnswer:
			unreachable = append(unreachable, place.url)
			failure = cmp.Or(failure, err)
		case place.url == c.metadataURL:
			failure = cmp.Or(failure, err)
		}
	}
	if failure != nil {
		return nil, fmt.Errorf("reading the server's OAuth metadata: %w", failure)
	}
	return nil, nil
}

// place is an address of resource metadata, and the resource that it must name.
type place struct{ url, resource string }

// metadataPlaces lists the places that the specification gives, in its order,
// and then the same with the other spellings that servers use for themselves.
func metadataPlaces(server *url.URL, announced string) []place {
	root, path := origin(server), server.EscapedPath()
	exact := root + path
	wellKnown := root + "/.well-known/oauth-protected-resource"
	places := []place{{announced, exact}, {wellKnown + path, exact}, {wellKnown, root}}

	spellings := []string{exact, strings.TrimSuffix(exact, "/"), strings.TrimSuffix(exact, "/") + "/", root, root + "/"}
	if server.RawQuery != "" {
		spellings = append(spellings, exact+"?"+server.RawQuery)
	}
	for _, address := range []string{announced, wellKnown + strings.TrimSuffix(path, "/"), wellKnown} {
		for _, resource := range spellings {
			if p := (place{address, resource}); !slices.Contains(places, p) {
				places = append(places, p)
			}
		}
	}
	return slices.DeleteFunc(places, func(p place) bool { return p.url == "" })
}

// withoutURL strips the URL, which may hold secrets, from an error of net/http.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}
