package supervisor

import (
	"errors"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/transport"
)

const (
	// downLimit is how long a server is "restarting" before it is "failed".
	downLimit = 30 * time.Second
	// demandGap is the least time between attempts that calls bring forward.
	demandGap = time.Second
	// drainWait is how long calls wait for an old process to finish its own
	// calls. Those can take an hour, so the waiting ones are then told why.
	drainWait = 3 * time.Second
)

// lifecycle is a server's state machine. It is a value, with no I/O and no
// clock: step maps a state and an input to the next state and what to do.
type lifecycle struct {
	rules     config.Restart
	idleAfter time.Duration
	// recheckAuth looks at the token store while a login is needed, which another process may supply.
	recheckAuth bool

	state commands.State
	since time.Time
	cause error

	// hasRun says that the server has worked before. What then keeps it from
	// starting, such as a missing program, may pass, as in an upgrade.
	hasRun bool

	attempting  bool
	lastAttempt time.Time
	next        time.Time // the next attempt, if one is planned
	notBefore   time.Time // the server's own Retry-After
	lastUsed    time.Time
	checkAt     time.Time // the next look at the token store, while a login is needed
	refuseAt    time.Time // when the calls that an old process holds up are refused

	restarts int
	streak   int // restarts since the last stable run
	delays   int // backoff steps since the last stable run
	failures int // failed attempts since the last connection
}

type inputKind int

const (
	onStart        inputKind = iota // the host wants the server (re)started
	onPark                          // the host wants it at rest, in input.state
	onConnected                     // the attempt succeeded
	onRecalled                      // the cache has a listing, so the server has run before
	onListed                        // the server's tools are known, which was all that the attempt was for
	onFailed                        // the attempt failed
	onLost                          // the connection ended
	onDemand                        // a call is waiting
	onStoreChecked                  // the token store was looked at
	onSettings                      // the entry's own settings have changed
	onTick                          // the time given by alarm has come
)

type input struct {
	kind   inputKind
	now    time.Time
	state  commands.State
	err    error
	used   time.Time // for onTick: the last time that a call was in flight
	jitter float64   // in [0, 1)
	// newToken is, for onStoreChecked, whether there is a token that the server has not refused.
	newToken bool
	// heldUp says that the attempt waits for the calls of an old process.
	heldUp bool
}

// effects is what the actor must do after a step.
type effects struct {
	hangUp bool // end the present connection or attempt
	dial   bool // begin an attempt
	refuse bool // fail the waiting calls
	// checkStore asks for a look at the token store, and then onStoreChecked.
	checkStore bool
	// refuseHeldUp fails them because an old process is still at work.
	refuseHeldUp bool
}

func (l lifecycle) step(in input) (lifecycle, effects) {
	var fx effects
	switch in.kind {
	case onStart:
		l.streak, l.delays, l.failures = 0, 0, 0
		if l.state == commands.Connected || l.state == commands.Restarting {
			l.enter(commands.Restarting, nil, in.now)
		} else {
			l.enter(commands.Starting, nil, in.now)
		}
		fx = l.attempt(in.now)
		fx.hangUp = true
	case onPark:
		fx = l.rest(in.state, in.err, in.now)
	case onConnected:
		l.attempting, l.failures, l.lastUsed = false, 0, in.now
		l.hasRun, l.refuseAt = true, time.Time{}
		l.enter(commands.Connected, nil, in.now)
	case onRecalled:
		l.hasRun = true
	case onListed:
		l.hasRun = true
		fx = l.rest(commands.Idle, nil, in.now)
	case onFailed:
		l.attempting = false
		l.failures++
		fx = l.recover(in)
	case onLost:
		fx = l.lost(in)
	case onDemand:
		fx = l.demand(in.now)
		if in.heldUp && l.refuseAt.IsZero() {
			l.refuseAt = in.now.Add(drainWait)
		}
	case onStoreChecked:
		fx = l.storeChecked(in)
	case onSettings:
		l.lastUsed = in.now // a new idle timeout counts from here
	case onTick:
		fx = l.tick(in)
		if !l.refuseAt.IsZero() && !in.now.Before(l.refuseAt) {
			l.refuseAt, fx.refuseHeldUp = time.Time{}, in.heldUp
		}
	}
	return l, fx
}

// alarm returns when the next onTick is due, or zero.
func (l lifecycle) alarm() time.Time {
	at := l.stateAlarm()
	if !l.refuseAt.IsZero() && (at.IsZero() || l.refuseAt.Before(at)) {
		return l.refuseAt
	}
	return at
}

// stateAlarm returns when time alone changes the state or begins an attempt, or zero.
func (l lifecycle) stateAlarm() time.Time {
	switch down := l.since.Add(downLimit); {
	case l.state == commands.Connected && l.idleAfter > 0:
		return l.lastUsed.Add(l.idleAfter)
	case l.state == commands.Restarting && l.cause != nil && (l.next.IsZero() || down.Before(l.next)):
		return down
	case l.awaitsLogin():
		return l.checkAt
	}
	return l.next
}

// startTimeout grows with each failure, so that a first download can finish.
func (l lifecycle) startTimeout(first time.Duration) time.Duration {
	return backoff.Delay(first, 16*first, l.failures)
}

func (l *lifecycle) enter(state commands.State, cause error, now time.Time) {
	if l.state != state {
		l.state, l.since = state, now
	}
	l.cause = cause
}

func (l *lifecycle) attempt(now time.Time) effects {
	l.attempting, l.lastAttempt, l.next = true, now, time.Time{}
	return effects{dial: true}
}

func (l *lifecycle) rest(state commands.State, cause error, now time.Time) effects {
	l.attempting, l.next, l.refuseAt = false, time.Time{}, time.Time{}
	l.enter(state, cause, now)
	return effects{hangUp: true, refuse: state != commands.Idle}
}

func (l *lifecycle) lost(in input) effects {
	uptime := in.now.Sub(l.since)
	if uptime >= l.rules.StableAfter {
		l.streak, l.delays = 0, 0
	}
	// A session that expires is no failure, unless it does so at once.
	if errors.Is(in.err, transport.ErrSessionExpired) && uptime >= demandGap {
		l.enter(commands.Restarting, in.err, in.now)
		return l.attempt(in.now)
	}
	return l.recover(in)
}

// recover plans what follows a failed attempt or a lost connection.
func (l *lifecycle) recover(in input) effects {
	exit, exited := errors.AsType[*transport.ExitError](in.err)
	clean := exited && exit.Code == 0
	switch {
	case errors.Is(in.err, commands.ErrNeedsAuth):
		fx := l.rest(commands.NeedsAuth, in.err, in.now)
		if l.recheckAuth {
			l.checkAt = in.now.Add(l.rules.MaxDelay)
		}
		return fx
	case clean && in.kind == onLost && l.rules.Policy != config.RestartAlways:
		return l.rest(commands.Stopped, in.err, in.now)
	case errors.Is(in.err, transport.ErrHopeless) && !l.hasRun, l.rules.Policy == config.RestartNever,
		l.rules.Limit > 0 && l.streak >= l.rules.Limit:
		return l.rest(commands.Failed, in.err, in.now)
	}

	state := commands.Failed
	if in.kind == onLost || (l.state == commands.Restarting && in.now.Sub(l.since) < downLimit) {
		state = commands.Restarting
	}
	l.enter(state, in.err, in.now)
	if status, ok := errors.AsType[*transport.StatusError](in.err); ok {
		l.notBefore = in.now.Add(status.RetryAfter)
	}
	if in.kind == onLost && l.streak == 0 {
		return l.retry(in.now)
	}
	delay := backoff.Delay(l.rules.MinDelay, l.rules.MaxDelay, l.delays)
	l.delays++
	l.next = latest(in.now.Add(delay-time.Duration(in.jitter*float64(delay)/5)), l.notBefore)
	return effects{refuse: state == commands.Failed}
}

func (l *lifecycle) retry(now time.Time) effects {
	l.restarts++
	l.streak++
	return l.attempt(now)
}

func (l lifecycle) awaitsLogin() bool { return l.state == commands.NeedsAuth && !l.attempting }

// storeChecked asks the server again only if there is something new to show it.
func (l *lifecycle) storeChecked(in input) effects {
	if !l.awaitsLogin() {
		return effects{}
	}
	if in.newToken {
		return l.attempt(in.now)
	}
	l.checkAt = in.now.Add(l.rules.MaxDelay)
	return effects{}
}

func (l *lifecycle) demand(now time.Time) effects {
	switch l.state {
	case commands.Idle:
		l.enter(commands.Starting, nil, now)
		return l.attempt(now)
	case commands.Failed:
		if l.attempting {
			return effects{}
		}
		if l.next.IsZero() || l.notBefore.After(now.Add(demandGap)) {
			return effects{refuse: true}
		}
		if soonest := latest(l.lastAttempt.Add(demandGap), l.notBefore); !soonest.After(now) {
			return l.retry(now)
		} else if soonest.Before(l.next) {
			l.next = soonest
		}
	case commands.NeedsAuth, commands.Disabled, commands.Stopped:
		return effects{refuse: true}
	case commands.Starting, commands.Restarting, commands.Connected:
	}
	return effects{}
}

func (l *lifecycle) tick(in input) effects {
	if l.state == commands.Connected {
		l.lastUsed = latest(l.lastUsed, in.used)
		if l.idleAfter > 0 && !in.now.Before(l.stateAlarm()) {
			l.streak, l.delays = 0, 0
			return l.rest(commands.Idle, nil, in.now)
		}
		return effects{}
	}
	if l.awaitsLogin() && !l.checkAt.IsZero() && !in.now.Before(l.checkAt) {
		l.checkAt = time.Time{}
		return effects{checkStore: true}
	}
	if l.state == commands.Restarting && l.cause != nil && in.now.Sub(l.since) >= downLimit {
		l.enter(commands.Failed, l.cause, in.now)
	}
	if !l.next.IsZero() && !in.now.Before(l.next) {
		return l.retry(in.now)
	}
	return effects{}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
