package client

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/transport"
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
	if c.standing != nil || c.whole != nil {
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
	now, next := s.now(), never
	var expired []*Call
	oldest := never // when the oldest request still awaited was sent
	for _, c := range s.calls {
		if at, ok := s.deadline(c); ok {
			if oldest = min(oldest, c.sent); at <= now {
				expired = append(expired, c)
			} else {
				next = min(next, at)
			}
		}
	}
	action, at := s.watchdog.check(now, time.Duration(s.heard.Load()), oldest)
	s.act(action)
	s.timerAt = never
	if next = min(next, at); next != never {
		s.wakeAt(next)
	}
	s.mu.Unlock()

	for _, c := range expired {
		reason := fmt.Errorf("%w after %v without progress", commands.ErrTimeout, s.server().Timeouts.Call)
		if now >= c.started+s.server().Timeouts.Total {
			reason = fmt.Errorf("%w after %v in all", commands.ErrTimeout, s.server().Timeouts.Total)
		}
		s.abandon(c, reason)
	}
}

// doubt has the server probed now. The caller holds s.mu.
func (s *Session) doubt() {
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
		for _, old := range s.probes {
			s.conn.Recall(old)
		}
		// An ignored probe would leave the next call to a single-threaded server without its excuse.
		s.ignoresProbe = s.ignoresProbe || (len(s.probes) > 1 && !s.probeAnswered)
		s.probes, s.probeAnswered = s.probes[:0], false
		switch {
		case s.ignoresProbe:
			s.sendProbe("tools/list")
		case s.modern:
			s.sendProbe("server/discover")
		default:
			s.sendProbe("ping")
		}
	case secondProbe:
		s.sendProbe("tools/list")
	case hung:
		// Killed first and without grace, so that the calls it never read are known.
		s.lose(ErrHung)
		s.spawn(func() { s.conn.Close(0) })
	case carryOn:
	}
}

// sendProbe waits for no reply: any message at all shows life.
func (s *Session) sendProbe(method string) {
	s.lastID++
	r := &transport.Request{ID: s.lastID, Method: method, Params: s.params(&Call{}, 0, nil), Probe: true}
	s.probes = append(s.probes, r)
	s.conn.Send(r)
}
