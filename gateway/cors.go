package gateway

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// allowsOriginOf reports whether r comes from a web page that [Settings.AllowedOrigins] names.
func (s *Settings) allowsOriginOf(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	fits := func(allowed string) bool { return allowed == "*" || strings.EqualFold(allowed, origin) }
	return origin != "" && slices.ContainsFunc(s.AllowedOrigins, fits)
}

func isOrigin(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Host != "" && !strings.Contains(s, "*") && strings.EqualFold(s, u.Scheme+"://"+u.Host)
}

// withCORS lets the pages of allowed origins use next. A browser first asks, without a token, whether they may.
func (e endpoints) withCORS(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		origin := r.Header.Get("Origin")
		if origin == "" {
			next(w, r)
			return
		}
		header := w.Header()
		header.Add("Vary", "Origin")
		allowed := e.configs.current().allowsOriginOf(r)
		if allowed {
			header.Set("Access-Control-Allow-Origin", origin)
			header.Set("Access-Control-Expose-Headers", wire.HeaderSession+", WWW-Authenticate, Retry-After")
		}
		if r.Method != http.MethodOptions {
			next(w, r)
			return
		}
		serve.IgnoreBody(w, r)
		if !allowed {
			e.metrics.countRefusal("origin")
			e.callerLog.Warn(`a web page was refused, since "gateway.allowedOrigins" lacks its origin`, zap.String("origin", text.Cut(origin, audit.MaxName)))
			http.Error(w, "this origin is not allowed", http.StatusForbidden)
			return
		}
		header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
		// A tool's schema can add headers of its own, so there is no list of them.
		header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		header.Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
	}
}
