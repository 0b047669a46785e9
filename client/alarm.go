package client

import (
	"math"
	"time"
)

const never = time.Duration(math.MaxInt64)

// alarm is one timer for many deadlines. It is only ever brought forward, so a
// call seldom touches it. Its owner's lock guards it.
type alarm struct {
	core *core
	ring func()

	timer     *time.Timer
	at        time.Duration
	stopped   bool
	postponed bool // the last ring came late, and nothing was judged
}

// ringBy makes ring run no later than at.
func (a *alarm) ringBy(at time.Duration) {
	switch {
	case a.stopped || at == never:
		return
	case a.timer == nil:
		a.timer = time.AfterFunc(at-a.core.now(), func() { a.core.contain(a.ring) })
	case at < a.at:
		a.timer.Reset(at - a.core.now())
	default:
		return
	}
	a.at = at
}

// rangOnTime is the first thing that ring asks. After a late ring, this process was
// suspended or starved, and replies may be waiting unread. So nothing is to be judged,
// and the alarm rings again. A machine that is always a little late gets one delay in a row.
func (a *alarm) rangOnTime(now time.Duration) bool {
	const noticeable, suspended = 20 * time.Millisecond, time.Second
	const shortest, longest = 250 * time.Millisecond, 5 * time.Second
	lateness := now - a.at
	a.at = never
	a.postponed = lateness > suspended || (lateness > noticeable && !a.postponed)
	if a.postponed {
		a.ringBy(now + min(max(lateness, shortest), longest))
	}
	return !a.postponed
}

func (a *alarm) stop() {
	a.stopped = true
	if a.timer != nil {
		a.timer.Stop()
	}
}
