package lifecycle

import (
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// What follows when an instance passes its limit on memory or processes.

const (

	// New calls are held back, so that those in flight can end. But one of them may
	// take an hour, or need another call. So a hold ends, calls are served for
	// serveFactor times as long, and the next hold is twice as long as the last.
	firstHold, longestHold = 5 * time.Second, 30 * time.Second
	serveFactor            = 4
)

// Excess says that an instance has passed a limit.
type Excess struct {
	Reason commands.EndReason
	// Far says that it has passed twice the limit, and cannot be left to finish its calls.
	Far         bool
	used, limit int64
}

// ExcessOf returns the limit that usage has passed, or nil. One that is far passed comes first.
func ExcessOf(usage commands.Usage, limits config.Limits) *Excess {
	var found *Excess
	check := func(reason commands.EndReason, used, limit int64) {
		far := used-limit > limit
		if limit > 0 && used > limit && (found == nil || far) {
			found = &Excess{Reason: reason, Far: far, used: used, limit: limit}
		}
	}
	check(commands.EndedByMemory, usage.Memory, limits.Memory)
	check(commands.EndedByProcesses, int64(usage.Processes), int64(limits.Processes))
	return found
}

func (e *Excess) Error() string {
	how := "over"
	if e.Far {
		how = "more than twice"
	}
	if e.Reason == commands.EndedByMemory {
		return fmt.Sprintf("the server used %s of memory, %s its limits.memory of %s", text.Size(e.used), how, text.Size(e.limit))
	}
	return fmt.Sprintf("the server had %d processes, %s its limits.processes of %d", e.used, how, e.limit)
}

// Replacement is the wait of a connected instance that has passed a limit. It is zero if there is none.
type Replacement struct {
	// Cause stays when the usage falls again.
	Cause *Excess
	// HoldsCalls says that new calls wait. Requests about tasks do not, or those could not end.
	HoldsCalls bool
	// AwaitsCalls asks for CallsEnded once nothing is in flight.
	AwaitsCalls bool

	until time.Time // the end of this hold, or of the time between two
	holds int       // that have ended
}

func (m Machine) excess() *Excess { return ExcessOf(m.facts.Usage, m.facts.Limits) }

// checkLimitsAtStart fails an attempt that has connected, if the next would be no better.
func (m *Machine) checkLimitsAtStart() (effects Effects, failed bool) {
	var err error
	excess := m.excess()
	switch {
	case m.facts.Unmeasured != nil:
		err = m.facts.Unmeasured
	case excess != nil:
		err = fmt.Errorf("%w, before its first call", excess)
	default:
		return Effects{}, false
	}
	effects = m.failed(err)
	effects.HangUp, effects.Excess = true, excess
	return effects, true
}

// measured ends a start that runs away. A lesser excess may pass by the time that it connects.
func (m *Machine) measured() Effects {
	excess := m.excess()
	if !m.Attempting || excess == nil || !excess.Far {
		return Effects{}
	}
	effects := m.failed(fmt.Errorf("%w, while it started", excess))
	effects.HangUp, effects.Excess, effects.Kill = true, excess, true
	return effects
}

// enforceLimits follows each event that leaves the server connected.
func (m *Machine) enforceLimits() Effects {
	r, excess := &m.Replacement, m.excess()
	far := excess != nil && excess.Far
	switch {
	case far && m.facts.InFlight:
		return m.endForExcess(excess, true)
	case m.Draining: // there will be no next instance for calls to wait for
		*r = Replacement{}
		return Effects{}
	case r.Cause == nil && excess == nil:
		return Effects{}
	case r.Cause == nil:
		*r = Replacement{Cause: excess, HoldsCalls: true, until: m.facts.Now.Add(firstHold)}
	}

	r.AwaitsCalls = m.facts.InFlight
	soonest := m.lastAttempt.Add(demandGap)
	switch {
	case m.facts.InFlight:
		if m.isDue(r.until) {
			r.turn(m.facts.Now)
		}
		return Effects{}
	case !m.hasBeenOfUse():
		return m.endForExcess(r.Cause, false)
	case !far && !m.isDue(soonest):
		r.until = soonest
		return Effects{}
	}
	return m.replace()
}

// turn ends a hold, or begins the next.
func (r *Replacement) turn(now time.Time) {
	length := backoff.Delay(firstHold, longestHold, r.holds)
	if r.HoldsCalls {
		length *= serveFactor
		r.holds++
	}
	r.HoldsCalls, r.until = !r.HoldsCalls, now.Add(length)
}

// hasBeenOfUse reports whether another instance like this one is worth starting at once.
func (m Machine) hasBeenOfUse() bool {
	return m.facts.CallsWait || m.facts.LastCallEnd.After(m.Since) || m.isStable()
}

// replace is no failure, so the restart policy and the backoff have no say.
func (m *Machine) replace() Effects {
	if m.isStable() {
		m.streak, m.delays = 0, 0
	}
	cause := m.Replacement.Cause
	m.enter(commands.Restarting, cause)
	effects := m.dial()
	effects.HangUp, effects.Excess = true, cause
	return effects
}

// endForExcess counts as a crash.
func (m *Machine) endForExcess(excess *Excess, kill bool) Effects {
	effects := m.lost(excess)
	effects.HangUp, effects.Excess, effects.Kill = true, excess, kill
	return effects
}

func (m Machine) isStable() bool { return m.facts.Now.Sub(m.Since) >= m.facts.Restart.StableAfter }

// LimitWarning says why a connected server is not kept within its limits just now, or is "".
func (m Machine) LimitWarning() string {
	switch {
	case m.Replacement.Cause != nil:
		return m.Replacement.Cause.Error() + "; it is replaced once its calls and tasks have ended"
	case m.State == commands.Connected && m.facts.Unmeasured != nil:
		return m.facts.Unmeasured.Error()
	}
	return ""
}
