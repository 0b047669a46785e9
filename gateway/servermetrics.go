package gateway

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// The metrics that are read from the runtime at each scrape.

const (
	instancesName = "mcpvisor_server_instances"
	instancesHelp = "Connected instances."
	restartsName  = "mcpvisor_server_restarts_total"
	restartsHelp  = "Attempts that followed a failure."
)

var (
	serversDesc         = prometheus.NewDesc("mcpvisor_servers", "Servers in each state.", []string{"state"}, nil)
	presentRestartsDesc = prometheus.NewDesc("mcpvisor_server_restarts", "Restarts of the present instances.", nil, nil)
	allInstancesDesc    = prometheus.NewDesc(instancesName, instancesHelp, nil, nil)
	allRestartsDesc     = prometheus.NewDesc(restartsName, restartsHelp, nil, nil)

	stateDesc     = prometheus.NewDesc("mcpvisor_server_state", "1 for the state that a server is in.", []string{"server", "state"}, nil)
	instancesDesc = prometheus.NewDesc(instancesName, instancesHelp, []string{"server"}, nil)
	restartsDesc  = prometheus.NewDesc(restartsName, restartsHelp, []string{"server"}, nil)
)

// serverFigures is the state of a runtime's servers. Its maps go by the servers' labels.
type serverFigures struct {
	states              map[string]commands.State
	instances, restarts map[string]int
	presentRestarts     int
	usage               usageByInstance
}

func readServerFigures(rt *supervisor.Runtime) serverFigures {
	f := serverFigures{states: map[string]commands.State{}, instances: map[string]int{}, restarts: map[string]int{}}
	instances := rt.Instances()
	f.usage = usageOf(instances)
	for _, instance := range instances {
		f.presentRestarts += instance.Restarts
		if instance.State == commands.Connected {
			f.instances[asLabel(instance.Server)]++
		}
	}
	for _, status := range rt.Statuses() {
		server := asLabel(status.Server)
		switch {
		case f.instances[server] > 0:
			f.states[server] = commands.Connected
		case status.State == commands.NeedsAuth && status.Owner.User != "":
			f.states[server] = commands.Idle // one user's missing login is no state of the server's
		default:
			f.states[server] = status.State
		}
	}
	for server, n := range bridge.ViewOf(rt.Source()).Restarts() {
		f.restarts[asLabel(server)] += n
	}
	return f
}

// collectShared sends what both addresses have in the same form.
func (f serverFigures) collectShared(out chan<- prometheus.Metric) {
	servers := map[commands.State]int{commands.Connected: 0, commands.Failed: 0}
	for _, state := range f.states {
		servers[state]++
	}
	for state, n := range servers {
		out <- prometheus.MustNewConstMetric(serversDesc, prometheus.GaugeValue, float64(n), string(state))
	}
	out <- prometheus.MustNewConstMetric(presentRestartsDesc, prometheus.GaugeValue, float64(f.presentRestarts))
}

// serverTotals names no server.
type serverTotals struct{ rt *supervisor.Runtime }

func (m serverTotals) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

func (m serverTotals) Collect(out chan<- prometheus.Metric) {
	f := readServerFigures(m.rt)
	f.collectShared(out)
	out <- prometheus.MustNewConstMetric(allInstancesDesc, prometheus.GaugeValue, sumOf(f.instances))
	out <- prometheus.MustNewConstMetric(allRestartsDesc, prometheus.CounterValue, sumOf(f.restarts))
	f.usage.collectTotals(out)
}

func sumOf(counts map[string]int) (sum float64) {
	for _, n := range counts {
		sum += float64(n)
	}
	return sum
}

// serverDetails is [serverTotals] for each server apart.
type serverDetails struct{ rt *supervisor.Runtime }

func (serverDetails) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{serversDesc, presentRestartsDesc, stateDesc, instancesDesc, restartsDesc, memoryDesc, cpuDesc, processesDesc} {
		out <- desc
	}
}

func (m serverDetails) Collect(out chan<- prometheus.Metric) {
	f := readServerFigures(m.rt)
	f.collectShared(out)
	f.usage.collectEach(out)
	for server, state := range f.states {
		out <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, 1, server, string(state))
		out <- prometheus.MustNewConstMetric(instancesDesc, prometheus.GaugeValue, float64(f.instances[server]), server)
	}
	for server, n := range f.restarts {
		out <- prometheus.MustNewConstMetric(restartsDesc, prometheus.CounterValue, float64(n), server)
	}
}
