package gateway

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// NewMux serves s over streamable HTTP at /mcp, beside /healthz, /readyz,
// /metrics and, with [Auth.Resource], the protected resource metadata. Only /mcp
// needs a token; the others name no server, tool or caller.
//
// Without [Auth] it answers only requests from loopback whose Host and Origin are loopback too.
func NewMux(s *Server) *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"/mcp":             s.serveMCP,
		metadataPath:       s.serveMetadata,
		metadataPath + "/": s.serveMetadata,
		"GET /healthz":     func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") },
		"GET /readyz":      s.serveReadiness,
		"GET /metrics":     s.metrics.handler.ServeHTTP,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if s.rules.Load().auth == nil && !isLocal(r) {
				s.metrics.refused.WithLabelValues("origin").Inc()
				http.Error(w, `without "auth", the gateway serves only this machine's own programs and pages`, http.StatusForbidden)
				return
			}
			handler(w, r)
		})
	}
	return mux
}

// Listen listens on a TCP address for [NewMux]. Without [Auth] it refuses any
// but a loopback address, and takes one with no host, such as ":8080", for 127.0.0.1.
func (c Config) Listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the address must be HOST:PORT or :PORT: %w", err)
	case c.Auth == nil && host == "":
		address = net.JoinHostPort("127.0.0.1", port)
	case c.Auth == nil && !isLoopback(address):
		return nil, fmt.Errorf(`%s is not a loopback address: without "auth" in the config, anyone who reached it could use every tool`, address)
	}
	return net.Listen("tcp", address)
}

// isLocal keeps out other machines, web pages of other sites, and names that were rebound to loopback.
func isLocal(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !isLoopback(u.Host) {
			return false
		}
	}
	_, unixSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return isLoopback(r.Host) && (unixSocket || isLoopback(r.RemoteAddr))
}

// isLoopback takes a host with or without a port.
func isLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// serveReadiness does not go by the servers' states: one that is down would take every replica out at once.
func (s *Server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	state := "ok"
	select {
	case <-s.started:
	default:
		state = "starting"
	}
	if s.draining.Load() || s.life.Err() != nil {
		state = "stopping"
	} else if s.audit.check() != nil {
		state = "failing"
	}
	if state != "ok" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = io.WriteString(w, state+"\n")
}
