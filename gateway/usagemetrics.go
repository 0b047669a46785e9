package gateway

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mcpvisor/mcpvisor/commands"
)

// The metrics of what the servers' processes use.

const (
	memoryName    = "mcpvisor_server_memory_bytes"
	memoryHelp    = "Memory of the servers' process trees, without mapped files."
	processesName = "mcpvisor_server_processes"
	processesHelp = "Processes in the servers' trees."
)

var (
	allMemoryDesc    = prometheus.NewDesc(memoryName, memoryHelp, nil, nil)
	allProcessesDesc = prometheus.NewDesc(processesName, processesHelp, nil, nil)

	// Prometheus keeps the label "instance" for the address that it scrapes.
	usageLabels   = []string{"server", "instance_number"}
	memoryDesc    = prometheus.NewDesc(memoryName, memoryHelp, usageLabels, nil)
	processesDesc = prometheus.NewDesc(processesName, processesHelp, usageLabels, nil)
	cpuDesc       = prometheus.NewDesc("mcpvisor_server_cpu_seconds_total", "CPU time of an instance's process tree.", usageLabels, nil)
)

// usageByInstance goes by labels, since two servers' names may give the same one.
type usageByInstance map[instanceLabels]commands.Usage

type instanceLabels struct{ server, number string }

func usageOf(instances []commands.Status) usageByInstance {
	u := usageByInstance{}
	for _, s := range instances {
		if s.Usage != nil {
			labels := instanceLabels{asLabel(s.Server), strconv.Itoa(s.Instance)}
			u[labels] = addUsage(u[labels], *s.Usage)
		}
	}
	return u
}

func addUsage(a, b commands.Usage) commands.Usage {
	return commands.Usage{Memory: a.Memory + b.Memory, CPU: a.CPU + b.CPU, Processes: a.Processes + b.Processes}
}

// collectTotals leaves out the CPU time, whose sum would fall whenever an instance ends.
func (u usageByInstance) collectTotals(out chan<- prometheus.Metric) {
	var total commands.Usage
	for _, usage := range u {
		total = addUsage(total, usage)
	}
	out <- prometheus.MustNewConstMetric(allMemoryDesc, prometheus.GaugeValue, float64(total.Memory))
	out <- prometheus.MustNewConstMetric(allProcessesDesc, prometheus.GaugeValue, float64(total.Processes))
}

func (u usageByInstance) collectEach(out chan<- prometheus.Metric) {
	for of, usage := range u {
		out <- prometheus.MustNewConstMetric(memoryDesc, prometheus.GaugeValue, float64(usage.Memory), of.server, of.number)
		out <- prometheus.MustNewConstMetric(cpuDesc, prometheus.CounterValue, usage.CPU.Seconds(), of.server, of.number)
		out <- prometheus.MustNewConstMetric(processesDesc, prometheus.GaugeValue, float64(usage.Processes), of.server, of.number)
	}
}
