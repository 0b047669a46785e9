package proc

import "time"

// Usage is what a tree uses of the machine.
type Usage struct {
	// Memory is in bytes. It counts a page that the tree's processes share once,
	// and leaves out mapped files, which the system can drop and read again.
	Memory int64
	// CPU is the time in user and kernel mode, also of processes that have ended.
	CPU       time.Duration
	Processes int
}

// Gauge measures one tree, and keeps what makes the next measurement cheap.
type Gauge struct {
	// Usage is the last that could be measured, and Err why the latest could not.
	Usage Usage
	Err   error

	process *Process
	state   gaugeState //nolint:unused,nolintlint // only Linux keeps any
}

// NewGauge returns a gauge that has measured nothing yet.
func NewGauge(p *Process) *Gauge { return &Gauge{process: p} }

// Meter measures many trees at little more than the cost of one. The zero value
// is ready. A meter and its gauges are for one goroutine at a time.
type Meter struct {
	state meterState //nolint:unused,nolintlint // only Linux keeps any
}

// Measure brings gauges up to date. A tree that is gone has no memory and no processes.
func (m *Meter) Measure(gauges ...*Gauge) {
	m.measure(gauges, true)
	dropGone(gauges)
}

// MeasureKnown is Measure, but may miss the processes that have started since that. On Linux it costs far less.
func (m *Meter) MeasureKnown(gauges ...*Gauge) {
	m.measure(gauges, false)
	dropGone(gauges)
}

// dropGone clears the figures of the trees that are gone, since their ids may be strangers' by now.
func dropGone(gauges []*Gauge) {
	for _, g := range gauges {
		select {
		case <-g.process.done:
			g.Usage, g.Err = Usage{}, nil
		default:
		}
	}
}

// record takes the outcome of a measurement. CPU time never goes back, as it
// seems to when a process ends unseen.
func (g *Gauge) record(usage Usage, err error) {
	if g.Err = err; err == nil {
		usage.CPU = max(usage.CPU, g.Usage.CPU)
		g.Usage = usage
	}
}
