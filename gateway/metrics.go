package gateway

import (
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

var durationBuckets = []float64{0.001, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300}

// metrics counts what a gateway does.
type metrics struct {
	calls   *prometheus.HistogramVec
	refused *prometheus.CounterVec
	// unnamed are the collectors whose labels' values are all fixed in this package.
	unnamed []prometheus.Collector
	// public is served to anybody, so it names no server, tool or caller.
	public http.Handler
	// named is nil until there is an admin address to serve it at.
	named atomic.Pointer[namedMetrics]
}

func newMetrics(rt *supervisor.Runtime, accounts *access.Accounts) *metrics {
	m := &metrics{
		calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpvisor_gateway_tool_call_duration_seconds", Help: "Tool calls that have ended.",
			Buckets: durationBuckets,
		}, []string{"outcome"}),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpvisor_gateway_refusals_total", Help: "Requests refused for their token, their origin or a limit.",
		}, []string{"reason"}),
	}
	gauge := func(name, help string, kind access.Kind) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "mcpvisor_gateway_" + name, Help: help},
			func() float64 { return float64(accounts.Count(kind)) })
	}
	m.unnamed = []prometheus.Collector{
		m.calls, m.refused,
		gauge("requests", "Requests in progress.", access.Requests),
		gauge("questions", "Questions that wait for a client.", access.Questions),
		gauge("sessions", "HTTP sessions and subscription streams.", access.Sessions),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "mcpvisor_gateway_held_bytes", Help: "Bytes that count against maxBytes."},
			func() float64 { return float64(accounts.Bytes()) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	}
	if rt != nil {
		m.public = m.handlerWith(serverTotals{rt})
	}
	return m
}

// handlerWith serves the unnamed metrics, and more.
func (m *metrics) handlerWith(more ...prometheus.Collector) http.Handler {
	all := prometheus.NewRegistry()
	all.MustRegister(m.unnamed...)
	all.MustRegister(more...)
	return promhttp.HandlerFor(all, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

func (m *metrics) countRefusal(reason string) { m.refused.WithLabelValues(reason).Inc() }

func (m *metrics) observeCall(c *toolCall) {
	m.calls.WithLabelValues(string(c.Outcome)).Observe(c.Took.Seconds())
	if named := m.named.Load(); named != nil && c.Method == "" {
		named.observeCall(c)
	}
}

func (m *metrics) observeRead(read *audit.Record) {
	if named := m.named.Load(); named != nil {
		named.reads.WithLabelValues(asLabel(read.Server), string(read.Outcome)).Inc()
	}
}
