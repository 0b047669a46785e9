package supervisor

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/proc"
)

const (
	// measureEvery is how often a tree with a limit is measured.
	measureEvery = 500 * time.Millisecond
	// New processes are looked for in every second of those rounds, and trees with no limit are measured in every fourth.
	searchRounds, unlimitedRounds = 2, 4
)

// meter measures all of a runtime's process trees together, which is what makes
// that cheap. With none it does nothing. It is safe for concurrent use.
type meter struct {
	log *zap.Logger

	mu     sync.Mutex
	system proc.Meter
	trees  []*meteredTree
	timer  *time.Timer // of the next round, or nil
	rounds int
}

// meteredTree is a process that an attempt has launched, with all below it.
type meteredTree struct {
	attempt *attempt
	process *proc.Process
	gauge   *proc.Gauge // the meter's lock guards it
	latest  atomic.Pointer[measurement]
}

type measurement struct {
	usage commands.Usage
	err   error
}

// add has a tree measured until it is gone.
func (m *meter) add(t *meteredTree) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trees = append(m.trees, t)
	if m.timer == nil {
		m.timer = time.AfterFunc(measureEvery, m.round)
	}
}

func (m *meter) round() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trees = slices.DeleteFunc(m.trees, (*meteredTree).isGone)
	if len(m.trees) == 0 {
		m.timer = nil
		return
	}
	m.rounds++
	var due []*meteredTree
	for _, t := range m.trees {
		if m.rounds%unlimitedRounds == 0 || t.isLimited() {
			due = append(due, t)
		}
	}
	measure := m.system.MeasureKnown
	if m.rounds%searchRounds == 0 {
		measure = m.system.Measure
	}
	_ = guard.Run(m.log, "measuring processes", func() { takeMeasurements(due, measure) })
	m.timer.Reset(measureEvery)
}

// measureNow measures one tree out of turn.
func (m *meter) measureNow(t *meteredTree) {
	m.mu.Lock()
	defer m.mu.Unlock()
	takeMeasurements([]*meteredTree{t}, m.system.Measure)
}

// takeMeasurements wakes only the actors that have a limit to hold a new figure against.
// Statuses read the figures when they are asked for, so watchers hear nothing. The caller holds the meter's lock.
func takeMeasurements(trees []*meteredTree, measure func(...*proc.Gauge)) {
	measure(convert(trees, func(t *meteredTree) *proc.Gauge { return t.gauge })...)
	for _, t := range trees {
		usage, err := commands.Usage(t.gauge.Usage), t.gauge.Err
		if last := t.latest.Load(); last != nil && last.usage == usage && (last.err == nil) == (err == nil) {
			continue
		}
		t.latest.Store(&measurement{usage, err})
		if t.isLimited() {
			t.attempt.actor.send(measuredMsg{attempt: t.attempt})
		}
	}
}

// close returns when no round is under way, and none will measure again.
func (m *meter) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trees = nil
	if m.timer != nil {
		m.timer.Stop()
	}
}

func (t *meteredTree) isLimited() bool { return t.attempt.actor.load.limitsTree.Load() }

func (t *meteredTree) isGone() bool {
	select {
	case <-t.process.Done():
		return true
	default:
		return false
	}
}

// read returns the latest measurement, or a blank one. t may be nil.
func (t *meteredTree) read() measurement {
	if t != nil {
		if latest := t.latest.Load(); latest != nil {
			return *latest
		}
	}
	return measurement{}
}

// usage is for a status. t may be nil.
func (t *meteredTree) usage() *commands.Usage {
	latest := t.read()
	if latest.err != nil || latest.usage.Processes == 0 {
		return nil
	}
	return &latest.usage
}
