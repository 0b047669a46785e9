package supervisortest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
)

// RequireLogin makes the server refuse every token that it has issued, and
// requests without one. From the runtime's next request the state is needs-auth,
// until [supervisor.Runtime.Authenticate] logs in.
func (s *Server) RequireLogin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens = map[string]bool{}
}

// consent is a person who approves every login.
var consent = commands.OAuthGrant{
	RedirectURL: "https://host.invalid/callback",
	Fetch: func(_ context.Context, login commands.OAuthLogin) (url.Values, error) {
		page, err := url.Parse(login.URL)
		if err != nil {
			return nil, err
		}
		return url.Values{"code": {rand.Text()}, "state": {page.Query().Get("state")}}, nil
	},
}

// withLogin guards next, and makes the server its own issuer, at the addresses
// that a client assumes where there is no metadata.
func (s *Server) withLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/register" || path == "/token":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"client_id":"host","token_type":"Bearer","access_token":%q}`, s.issueToken())
		case path != "/mcp":
			http.NotFound(w, r)
		case !s.accepts(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")):
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// issueToken gives each login a token of its own.
func (s *Server) issueToken() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	token := rand.Text()
	if s.tokens != nil {
		s.tokens[token] = true
	}
	return token
}

func (s *Server) accepts(token string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tokens == nil || s.tokens[token]
}
