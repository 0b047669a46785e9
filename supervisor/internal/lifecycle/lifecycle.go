// Package lifecycle decides when a server is started, stopped and retried.
//
// A [Machine] is a value, with no I/O and no clock. [Machine.Step] maps it and an
// event to the next Machine and the effects that the caller must carry out. The
// caller also owes it a Tick at the time of [Machine.Alarm].
package lifecycle

import (
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

const (
	// downLimit is how long a server is "restarting" before it is "failed".
	downLimit = 30 * time.Second
	// demandGap is the least time between attempts that calls bring forward.
	demandGap = time.Second
	// heldUpLimit is how long calls wait for an old process to finish its own
	// calls. Those can take an hour, so the waiting ones are then told why.
	heldUpLimit = 3 * time.Second
)

// Machine is the state of one server. Only Step changes it.
type Machine struct {
	State commands.State
	Since time.Time
	// Cause is why the server is not connected, if something went wrong.
	Cause error
	// Restarts counts the attempts that followed a failure.
	Restarts int
	// NextAttempt is zero unless one is planned.
	NextAttempt time.Time
	// Attempting says that an attempt is under way.
	Attempting bool
	// OnlyToList says that the attempts are to learn the tools of a lazy server.
	OnlyToList bool
	// Draining says that no further attempt is made, and that the last call retires the server.
	Draining bool
	// Retired says that the server is stopped for good.
	Retired bool
	// Replacement is set while an instance that has passed a limit finishes its calls.
	Replacement Replacement

	facts Facts // of the last step

	// hasRun says that the server has worked before. What then keeps it from
	// starting, such as a missing program, may pass, as in an upgrade.
	hasRun bool

	lastAttempt time.Time
	notBefore   time.Time // the server's own Retry-After
	lastUsed    time.Time
	checkAt     time.Time // the next look at the token store, while a login is needed
	refuseAt    time.Time // when the calls that an old process holds up are refused

	streak   int // restarts since the last stable run
	delays   int // backoff steps since the last stable run
	failures int // failed attempts since the last connection
}

// Step returns the machine after an event, and what to do about it.
func (m Machine) Step(event Event, facts Facts) (Machine, Effects) {
	m.facts = facts
	if m.Retired {
		return m, m.retire(m.Cause)
	}
	effects := m.apply(event)
	if m.State == commands.Connected && effects == (Effects{}) {
		effects = m.enforceLimits()
	}
	if m.Draining && !m.Retired && (effects.Dial || !m.canRunCalls()) {
		excess, kill := effects.Excess, effects.Kill
		effects = m.retire(commands.ErrClosed)
		effects.Excess, effects.Kill = excess, kill
	}
	return m, effects
}

func (m *Machine) apply(event Event) Effects {
	switch event.Kind {
	case Start, StartToList:
		m.OnlyToList = event.Kind == StartToList
		return m.start()
	case Park:
		return m.rest(event.State, event.Err)
	case SettingsChanged:
		m.lastUsed = m.facts.Now // a new idle timeout counts from here
		m.OnlyToList = m.OnlyToList && m.facts.Lazy
		m.Replacement = Replacement{} // the limit may have been raised
	case Drain:
		m.Draining = true
	case Retire:
		return m.retire(event.Err)
	case Cached:
		m.hasRun = true
	case FreshInCache:
		return m.freshInCache()
	case Connected:
		return m.connected()
	case Failed:
		return m.failed(event.Err)
	case Lost:
		return m.lost(event.Err)
	case CallWaits:
		return m.callWaits()
	case CallsEnded: // it matters only to a drain or a replacement
	case Measured:
		return m.measured()
	case TokenFound, NoTokenFound:
		return m.storeChecked(event.Kind == TokenFound)
	case Tick:
		return m.tick()
	case Panicked:
		return m.panicked(event.Err)
	}
	return Effects{}
}

// Alarm returns when the next Tick is due, or zero.
func (m Machine) Alarm() time.Time {
	return earliest(earliest(m.stateAlarm(), m.refuseAt), m.Replacement.until)
}

// stateAlarm returns when time alone changes the state or begins an attempt, or zero.
func (m Machine) stateAlarm() time.Time {
	switch {
	case m.State == commands.Connected && m.facts.IdleAfter > 0:
		return m.lastUsed.Add(m.facts.IdleAfter)
	case m.State == commands.Restarting && m.Cause != nil:
		return earliest(m.Since.Add(downLimit), m.NextAttempt)
	case m.awaitsLogin():
		return m.checkAt
	}
	return m.NextAttempt
}

// StartTimeout grows with each failure, so that a first download can finish.
func (m Machine) StartTimeout(first time.Duration) time.Duration {
	return backoff.Delay(first, 16*first, m.failures)
}

// canRunCalls reports whether there are calls, and a connection or an attempt for them.
func (m Machine) canRunCalls() bool {
	return m.facts.HasCalls && (m.State == commands.Connected || m.Attempting)
}

func (m Machine) awaitsLogin() bool { return m.State == commands.NeedsAuth && !m.Attempting }

func (m *Machine) enter(state commands.State, cause error) {
	if m.State != state {
		m.State, m.Since = state, m.facts.Now
		m.Replacement = Replacement{}
	}
	m.Cause = cause
}

func (m *Machine) dial() Effects {
	m.Attempting, m.lastAttempt, m.NextAttempt = true, m.facts.Now, time.Time{}
	return Effects{Dial: true}
}

// rest leaves the server with no connection, and no attempt planned.
func (m *Machine) rest(state commands.State, cause error) Effects {
	m.Attempting, m.NextAttempt, m.refuseAt = false, time.Time{}, time.Time{}
	m.enter(state, cause)
	return Effects{HangUp: true, Settle: true, Refuse: state != commands.Idle}
}

func (m *Machine) retire(cause error) Effects {
	m.Retired = true
	effects := m.rest(commands.Stopped, cause)
	effects.Retire = true
	return effects
}

func (m *Machine) start() Effects {
	m.streak, m.delays, m.failures = 0, 0, 0
	if m.State == commands.Connected || m.State == commands.Restarting {
		m.enter(commands.Restarting, nil)
	} else {
		m.enter(commands.Starting, nil)
	}
	effects := m.dial()
	effects.HangUp = true
	return effects
}

func (m *Machine) freshInCache() Effects {
	m.hasRun, m.OnlyToList = true, false
	if m.facts.CallsWait || !m.facts.Lazy {
		return m.start()
	}
	return m.rest(commands.Idle, nil)
}

func (m *Machine) connected() Effects {
	done := m.OnlyToList && !m.facts.CallsWait
	m.hasRun, m.OnlyToList, m.failures = true, false, 0
	if done {
		return m.rest(commands.Idle, nil)
	}
	if effects, failed := m.checkLimitsAtStart(); failed {
		return effects
	}
	m.Attempting, m.lastUsed, m.refuseAt = false, m.facts.Now, time.Time{}
	m.enter(commands.Connected, nil)
	return Effects{Settle: true}
}

// storeChecked asks the server again only if there is something new to show it.
func (m *Machine) storeChecked(newToken bool) Effects {
	if !m.awaitsLogin() {
		return Effects{}
	}
	if newToken {
		return m.dial()
	}
	m.checkAt = m.facts.Now.Add(m.facts.Restart.MaxDelay)
	return Effects{}
}

func (m *Machine) callWaits() Effects {
	if m.facts.HeldUp && m.refuseAt.IsZero() {
		m.refuseAt = m.facts.Now.Add(heldUpLimit)
	}
	switch m.State {
	case commands.Idle:
		m.enter(commands.Starting, nil)
		return m.dial()
	case commands.Failed:
		return m.retrySooner()
	case commands.NeedsAuth, commands.Disabled, commands.Stopped:
		return Effects{Refuse: true}
	case commands.Starting, commands.Restarting, commands.Connected:
	}
	return Effects{}
}

func (m *Machine) tick() Effects {
	effects := m.tickState()
	if m.isDue(m.refuseAt) {
		m.refuseAt = time.Time{}
		effects.RefuseHeldUp = m.facts.HeldUp
	}
	return effects
}

func (m *Machine) tickState() Effects {
	if m.State == commands.Connected {
		m.lastUsed = latest(m.lastUsed, m.facts.LastUsed)
		if !m.isDue(m.stateAlarm()) {
			return Effects{}
		}
		m.streak, m.delays = 0, 0
		return m.rest(commands.Idle, nil)
	}
	if m.awaitsLogin() && m.isDue(m.checkAt) {
		m.checkAt = time.Time{}
		return Effects{CheckStore: true}
	}
	if m.State == commands.Restarting && m.Cause != nil && m.isDue(m.Since.Add(downLimit)) {
		m.enter(commands.Failed, m.Cause)
	}
	if m.isDue(m.NextAttempt) {
		return m.retry()
	}
	return Effects{}
}

// isDue reports whether a time is set and has come.
func (m Machine) isDue(at time.Time) bool { return !at.IsZero() && !m.facts.Now.Before(at) }

// earliest passes over a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
