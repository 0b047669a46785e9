package client

import (
	"slices"
	"time"
)

// maxAbandoned bounds the record of abandoned calls. Past it the oldest is
// merged into the next as "anyone's", which errs towards showing nobody a question.
const maxAbandoned = 256

// abandonedCall is a call that the server may still be running. It counts as a
// possible cause of questions until it is answered or would have timed out.
type abandonedCall struct {
	id     int64
	caller string
	until  time.Duration
}

func (s *Session) remember(c *Call) {
	if c.Options == nil {
		return
	}
	s.forgetOld()
	if len(s.abandoned) == maxAbandoned {
		s.abandoned = slices.Delete(s.abandoned, 0, 1)
		s.abandoned[0].id, s.abandoned[0].caller = -1, ""
	}
	s.abandoned = append(s.abandoned, abandonedCall{c.request.ID, c.Options.Caller, s.now() + s.server().Timeouts.Call})
}

func (s *Session) forget(id int64) {
	s.abandoned = slices.DeleteFunc(s.abandoned, func(a abandonedCall) bool { return a.id == id })
}

func (s *Session) forgetOld() {
	now := s.now()
	s.abandoned = slices.DeleteFunc(s.abandoned, func(a abandonedCall) bool { return a.until < now })
}

// origin is what is known of the cause of a server's message.
type origin struct {
	// suspects are the calls in flight that may have caused it.
	suspects []*Call
	// owner is one of them, if no other caller can have.
	owner *Call
	// orphan says that only calls that have ended can have.
	orphan bool
}

// trace finds the origin of a message. The caller holds s.mu.
func (s *Session) trace(via int64) origin {
	if via != 0 {
		c := s.calls[via]
		if c == nil || c.Options == nil {
			return origin{orphan: c == nil}
		}
		return origin{suspects: []*Call{c}, owner: c}
	}
	var o origin
	for _, c := range s.calls {
		if c.Options != nil {
			o.suspects = append(o.suspects, c)
		}
	}
	if s.forgetOld(); len(o.suspects) == 0 {
		return origin{orphan: len(s.abandoned) > 0}
	}
	newest := slices.MaxFunc(o.suspects, func(a, b *Call) int { return int(a.request.ID - b.request.ID) })
	other := func(caller string) bool { return caller == "" || caller != newest.Options.Caller }
	if !slices.ContainsFunc(o.suspects, func(c *Call) bool { return c != newest && other(c.Options.Caller) }) &&
		!slices.ContainsFunc(s.abandoned, func(a abandonedCall) bool { return other(a.caller) }) {
		o.owner = newest
	}
	return o
}

// pause stops the call timeout of the suspects while a person or a model is
// asked, and returns the function that starts it afresh. Both need s.mu.
func (s *Session) pause(suspects []*Call) (resume func()) {
	for _, c := range suspects {
		c.paused++
	}
	return func() {
		for _, c := range suspects {
			c.paused--
			c.active = s.now()
			if at, ok := s.deadline(c); ok && !c.finished {
				s.wakeAt(at)
			}
		}
	}
}
