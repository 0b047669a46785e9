package gateway

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpvisor/mcpvisor/commands"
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

// census is the state of a runtime's servers. Its maps go by the servers' labels.
type census struct {
	states              map[string]commands.State
	instances, restarts map[string]int
	presentRestarts     int
	usage               usageCensus
}

func takeCensus(rt *supervisor.Runtime) census {
	c := census{states: map[string]commands.State{}, instances: map[string]int{}, restarts: map[string]int{}}
	instances := rt.Instances()
	c.usage = takeUsageCensus(instances)
	for _, instance := range instances {
		c.presentRestarts += instance.Restarts
		if instance.State == commands.Connected {
			c.instances[asLabel(instance.Server)]++
		}
	}
	for _, status := range rt.Statuses() {
		server := asLabel(status.Server)
		switch {
		case c.instances[server] > 0:
			c.states[server] = commands.Connected
		case status.State == commands.NeedsAuth && status.Owner.User != "":
			c.states[server] = commands.Idle // one user's missing login is no state of the server's
		default:
			c.states[server] = status.State
		}
	}
	for server, n := range rt.Restarts() {
		c.restarts[asLabel(server)] += n
	}
	return c
}

// collectShared sends what both addresses have in the same form.
func (c census) collectShared(out chan<- prometheus.Metric) {
	servers := map[commands.State]int{commands.Connected: 0, commands.Failed: 0}
	for _, state := range c.states {
		servers[state]++
	}
	for state, n := range servers {
		out <- prometheus.MustNewConstMetric(serversDesc, prometheus.GaugeValue, float64(n), string(state))
	}
	out <- prometheus.MustNewConstMetric(presentRestartsDesc, prometheus.GaugeValue, float64(c.presentRestarts))
}

// serverTotals names no server.
type serverTotals struct{ rt *supervisor.Runtime }

func (m serverTotals) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

func (m serverTotals) Collect(out chan<- prometheus.Metric) {
	c := takeCensus(m.rt)
	c.collectShared(out)
	out <- prometheus.MustNewConstMetric(allInstancesDesc, prometheus.GaugeValue, sumOf(c.instances))
	out <- prometheus.MustNewConstMetric(allRestartsDesc, prometheus.CounterValue, sumOf(c.restarts))
	c.usage.collectTotals(out)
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
	c := takeCensus(m.rt)
	c.collectShared(out)
	c.usage.collectEach(out)
	for server, state := range c.states {
		out <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, 1, server, string(state))
		out <- prometheus.MustNewConstMetric(instancesDesc, prometheus.GaugeValue, float64(c.instances[server]), server)
	}
	for server, n := range c.restarts {
		out <- prometheus.MustNewConstMetric(restartsDesc, prometheus.CounterValue, float64(n), server)
	}
}
