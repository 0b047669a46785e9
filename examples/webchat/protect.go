package main

import (
	"net/http"
	"net/url"
	"strings"
)

const maxBody = 64 << 10

// contentPolicy lets the page run only its own script, and talk only to this server.
// With Trusted Types required, a browser also refuses any later use of innerHTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// protect keeps other sites from using the chat through a user's browser, and bounds each request.
func protect(site *url.URL, next http.Handler) http.Handler {
	next = http.MaxBytesHandler(next, maxBody)
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		// A site that points its own name at this address (DNS rebinding) is not
		// cross-origin to the browser. Only the Host header gives it away.
		if !strings.EqualFold(req.Host, site.Host) {
			http.Error(w, "This chat is at "+site.String(), http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, req)
	})
}
