package access

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// To OAuth, /mcp/SERVER is a resource of its own, since a strict client refuses metadata
// that names another URL than the one it asked (RFC 9728). A token for /mcp is good at
// every server's path. One for a server's path is good only there.

// resourceOf returns the URL of a server's path, or of /mcp for "". It needs [Auth.Resource].
func (a *Authenticator) resourceOf(server string) *url.URL {
	u, _ := url.Parse(a.cfg.Resource) // it has been validated
	if server != "" {
		u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/")+"/"+server, ""
	}
	return u
}

// challengeAt returns the parameters that every WWW-Authenticate header at a server's path has.
func (a *Authenticator) challengeAt(server string) string {
	challenge := `Bearer realm="mcp"`
	if a.cfg.Resource != "" {
		u := a.resourceOf(server)
		u.Path, u.RawPath = MetadataPath+strings.TrimSuffix(u.Path, "/"), ""
		challenge += ", resource_metadata=" + strconv.Quote(u.String())
	}
	if len(a.cfg.Scopes) > 0 {
		challenge += ", scope=" + strconv.Quote(strings.Join(a.cfg.Scopes, " "))
	}
	return challenge
}

// ServeMetadata serves the protected resource metadata, if there is any. a may be nil.
// It needs no token, and so answers alike for servers that exist and those that do not.
func (a *Authenticator) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	if a == nil || a.cfg.Resource == "" {
		http.NotFound(w, r)
		return
	}
	metadata := &oauthex.ProtectedResourceMetadata{
		Resource: a.cfg.Resource, ScopesSupported: a.cfg.Scopes, BearerMethodsSupported: []string{"header"},
	}
	if a.cfg.Issuer != "" {
		metadata.AuthorizationServers = []string{a.cfg.Issuer}
	}
	below := MetadataPath + strings.TrimSuffix(a.resourceOf("").Path, "/") + "/"
	if server, ok := strings.CutPrefix(r.URL.Path, below); ok && server != "" {
		metadata.Resource = a.resourceOf(server).String()
	}
	auth.ProtectedResourceMetadataHandler(metadata).ServeHTTP(w, r)
}

// issuerFor returns the verifier for the audience that a token claims to have, among those that are good at a server's path.
func (a *Authenticator) issuerFor(token, server string) *issuer {
	if server == "" || a.cfg.Audience != "" {
		return a.issuer
	}
	cfg := a.cfg
	cfg.Audience = a.resourceOf(server).String()
	audiences := unverifiedClaims(token).values("aud")
	if !slices.Contains(audiences, cfg.Audience) || slices.Contains(audiences, a.cfg.Resource) {
		return a.issuer
	}
	if a.pathIssuers.Get(server) == nil {
		a.pathIssuers.Add(server, newIssuer(cfg, a.client))
	}
	return a.pathIssuers.Get(server)
}

// IsForOnePath reports whether c's token is good only at one server's path. a may be nil.
func (a *Authenticator) IsForOnePath(c *Caller) bool {
	return a != nil && c.issuer != nil && c.issuer != a.issuer
}

func unverifiedClaims(token string) claims {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded) // the verifier refuses what is malformed
	return jsonx.Lenient[claims](payload)
}
