package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/transport"
)

// pendingCalls holds the calls that await a reply, and gives each exactly one outcome.
//
// Its lock is taken before the prober's. No code of the host runs under it.
type pendingCalls struct {
	core      *core
	prober    *prober
	canceller canceller

	mu        sync.Mutex
	byID      map[int64]*Call // by the id of their latest request
	standing  int             // how many of them are standing calls
	abandoned abandonedCalls
	alarm     alarm         // for the earliest deadline
	drained   chan struct{} // closed when no call is left, if anyone waits for that
	closed    bool
}

func newPendingCalls(c *core) *pendingCalls {
	p := &pendingCalls{core: c, byID: map[int64]*Call{}, canceller: canceller{core: c, waiting: queue.New[wire.Cancellation]()}}
	p.alarm = alarm{core: c, ring: p.expire}
	return p
}

func (p *pendingCalls) start(c *Call) {
	err := c.prepare(p.core)
	if err == nil {
		err = p.add(c)
	}
	if err != nil {
		p.deliver(c, nil, callerr.NotSent(err))
	}
}

func (p *pendingCalls) do(c *Call) (result json.RawMessage, err error) {
	done := make(chan struct{})
	c.Done = func(r json.RawMessage, e error) {
		result, err = r, e
		close(done)
	}
	p.start(c)
	<-done
	return result, err
}

// add sends the first round of c.
func (p *pendingCalls) add(c *Call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.core.isLost() {
		return p.core.unavailable()
	}
	c.started = p.core.now()
	if c.isStanding() {
		p.standing++
	}
	p.sendLocked(c, &c.first, c.firstInput)
	if c.Context.Done() != nil {
		c.unwatch = context.AfterFunc(c.Context, func() {
			p.core.contain(func() { p.abandon(c, c.Context.Err()) })
		})
	}
	return nil
}

// sendLocked sends one round of c as r. That happens under the lock, so that a
// call that is abandoned as not sent cannot go out afterwards.
func (p *pendingCalls) sendLocked(c *Call, r *transport.Request, input []byte) {
	id, agreed := p.core.lastID.Add(1), p.core.protocol()
	if c.session != "" {
		// Whoever opened a borrowed session may still use it, and counts ids as we do.
		const above, span = 1 << 40, 1 << 50
		id = above + rand.Int64N(span)
	}
	*r = transport.Request{
		ID: id, Method: c.Method, Params: agreed.params(c, id, input),
		Version: agreed.version, Name: c.name, Header: c.header, Caller: c.Context, Session: c.session,
		Harmless: c.Tool == nil && c.Options == nil,
	}
	if c.handshake != nil {
		r.Version, r.Caller = c.handshake.version, nil
	}
	c.request, c.sent = r, p.core.now()
	c.lastProgress = c.sent
	p.byID[id] = c
	r.MoreMayFollow = p.inFlightLocked() > 1
	p.core.conn.Send(r)
	p.alarm.ringBy(c.deadline(p.core.server()))
}

// inFlightLocked counts the calls that are not standing.
func (p *pendingCalls) inFlightLocked() int { return len(p.byID) - p.standing }

func (p *pendingCalls) inFlight() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inFlightLocked()
}

// find returns the call that awaits the reply to a request, or nil.
func (p *pendingCalls) find(id int64) *Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byID[id]
	if c == nil || c.isBetweenRounds() {
		return nil
	}
	return c
}

// finish gives c its outcome, unless it has one.
func (p *pendingCalls) finish(c *Call, result json.RawMessage, err error) {
	if p.remove(c) {
		p.deliver(c, result, err)
	}
}

// remove takes c out, and reports whether it was still there. The caller then owes c its outcome.
func (p *pendingCalls) remove(c *Call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.removeLocked(c)
}

func (p *pendingCalls) removeLocked(c *Call) bool {
	if c.finished {
		return false
	}
	c.finished = true
	delete(p.byID, c.request.ID)
	if c.isStanding() {
		p.standing--
	}
	if c.unwatch != nil {
		c.unwatch()
	}
	if c.isBetweenRounds() {
		c.stopGathering()
	}
	for _, request := range c.caused {
		request.causeEnded()
	}
	p.noteDrainedLocked()
	return true
}

// deliver gives a call that is not pending its outcome, behind any progress.
func (p *pendingCalls) deliver(c *Call, result json.RawMessage, err error) {
	if c.callbacks != nil {
		c.callbacks.addLast(func() { c.Done(result, err) })
		return
	}
	_ = guard.Run(p.core.log, "a call's Done", func() { c.Done(result, err) })
}

// abandon gives up on c, and tells the server if it may be working on it.
func (p *pendingCalls) abandon(c *Call, reason error) {
	if outcome := p.recall(c, reason); outcome != nil {
		p.deliver(c, nil, outcome)
	}
}

// recall removes c and returns the error that it is owed, or nil if it has its outcome.
func (p *pendingCalls) recall(c *Call, reason error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.removeLocked(c) || c.Started != nil {
		return nil
	}
	serverHasIt := !c.isBetweenRounds() && p.core.conn.Recall(c.request)
	if serverHasIt && c.handshake == nil { // the handshake cannot be cancelled
		p.cancelLocked(c, reason)
	}
	if serverHasIt || c.rounds > 0 {
		return callerr.OutcomeUnknown(reason)
	}
	return callerr.NotSent(reason)
}

// cancelLocked deals with a request that the server has and nobody waits for.
func (p *pendingCalls) cancelLocked(c *Call, reason error) {
	p.canceller.cancel(c)
	if c.isStanding() {
		return
	}
	p.abandoned.add(c, p.core.now(), c.limits(p.core.server()).Call)
	if !p.core.conn.Unread(c.request) {
		p.prober.noteAbandoned(c.sent)
	}
	if errors.Is(reason, context.DeadlineExceeded) {
		p.prober.probeNow()
	}
}

// fail ends the call whose request will get no reply. The id is 0 if the transport cannot tell which.
func (p *pendingCalls) fail(id int64, reason error) {
	if c, outcome := p.removeFailed(id, reason); c != nil {
		p.deliver(c, nil, outcome)
	}
}

func (p *pendingCalls) removeFailed(id int64, reason error) (*Call, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byID[id]
	if id == 0 {
		c = p.onlyCallLocked()
	}
	if c == nil || c.isBetweenRounds() {
		return nil, nil
	}
	p.removeLocked(c)
	switch {
	case !errors.Is(reason, commands.ErrNotSent):
		p.abandoned.add(c, p.core.now(), c.limits(p.core.server()).Call)
		return c, callerr.OutcomeUnknown(reason)
	case c.rounds > 0:
		return c, callerr.OutcomeUnknown(fmt.Errorf("a later round was %w", reason))
	}
	return c, reason
}

// onlyCallLocked returns the only call that a reply can be to, if there is just one.
func (p *pendingCalls) onlyCallLocked() (only *Call) {
	if len(p.abandoned.current(p.core.now())) > 0 {
		return nil
	}
	for _, c := range p.byID {
		if c.isSubscription() || c.isBetweenRounds() {
			continue
		}
		if only != nil {
			return nil
		}
		only = c
	}
	return only
}

// whenDrained returns a channel that is closed when no call is in flight.
func (p *pendingCalls) whenDrained() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.drained == nil {
		p.drained = make(chan struct{})
	}
	drained := p.drained
	p.noteDrainedLocked()
	return drained
}

func (p *pendingCalls) noteDrainedLocked() {
	if p.drained != nil && p.inFlightLocked() == 0 {
		close(p.drained)
		p.drained = nil
	}
}

// close refuses further calls and rounds, and returns the calls that are pending.
func (p *pendingCalls) close() []*Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.alarm.stop()
	p.keepSessionForTasksLocked(errors.Is(context.Cause(p.core.usable), commands.ErrClosed))
	return slices.Collect(maps.Values(p.byID))
}
