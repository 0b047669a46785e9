package client

import (
	"time"
)

// watchdog decides when silence is a hang. It has no clock and does no I/O;
// times are on the session's clock. The zero value is switched off.
//
// With the default silence of 30 s: the server is probed, probed in another way
// a second later, and hung 9 s after that. A call sent before the first probe excuses
// the silence while it is awaited and for 20 s after it is abandoned, since a
// single-threaded server answers nothing while it works.
type watchdog struct {
	silence time.Duration

	probeRequested bool
	stage          verdict // the latest probe of this silence, or carryOn
	probed         time.Duration
	due            time.Duration
	excusedUntil   time.Duration
}

type verdict int

const (
	carryOn verdict = iota
	firstProbe
	secondProbe
	hung
)

// requestProbe asks for a probe without waiting out the silence, and reports whether
// a check is due.
func (w *watchdog) requestProbe() bool {
	w.probeRequested = w.silence > 0
	return w.probeRequested
}

func (w *watchdog) abandoned(sent, now time.Duration) {
	if w.stage == carryOn || sent <= w.probed {
		w.excusedUntil = now + w.silence*2/3
	}
}

// check returns what to do and when to check again. heard is when the server
// last spoke, and oldest when the oldest call still awaited was sent.
func (w *watchdog) check(now, heard, oldest time.Duration) (verdict, time.Duration) {
	if w.silence == 0 {
		return carryOn, never
	}
	second := w.silence / 30
	if heard >= w.probed {
		w.stage = carryOn
	}
	switch {
	case w.probeRequested && now < w.due: // requests that follow one another share a probe
		return carryOn, w.due
	case w.stage == carryOn && !w.probeRequested && now < heard+w.silence:
		return carryOn, heard + w.silence
	case w.stage == carryOn:
		w.stage, w.probeRequested, w.probed, w.due = firstProbe, false, now, now+second
		return firstProbe, w.due
	case now < w.due:
		return carryOn, w.due
	case w.stage == firstProbe:
		w.stage, w.due = secondProbe, now+9*second
		return secondProbe, w.due
	case oldest <= w.probed:
		return carryOn, now + 5*second
	case now < w.excusedUntil:
		return carryOn, w.excusedUntil
	}
	return hung, never
}
