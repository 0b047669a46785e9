package gateway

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
	"go.uber.org/zap"
)

const metadataPath = "/.well-known/oauth-protected-resource"

var (
	errNoToken      = errors.New("the request has no bearer token")
	errUnknownToken = errors.New("the token is none of the static ones")
	errScope        = errors.New("the token lacks a scope")
)

type authenticator struct {
	static map[digest]*caller
	issuer *issuer // or nil
	// hints are the parameters that every challenge has.
	hints    []string
	metadata http.Handler // nil without a Resource
}

// newAuthenticator keeps the keys and verified tokens of last if its issuer's settings are the same.
func newAuthenticator(cfg Auth, last *authenticator, client *http.Client) *authenticator {
	a := &authenticator{static: map[digest]*caller{}, hints: []string{`realm="mcp"`}}
	for name, token := range cfg.Tokens {
		d := sha256.Sum256([]byte(token))
		a.static[d] = &caller{id: "token:" + name, name: name, digest: d}
	}
	metadata := &oauthex.ProtectedResourceMetadata{
		Resource: cfg.Resource, ScopesSupported: slices.Clone(cfg.Scopes), BearerMethodsSupported: []string{"header"},
	}
	if cfg.Issuer != "" {
		metadata.AuthorizationServers = []string{cfg.Issuer}
		if a.issuer = newIssuer(cfg, client); last != nil && a.issuer.sameAs(last.issuer) {
			a.issuer = last.issuer
		}
	}
	if u, err := url.Parse(cfg.Resource); err == nil && cfg.Resource != "" {
		u.Path, u.RawPath = metadataPath+strings.TrimSuffix(u.Path, "/"), ""
		a.hints = append(a.hints, fmt.Sprintf("resource_metadata=%q", u))
		a.metadata = auth.ProtectedResourceMetadataHandler(metadata)
	}
	if len(cfg.Scopes) > 0 {
		a.hints = append(a.hints, fmt.Sprintf("scope=%q", strings.Join(cfg.Scopes, " ")))
	}
	return a
}

func (a *authenticator) identify(r *http.Request) (*caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token == "" || !strings.EqualFold(scheme, "Bearer") {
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

// vouchesFor reports whether a caller who was identified earlier, and still has
// a stream open, would be so now.
func (a *authenticator) vouchesFor(c *caller) bool {
	switch {
	case c.id == localID:
		return true
	case c.issuer != nil:
		return c.issuer == a.issuer
	}
	return a.static[c.digest] != nil && a.static[c.digest].name == c.name
}

// reject tells the log why, and the caller only what to do next.
func (s *Server) reject(w http.ResponseWriter, r *http.Request, a *authenticator, why error) {
	s.metrics.refused.WithLabelValues("token").Inc()
	s.log.Warn("a request was not authenticated", zap.String("remote", r.RemoteAddr), zap.Error(why))
	status, hints := http.StatusUnauthorized, slices.Clip(a.hints)
	switch {
	case errors.Is(why, errIssuerDown):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "tokens cannot be checked just now", http.StatusServiceUnavailable)
		return
	case errors.Is(why, errScope):
		status, hints = http.StatusForbidden, append(hints, `error="insufficient_scope"`)
	case !errors.Is(why, errNoToken):
		hints = append(hints, `error="invalid_token"`)
	}
	w.Header().Set("WWW-Authenticate", "Bearer "+strings.Join(hints, ", "))
	http.Error(w, http.StatusText(status), status)
}

func (s *Server) serveMetadata(w http.ResponseWriter, r *http.Request) {
	if a := s.rules.Load().auth; a != nil && a.metadata != nil {
		a.metadata.ServeHTTP(w, r)
	} else {
		http.NotFound(w, r)
	}
}
