package gateway

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

const (
	// maxToolsOfServer and maxTools bound the tools with series of their own, since a server can list ever new ones.
	maxToolsOfServer = 200
	maxTools         = 2000
	// otherTool is the label of the rest, and of names that no server lists. No tool's name has parentheses.
	otherTool = "(other)"
)

// namedMetrics counts by server and tool.
type namedMetrics struct {
	calls, reads *prometheus.CounterVec
	durations    *prometheus.HistogramVec

	mu        sync.Mutex
	tools     map[string]map[string]bool // that have series, by server
	toolCount int
}

func newNamedMetrics() *namedMetrics {
	return &namedMetrics{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpvisor_tool_calls_total", Help: "Tool calls that have ended.",
		}, []string{"server", "tool", "outcome"}),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpvisor_tool_call_duration_seconds", Help: "How long tool calls took.", Buckets: durationBuckets,
		}, []string{"server", "tool"}),
		reads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpvisor_resource_reads_total", Help: "Reads of resources that have ended.",
		}, []string{"server", "outcome"}),
		tools: map[string]map[string]bool{},
	}
}

func (m *namedMetrics) observeCall(c *toolCall) {
	server, tool := asLabel(c.Server), otherTool
	_, isListed := c.view.Tool(c.Tool)
	if name := asLabel(c.Tool); (isListed || c.isMeta) && m.admit(server, name) {
		tool = name
	}
	m.calls.WithLabelValues(server, tool, string(c.Outcome)).Inc()
	m.durations.WithLabelValues(server, tool).Observe(c.Took.Seconds())
}

// admit reports whether a tool has series of its own, which it gets if there is room.
func (m *namedMetrics) admit(server, tool string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tools[server][tool] {
		return true
	}
	if len(m.tools[server]) >= maxToolsOfServer || m.toolCount >= maxTools {
		return false
	}
	if m.tools[server] == nil {
		m.tools[server] = map[string]bool{}
	}
	m.tools[server][tool] = true
	m.toolCount++
	return true
}

// asLabel makes a name one that Prometheus's client takes without a panic. It is a copy, which holds no message in memory.
func asLabel(name string) string {
	return strings.Clone(strings.ToValidUTF8(text.Cut(name, audit.MaxName), "\uFFFD"))
}
