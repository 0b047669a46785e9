package client

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// ErrHung is why a session is lost when its server answers nothing any more.
var ErrHung = errors.New("the server hangs: it answers no probe")

const never = time.Duration(math.MaxInt64)

// A session has one timer, for the deadlines of all its calls and for the
// watchdog. It is only ever brought forward, so a call seldom touches it.

// wakeAt makes tick run no later than at. The caller holds s.mu.
func (s *Session) wakeAt(at time.Duration) {
	switch {
	case s.ended:
		return
	case s.timer == nil:
		s.timer = time.AfterFunc(at-s.now(), s.tick)
	case at < s.timerAt:
		s.timer.Reset(at - s.now())
	default:
		return
	}
	s.timerAt = at
}

// deadline returns when c times out. The handshake has the start timeout instead.
func (s *Session) deadline(c *Call) (at time.Duration, ok bool) {
	if c.standing != nil || c.handshake != nil {
		return 0, false
	}
	limits := s.server().Timeouts
	at = c.started + limits.Total
	switch {
	case c.Options == nil:
		// Listing is not a tool's work, and must not fall to a short call timeout.
		return c.active + max(limits.Call, limits.Start), true
	case c.paused == 0:
		at = min(at, c.active+limits.Call)
	}
	return at, true
}

func (s *Session) tick() {
	s.mu.Lock()
	now := s.now()
	wait := s.timeToCatchUp(now - s.timerAt)
	s.timerAt = never
	if wait > 0 {
		s.wakeAt(now + wait)
		s.mu.Unlock()
		return
	}

	var expired []*Call
	next := never
	oldest := never // when the oldest call that the server may be working on was sent
	for _, c := range s.calls {
		at, limited := s.deadline(c)
		if !limited {
			continue
		}
		if at <= now {
			expired = append(expired, c)
		} else {
			next = min(next, at)
		}
		if c.sent < oldest && !s.conn.Unread(c.request) {
			oldest = c.sent
		}
	}
	action, at := s.watchdog.check(now, time.Duration(s.heard.Load()), oldest)
	s.act(action)
	if next = min(next, at); next != never {
		s.wakeAt(next)
	}
	s.mu.Unlock()

	limits := s.server().Timeouts
	for _, c := range expired {
		reason := fmt.Errorf("%w after %v without progress", commands.ErrTimeout, limits.Call)
		if now >= c.started+limits.Total {
			reason = fmt.Errorf("%w after %v in all", commands.ErrTimeout, limits.Total)
		}
		s.abandon(c, reason)
	}
}

// timeToCatchUp returns how long to put off judging, after a tick that came late.
// Then this process was suspended or starved, and replies may be waiting unread.
// A machine that is always a little late gets only one delay in a row.
func (s *Session) timeToCatchUp(lateness time.Duration) time.Duration {
	const noticeable, suspended = 20 * time.Millisecond, time.Second
	const shortest, longest = 250 * time.Millisecond, 5 * time.Second
	s.excusedLateness = lateness > suspended || (lateness > noticeable && !s.excusedLateness)
	if !s.excusedLateness {
		return 0
	}
	return min(max(lateness, shortest), longest)
}

// probeNow has the server probed without waiting for its silence. The caller holds s.mu.
func (s *Session) probeNow() {
	if s.watchdog.doubt() {
		s.wakeAt(s.now())
	}
}

func (s *Session) act(action verdict) {
	if s.lost.Err() != nil {
		return
	}
	switch action {
	case firstProbe:
		s.firstProbe()
	case secondProbe:
		s.secondProbe()
	case hung:
		// Killed first and without grace, so that the calls it never read are known.
		s.lose(ErrHung)
		s.spawn(func() { s.conn.Close(0) })
	case carryOn:
	}
}
