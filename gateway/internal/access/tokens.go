package access

import (
	"crypto/sha256"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// MetadataPath is where the protected resource metadata is served.
const MetadataPath = oauthspec.ResourcePath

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
	// pathIssuers verify the tokens that are for one server's path, by server.
	pathIssuers *table.Table[string, *issuer]
	cfg         Auth // without its tokens
	client      *http.Client
}

// NewAuthenticator keeps the keys and verified tokens of last, which may be nil,
// if its issuer's settings are the same.
func NewAuthenticator(cfg Auth, last *Authenticator, client *http.Client) *Authenticator {
	a := &Authenticator{static: map[digest]*Caller{}, pathIssuers: &table.Table[string, *issuer]{}, cfg: cfg, client: client}
	for name, token := range cfg.Tokens {
		d := sha256.Sum256([]byte(token))
		a.static[d] = &Caller{ID: "token:" + name, User: "token:" + name, name: name, digest: d}
	}
	a.cfg.Tokens, a.cfg.Scopes = nil, slices.Clone(cfg.Scopes)
	if cfg.Issuer != "" {
		a.issuer = newIssuer(cfg, client)
		if last != nil && a.issuer.sameAs(last.issuer) {
			a.issuer = last.issuer
		}
		if last != nil && a.issuer == last.issuer && cfg.Resource == last.cfg.Resource {
			a.pathIssuers = last.pathIssuers
		}
	}
	return a
}

// Identify returns whose token r has. Its error is for the log and for [Authenticator.Reject].
// server is the one whose path r is for, or "". It must exist, since something is kept for each.
func (a *Authenticator) Identify(r *http.Request, server string) (*Caller, error) {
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
	return a.issuerFor(token, server).identify(r.Context(), token, d)
}

// stillAccepts reports whether a caller who was identified earlier, and still has
// a stream open, would be identified by a.
func (a *Authenticator) stillAccepts(c *Caller) bool {
	switch {
	case c.IsLocal():
		return true
	case c.issuer != nil:
		return c.issuer == a.issuer || slices.Contains(a.pathIssuers.Values(), c.issuer)
	}
	known := a.static[c.digest]
	return known != nil && known.name == c.name
}

// Reject answers a request that Identify failed on. It tells the caller what to do next, and not why.
func (a *Authenticator) Reject(w http.ResponseWriter, why error, server string) {
	status, challenge := http.StatusUnauthorized, a.challengeAt(server)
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
