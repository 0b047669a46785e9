package supervisor

import (
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/internal/proc"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// How an actor keeps its instance within its limits on memory and processes. The lifecycle decides.

// measuredMsg says that an attempt's tree has a new measurement.
type measuredMsg struct {
	notice
	attempt *attempt
}

// meterProcess has a process that the attempt has launched measured from now on.
func (at *attempt) meterProcess(process *proc.Process) {
	tree := &meteredTree{attempt: at, process: process, gauge: proc.NewGauge(process)}
	at.tree.Store(tree)
	at.actor.rt.meter.add(tree)
}

// measureOnce comes before the attempt reports its connection. So the first status
// has figures, and no call goes to an instance that is over its limit from the start.
func (at *attempt) measureOnce() {
	if tree := at.tree.Load(); tree != nil {
		at.actor.rt.meter.measureNow(tree)
	}
}

// tree returns the present attempt's, or nil.
func (a *actor) tree() *meteredTree {
	if a.attempt == nil {
		return nil
	}
	return a.attempt.tree.Load()
}

func (a *actor) measured(at *attempt) {
	if at == a.attempt {
		a.step(lifecycle.Event{Kind: lifecycle.Measured})
		return
	}
	// An old process can go on with its calls for an hour after a reload.
	excess := lifecycle.ExcessOf(at.tree.Load().read().usage, a.server.Limits)
	if excess != nil && excess.Far && slices.Contains(a.oldAttempts.hungUp, at) {
		a.kill(at, excess)
	}
}

// addUsage gives the lifecycle what it needs to apply the limits, if there are any.
func (a *actor) addUsage(facts *lifecycle.Facts) {
	if !a.load.limitsTree.Load() {
		return
	}
	latest := a.tree().read()
	facts.Limits, facts.Usage, facts.InFlight = a.server.Limits, latest.usage, a.load.inFlight()
	facts.LastCallEnd = a.lastJobEnd()
	if latest.err != nil {
		facts.Unmeasured = fmt.Errorf("limits.memory and limits.processes cannot be applied, since the server cannot be measured: %w", latest.err)
	}
}

// inFlight reports whether the end of the instance would fail anything. The count of
// running calls is read first, since one that becomes a task leaves it last.
func (l *load) inFlight() bool {
	return l.running.Load() > 0 || l.tasks.followed.Load() > 0 || l.tasks.anyOpen() || l.awaitingPerson.Load() > 0
}

// holdsBack reports whether a job has to wait for the next instance.
func (a *actor) holdsBack(j *job) bool { return a.life.Replacement.HoldsCalls && j.task == nil }

// stopForExcess comes before the hang-up of an instance that has passed a limit.
func (a *actor) stopForExcess(effects lifecycle.Effects) {
	if effects.Kill {
		a.kill(a.attempt, effects.Excess)
		return
	}
	// Calls wait meanwhile, and a server that leaks seldom exits when its stdin closes.
	hurried := a.server
	hurried.Timeouts.Stop = max(hurried.Timeouts.Stop/4, 1)
	a.peer.Configure(hurried)
}

// kill ends an attempt's tree with no grace. Its calls fail first, so that they have cause and not the signal.
func (a *actor) kill(at *attempt, cause error) {
	process, peer := at.tree.Load().process, at.connectedPeer
	if peer != nil {
		a.inBackground(notice{}, func() { peer.Abort(cause) })
	}
	a.inBackground(notice{}, func() { killOnceLost(process, peer) })
}

func killOnceLost(process *proc.Process, peer *client.Session) {
	if peer != nil {
		<-peer.Lost()
	}
	process.Stop(0)
}
