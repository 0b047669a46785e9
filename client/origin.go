package client

import (
	"cmp"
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

// abandonedCalls is oldest first.
type abandonedCalls []abandonedCall

func (list *abandonedCalls) add(c *Call, now, callTimeout time.Duration) {
	if c.Options == nil {
		return
	}
	calls := list.current(now)
	if len(calls) == maxAbandoned {
		calls = slices.Delete(calls, 0, 1)
		calls[0].id, calls[0].caller = -1, ""
	}
	calls = append(calls, abandonedCall{id: c.request.ID, caller: c.Options.Caller, until: now + callTimeout})
	*list = calls
}

// current drops the calls that would have timed out, and returns the rest.
func (list *abandonedCalls) current(now time.Duration) abandonedCalls {
	*list = slices.DeleteFunc(*list, func(a abandonedCall) bool { return a.until < now })
	return *list
}

// noteLateReply forgets an abandoned call that the server has answered.
func (p *pendingCalls) noteLateReply(id int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.abandoned = slices.DeleteFunc(p.abandoned, func(a abandonedCall) bool { return a.id == id })
}

// origin is what is known of the cause of a server's message.
type origin struct {
	// candidates are the calls in flight that may have caused it.
	candidates []*Call
	// owner is one of them, if no other caller can have.
	owner *Call
	// causeEnded says that only calls that have ended can have.
	causeEnded bool
}

func causedBy(c *Call) origin { return origin{candidates: []*Call{c}, owner: c} }

// originLocked finds the origin of a message. via is the request that the transport ties it to, or 0.
func (p *pendingCalls) originLocked(via int64) origin {
	if via != 0 {
		c := p.byID[via]
		if c == nil || c.Options == nil {
			return origin{causeEnded: c == nil}
		}
		return causedBy(c)
	}
	var o origin
	for _, c := range p.byID {
		if c.Options != nil {
			o.candidates = append(o.candidates, c)
		}
	}
	abandoned := p.abandoned.current(p.core.now())
	if len(o.candidates) == 0 {
		return origin{causeEnded: len(abandoned) > 0}
	}
	newest := slices.MaxFunc(o.candidates, func(a, b *Call) int { return cmp.Compare(a.request.ID, b.request.ID) })
	isOther := func(caller string) bool { return caller == "" || caller != newest.Options.Caller }
	otherInFlight := slices.ContainsFunc(o.candidates, func(c *Call) bool { return c != newest && isOther(c.Options.Caller) })
	otherAbandoned := slices.ContainsFunc(abandoned, func(a abandonedCall) bool { return isOther(a.caller) })
	if !otherInFlight && !otherAbandoned {
		o.owner = newest
	}
	return o
}

// tie finds the calls that may have caused a server's request, and pauses their timeouts until untie.
func (p *pendingCalls) tie(request *serverRequest, via int64) origin {
	p.mu.Lock()
	defer p.mu.Unlock()
	from := p.originLocked(via)
	request.liveCauses = len(from.candidates)
	for _, c := range from.candidates {
		c.openQuestions++
		c.caused = append(c.caused, request)
	}
	return from
}

func (p *pendingCalls) untie(request *serverRequest, from origin) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range from.candidates {
		c.caused = slices.DeleteFunc(c.caused, func(other *serverRequest) bool { return other == request })
		p.restartTimeoutLocked(c)
	}
}
