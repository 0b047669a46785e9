package access

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// MetadataPath is where the protected resource metadata is served.
const MetadataPath = "/.well-known/oauth-protected-resource"

var (
	errNoToken      = errors.New("the request has no bearer token")
	errUnknownToken = errors.New("the token is none of the static ones")
	errScope        = errors.New("the token lacks a scope")
)

// Auth has the fields of gateway.Auth, which explains them.
type Auth struct {
	Issuer, Resource, Audience string
	Scopes                     []string
	Tokens                     map[string]string
}

// Authenticator checks bearer tokens.
type Authenticator struct {
	static map[digest]*Caller
	issuer *issuer // or nil
	// challenge holds the parameters that every WWW-Authenticate header has.
	challenge string
	metadata  http.Handler // nil without a Resource
}

// NewAuthenticator keeps the keys and verified tokens of last, which may be nil,
// if its issuer's settings are the same.
func NewAuthenticator(cfg Auth, last *Authenticator, client *http.Client) *Authenticator {
	a := &Authenticator{static: map[digest]*Caller{}, challenge: `Bearer realm="mcp"`}
	for name, token := range cfg.Tokens {
		d := sha256.Sum256([]byte(token))
		a.static[d] = &Caller{ID: "token:" + name, User: "token:" + name, name: name, digest: d}
	}
	metadata := &oauthex.ProtectedResourceMetadata{
		Resource: cfg.Resource, ScopesSupported: slices.Clone(cfg.Scopes), BearerMethodsSupported: []string{"header"},
	}
	if cfg.Issuer != "" {
		metadata.AuthorizationServers = []string{cfg.Issuer}
		a.issuer = newIssuer(cfg, client)
		if last != nil && a.issuer.sameAs(last.issuer) {
			a.issuer = last.issuer
		}
	}
	if u, err := url.Parse(cfg.Resource); err == nil && cfg.Resource != "" {
		u.Path, u.RawPath = MetadataPath+strings.TrimSuffix(u.Path, "/"), ""
		a.challenge += fmt.Sprintf(", resource_metadata=%q", u)
		a.metadata = auth.ProtectedResourceMetadataHandler(metadata)
	}
	if len(cfg.Scopes) > 0 {
		a.challenge += fmt.Sprintf(", scope=%q", strings.Join(cfg.Scopes, " "))
	}
	return a
}

// Identify returns whose token r has. Its error is for the log and for [Authenticator.Reject].
func (a *Authenticator) Identify(r *http.Request) (*Caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoToken
	}
	d := sha256.Sum256([]byte(token))
	if c := a.static[d]; c != nil {
		return c, nil
	}
	if a.issuer == nil {
		return nil, errUnknownToken
	}
	return a.issuer.identify(r.Context(), token, d)
}

// stillAccepts reports whether a caller who was identified earlier, and still has
// a stream open, would be identified by a.
func (a *Authenticator) stillAccepts(c *Caller) bool {
	switch {
	case c.IsLocal():
		return true
	case c.issuer != nil:
		return c.issuer == a.issuer
	}
	known := a.static[c.digest]
	return known != nil && known.name == c.name
}

// Reject answers a request that Identify failed on. It tells the caller what to do next, and not why.
func (a *Authenticator) Reject(w http.ResponseWriter, why error) {
	status, challenge := http.StatusUnauthorized, a.challenge
	switch {
	case errors.Is(why, errIssuerDown):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "tokens cannot be checked just now", http.StatusServiceUnavailable)
		return
	case errors.Is(why, errScope):
		status = http.StatusForbidden
		challenge += `, error="insufficient_scope"`
	case !errors.Is(why, errNoToken):
		challenge += `, error="invalid_token"`
	}
	w.Header().Set("WWW-Authenticate", challenge)
	http.Error(w, http.StatusText(status), status)
}

// ServeMetadata serves the protected resource metadata, if there is any. a may be nil.
func (a *Authenticator) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	if a == nil || a.metadata == nil {
		http.NotFound(w, r)
		return
	}
	a.metadata.ServeHTTP(w, r)
}
