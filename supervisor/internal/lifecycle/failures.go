package lifecycle

import (
	"errors"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/transport"
)

// failed plans what follows a failed attempt.
func (m *Machine) failed(err error) Effects {
	m.Attempting = false
	m.failures++
	if effects, givenUp := m.giveUp(err); givenUp {
		return effects
	}
	if m.State == commands.Restarting && !m.isDue(m.Since.Add(downLimit)) {
		m.enter(commands.Restarting, err)
	} else {
		m.enter(commands.Failed, err)
	}
	m.noteRetryAfter(err)
	m.backOff()
	return Effects{Settle: true, Refuse: m.State == commands.Failed}
}

// lost plans what follows the end of a connection.
func (m *Machine) lost(err error) Effects {
	uptime := m.facts.Now.Sub(m.Since)
	if m.isStable() {
		m.streak, m.delays = 0, 0
	}
	// A session that expires is no failure, unless it does so at once.
	if errors.Is(err, transport.ErrSessionExpired) && uptime >= demandGap {
		m.enter(commands.Restarting, err)
		return m.dial()
	}
	exit, exited := errors.AsType[*transport.ExitError](err)
	if exited && exit.Code == 0 && m.facts.Restart.Policy != config.RestartAlways {
		return m.rest(commands.Stopped, err)
	}
	if effects, givenUp := m.giveUp(err); givenUp {
		return effects
	}
	m.enter(commands.Restarting, err)
	m.noteRetryAfter(err)
	if m.streak == 0 {
		return m.retry()
	}
	m.backOff()
	return Effects{}
}

// panicked counts as a failed attempt, so that a panic that repeats is not met at full speed.
func (m *Machine) panicked(err error) Effects {
	effects := m.failed(err)
	effects.HangUp = true
	return effects
}

// giveUp puts the server at rest if another attempt cannot help or is not allowed.
func (m *Machine) giveUp(err error) (effects Effects, givenUp bool) {
	if errors.Is(err, commands.ErrNeedsAuth) {
		if m.facts.HasTokenStore {
			m.checkAt = m.facts.Now.Add(m.facts.Restart.MaxDelay)
		}
		return m.rest(commands.NeedsAuth, err), true
	}
	rules := m.facts.Restart
	hopeless := errors.Is(err, transport.ErrHopeless) && !m.hasRun
	atLimit := rules.Limit > 0 && m.streak >= rules.Limit
	if hopeless || atLimit || rules.Policy == config.RestartNever {
		return m.rest(commands.Failed, err), true
	}
	return Effects{}, false
}

func (m *Machine) noteRetryAfter(err error) {
	if status, ok := errors.AsType[*transport.StatusError](err); ok {
		m.notBefore = m.facts.Now.Add(status.RetryAfter)
	}
}

// backOff plans the next attempt. Jitter takes up to a fifth off its delay.
func (m *Machine) backOff() {
	delay := backoff.Delay(m.facts.Restart.MinDelay, m.facts.Restart.MaxDelay, m.delays)
	delay -= time.Duration(m.facts.Jitter * float64(delay) / 5)
	m.delays++
	m.NextAttempt = latest(m.facts.Now.Add(delay), m.notBefore)
}

func (m *Machine) retry() Effects {
	m.Restarts++
	m.streak++
	return m.dial()
}

// retrySooner brings a failed server's next attempt forward for a call, or refuses the call.
func (m *Machine) retrySooner() Effects {
	if m.Attempting {
		return Effects{}
	}
	if m.NextAttempt.IsZero() || m.notBefore.After(m.facts.Now.Add(demandGap)) {
		return Effects{Refuse: true}
	}
	soonest := latest(m.lastAttempt.Add(demandGap), m.notBefore)
	if m.isDue(soonest) {
		return m.retry()
	}
	m.NextAttempt = earliest(m.NextAttempt, soonest)
	return Effects{}
}
