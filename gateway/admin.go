package gateway

import (
	"fmt"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
)

// maxAdminConnections is apart from [Settings.MaxConnections], so that callers cannot crowd out probes.
const maxAdminConnections = 64

// NewAdminServer returns an HTTP server for /healthz, /readyz and /metrics, to be
// served at an address of its own: see [ListenAdmin]. Its metrics name servers and tools,
// and it asks for no token. Over loopback it refuses any other Host or Origin.
//
// Calls are counted by tool from now on, and [NewMux] no longer serves /metrics.
func NewAdminServer(s *Server) *http.Server {
	s.metrics.named.CompareAndSwap(nil, newNamedMetrics())
	named := s.metrics.named.Load()
	collectors := []prometheus.Collector{named.calls, named.durations, named.reads, serverDetails{s.views.rt}}
	if s.certificate != nil {
		collectors = append(collectors, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "mcpvisor_tls_certificate_expiry_timestamp_seconds", Help: "When the certificate in use expires.",
		}, func() float64 { return float64(s.certificate.current.Load().Leaf.NotAfter.Unix()) }))
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", serveHealth)
	mux.HandleFunc("GET /readyz", endpoints{s}.serveReadiness)
	mux.Handle("GET /metrics", s.metrics.handlerWith(collectors...))
	web := s.protocol.NewHTTPServer(withoutWebPages(mux), maxAdminConnections)
	web.ErrorLog = zap.NewStdLog(s.callerLog)
	return web
}

// ListenAdmin listens on a TCP address for [NewAdminServer]. It takes one with no host, such as ":9090", for 127.0.0.1.
func ListenAdmin(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("the admin address must be HOST:PORT or :PORT: %w", err)
	}
	if host == "" {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return net.Listen("tcp", address)
}

// withoutWebPages keeps a page in the operator's browser from reading a loopback address.
func withoutWebPages(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		serve.IgnoreBody(w, r)
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if local != nil && local.IP.IsLoopback() && !access.FromThisMachine(r, false, false) {
			http.Error(w, "over loopback, the Host and any Origin must be loopback too", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}
