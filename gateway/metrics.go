package gateway

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// metrics are served without a token, so every label's values are fixed in this package.
type metrics struct {
	calls   *prometheus.HistogramVec
	refused *prometheus.CounterVec
	handler http.Handler
}

func newMetrics(rt *supervisor.Runtime, accounts *access.Accounts) *metrics {
	m := &metrics{
		calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpvisor_gateway_tool_call_duration_seconds", Help: "Tool calls that have ended.",
			Buckets: []float64{0.001, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60, 300},
		}, []string{"outcome"}),
		refused: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpvisor_gateway_refusals_total", Help: "Requests refused for their token, their origin or a limit.",
		}, []string{"reason"}),
	}
	gauge := func(name, help string, kind access.Kind) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "mcpvisor_gateway_" + name, Help: help},
			func() float64 { return float64(accounts.Count(kind)) })
	}
	all := prometheus.NewRegistry()
	all.MustRegister(m.calls, m.refused, serverMetrics{rt},
		gauge("requests", "Requests in progress.", access.Requests),
		gauge("questions", "Questions that wait for a client.", access.Questions),
		gauge("sessions", "HTTP sessions and subscription streams.", access.Sessions),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "mcpvisor_gateway_held_bytes", Help: "Bytes that count against maxBytes."},
			func() float64 { return float64(accounts.Bytes()) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(all, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
	return m
}

func (m *metrics) countRefusal(reason string) { m.refused.WithLabelValues(reason).Inc() }

func (m *metrics) observeCall(o commands.Outcome, took time.Duration) {
	m.calls.WithLabelValues(string(o)).Observe(took.Seconds())
}

var (
	serversDesc   = prometheus.NewDesc("mcpvisor_servers", "Servers in each state.", []string{"state"}, nil)
	restartsDesc  = prometheus.NewDesc("mcpvisor_server_restarts", "Restarts of the present servers.", nil, nil)
	instancesDesc = prometheus.NewDesc("mcpvisor_server_instances", "Connected instances of all servers.", nil, nil)
)

type serverMetrics struct{ rt *supervisor.Runtime }

func (serverMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- serversDesc
	out <- restartsDesc
	out <- instancesDesc
}

func (m serverMetrics) Collect(out chan<- prometheus.Metric) {
	connected := map[string]bool{}
	instances, restarts := 0, 0
	for _, instance := range m.rt.Instances() {
		restarts += instance.Restarts
		if instance.State == commands.Connected {
			connected[instance.Server] = true
			instances++
		}
	}
	states := map[commands.State]int{commands.Connected: 0, commands.Failed: 0}
	for _, status := range m.rt.Statuses() {
		switch {
		case connected[status.Server]:
			states[commands.Connected]++
		case status.State == commands.NeedsAuth && status.Owner.User != "":
			states[commands.Idle]++ // one user's missing login is no state of the server's
		default:
			states[status.State]++
		}
	}
	out <- prometheus.MustNewConstMetric(instancesDesc, prometheus.GaugeValue, float64(instances))
	for state, n := range states {
		out <- prometheus.MustNewConstMetric(serversDesc, prometheus.GaugeValue, float64(n), string(state))
	}
	out <- prometheus.MustNewConstMetric(restartsDesc, prometheus.GaugeValue, float64(restarts))
}
