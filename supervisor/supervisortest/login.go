package supervisortest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"

	"github.com/mcpvisor/mcpvisor/commands"
)

// RequireLogin makes the server refuse every token that it has issued, and
// requests without one. From the runtime's next request the state is needs-auth,
// until [supervisor.Runtime.Authenticate] logs in.
func (s *Server) RequireLogin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token = rand.Text()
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
		s.mu.Lock()
		token := s.token
		s.mu.Unlock()
		switch path := r.URL.Path; {
		case path == "/register" || path == "/token":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"client_id":"host","token_type":"Bearer","access_token":%q}`, cmp.Or(token, "not-required"))
		case path != "/mcp":
			http.NotFound(w, r)
		case token != "" && r.Header.Get("Authorization") != "Bearer "+token:
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
