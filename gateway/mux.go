package gateway

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/loopback"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// NewHTTPServer returns an HTTP server for [NewMux]. It has a deadline for every
// read and write, and keeps to [Settings.MaxConnections]. The host may wrap its Handler.
// With [WithTLS], start it with ServeTLS(listener, "", "").
func NewHTTPServer(s *Server) *http.Server {
	web := s.protocol.NewHTTPServer(NewMux(s), math.MaxInt)
	web.ErrorLog = zap.NewStdLog(s.callerLog)
	if s.certificate != nil {
		web.TLSConfig = s.certificate.tlsConfig()
		// The limit on connections and the deadlines for writes count on one request to a connection.
		web.Protocols = new(http.Protocols)
		web.Protocols.SetHTTP1(true)
	}
	return web
}

// URL returns the URL of /mcp at a listener's address. With [WithTLS], its host is one that the certificate has.
func (s *Server) URL(address net.Addr) string {
	if s.certificate != nil {
		return "https://" + s.certificate.hostAt(address) + "/mcp"
	}
	return "http://" + address.String() + "/mcp"
}

// NewMux serves s over streamable HTTP at /mcp, and each server alone at /mcp/SERVER, beside
// /healthz, /readyz, /metrics and, with [Auth.Resource], the protected resource metadata. Only
// the first two need a token; the others name no server, tool or caller. With [Auth], /mcp/login
// takes the redirects of users' logins, and names the server to whoever has logged in.
//
// Without [Auth] it answers only requests from loopback whose Host and Origin are loopback too.
// [Settings.AllowedOrigins] lets in other pages, and [WithTLS] the hosts of its certificate.
//
// It sets deadlines for bodies and responses. Those for headers and idle
// connections, and a limit on connections, are up to the HTTP server: see [NewHTTPServer].
func NewMux(s *Server) *http.ServeMux {
	e := endpoints{s}
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", e.withCORS(e.serveMCP))
	mux.HandleFunc("/mcp/{server...}", e.withCORS(e.serveBelowMCP))
	mux.HandleFunc(access.MetadataPath, e.withoutToken(e.serveMetadata))
	mux.HandleFunc(access.MetadataPath+"/", e.withoutToken(e.serveMetadata))
	mux.HandleFunc("GET /healthz", e.withoutToken(serveHealth))
	mux.HandleFunc("GET /readyz", e.withoutToken(e.serveReadiness))
	mux.HandleFunc("GET /metrics", e.withoutToken(e.servePublicMetrics))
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
	case c.Auth == nil && !loopback.IsHost(address):
		return nil, fmt.Errorf(`%s is not a loopback address: without "auth" in the config, anyone who reached it could use every tool`, address)
	}
	return net.Listen("tcp", address)
}

// endpoints are the paths of [NewMux].
type endpoints struct{ *Server }

func (e endpoints) auth() *access.Authenticator { return e.configs.current().policy.Auth }

// serveBelowMCP tells a login's redirect from a request to a server that is called "login".
func (e endpoints) serveBelowMCP(w http.ResponseWriter, r *http.Request) {
	fromClient := r.Method != http.MethodGet || r.Header.Get(wire.HeaderSession) != ""
	if "/"+r.PathValue("server") == redirectPath && !fromClient {
		e.withoutToken(e.logins.ServeHTTP)(w, r)
		return
	}
	e.serveMCP(w, r)
}

func (e endpoints) serveMCP(w http.ResponseWriter, r *http.Request) {
	caller := e.identify(w, r)
	if caller == nil {
		return
	}
	server := cmp.Or(r.PathValue("server"), e.oneServer)
	if server != "" && !e.serves(server, caller) {
		serve.IgnoreBody(w, r)
		http.Error(w, "there is no such server", http.StatusNotFound)
		return
	}
	if e.dispatcher.tracing != nil {
		r = withHTTPTrace(r)
	}
	e.protocol.ServeHTTP(w, r, caller, server)
}

// identify returns r's caller, or else refuses r and returns nil.
func (e endpoints) identify(w http.ResponseWriter, r *http.Request) *access.Caller {
	auth := e.auth()
	if auth == nil {
		if !e.admitLocal(w, r) {
			return nil
		}
		return e.local
	}
	server, existing := r.PathValue("server"), ""
	if server != "" {
		if _, exists := e.views.rt.Status(server); exists {
			existing = server
		}
	}
	caller, err := auth.Identify(r, existing)
	if err == nil && auth.IsForOnePath(caller) && !e.serves(server, caller) {
		err = errNoSuchServer(server) // the token is refused as it is for a server that does not exist
	}
	if err != nil {
		e.metrics.countRefusal("token")
		e.callerLog.Warn("a request was not authenticated", zap.String("remote", r.RemoteAddr), zap.Error(err))
		serve.IgnoreBody(w, r)
		auth.Reject(w, err, server)
		return nil
	}
	return caller
}

func (e endpoints) withoutToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if e.auth() != nil || e.admitLocal(w, r) {
			serve.IgnoreBody(w, r)
			next(w, r)
		}
	}
}

// admitLocal reports whether r comes from this machine, and else refuses it.
func (e endpoints) admitLocal(w http.ResponseWriter, r *http.Request) bool {
	if access.FromThisMachine(r, e.configs.current().allowsOriginOf(r), e.certificate.vouchesForHost(r)) {
		return true
	}
	e.metrics.countRefusal("origin")
	serve.IgnoreBody(w, r)
	http.Error(w, `without "auth", the gateway serves only this machine's own programs and pages`, http.StatusForbidden)
	return false
}

func (e endpoints) serveMetadata(w http.ResponseWriter, r *http.Request) {
	e.auth().ServeMetadata(w, r)
}

func (e endpoints) servePublicMetrics(w http.ResponseWriter, r *http.Request) {
	if e.metrics.named.Load() != nil {
		http.Error(w, "the metrics are at the admin address", http.StatusNotFound)
		return
	}
	e.metrics.public.ServeHTTP(w, r)
}

func serveHealth(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (e endpoints) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	state := e.readiness()
	if state != "ok" {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_, _ = io.WriteString(w, state+"\n")
}

// readiness does not go by the servers' states: one that is down would take every replica out at once.
func (e endpoints) readiness() string {
	switch {
	case e.dispatcher.draining.Load() || e.life.Err() != nil:
		return "stopping"
	case e.audit.Check() != nil:
		return "failing"
	case !e.startup.isOver():
		return "starting"
	}
	return "ok"
}
