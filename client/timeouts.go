package client

import (
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// limits are the entry's, unless the call has its own.
func (c *Call) limits(server *config.Server) config.Timeouts {
	limits := server.Timeouts
	if c.Options != nil && c.Options.Timeout > 0 {
		own := min(c.Options.Timeout, never/2) // so that no sum overflows
		limits.Call, limits.Total = own, own
	}
	return limits
}

// deadline returns when c times out, which may be never. The handshake has the start timeout instead.
func (c *Call) deadline(server *config.Server) time.Duration {
	limits := c.limits(server)
	switch {
	case c.isStanding() || c.handshake != nil:
		return never
	case c.Options == nil:
		// Listing is not a tool's work, and must not fall to a short call timeout.
		return c.lastProgress + max(limits.Call, limits.Start)
	case c.openQuestions > 0:
		return c.started + limits.Total
	}
	return min(c.started+limits.Total, c.lastProgress+limits.Call)
}

// checkDeadlines is for when the time limits have changed.
func (p *pendingCalls) checkDeadlines() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.alarm.ringBy(p.core.now())
}

// expire abandons the calls whose time is up.
func (p *pendingCalls) expire() {
	now := p.core.now()
	for _, c := range p.overdue(now) {
		limits := c.limits(p.core.server())
		reason := fmt.Errorf("%w after %v without progress", commands.ErrTimeout, limits.Call)
		if now >= c.started+limits.Total {
			reason = fmt.Errorf("%w after %v in all", commands.ErrTimeout, limits.Total)
		}
		p.abandon(c, reason)
	}
}

// overdue returns the calls whose time is up, and sets the alarm for the others.
func (p *pendingCalls) overdue(now time.Duration) (calls []*Call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.alarm.rangOnTime(now) {
		return nil
	}
	next := never
	for _, c := range p.byID {
		if at := c.deadline(p.core.server()); at <= now {
			calls = append(calls, c)
		} else {
			next = min(next, at)
		}
	}
	p.alarm.ringBy(next)
	return calls
}

// oldestAtWork returns when the oldest call that the server may be working on was sent, or never.
func (p *pendingCalls) oldestAtWork() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := never
	for _, c := range p.byID {
		isWork := !c.isStanding() && c.handshake == nil
		if isWork && c.sent < oldest && !p.core.conn.Unread(c.request) {
			oldest = c.sent
		}
	}
	return oldest
}

// restartTimeoutLocked ends a pause of c's timeout, during which a person or a model was asked.
func (p *pendingCalls) restartTimeoutLocked(c *Call) {
	c.openQuestions--
	c.lastProgress = p.core.now()
	if !c.finished {
		p.alarm.ringBy(c.deadline(p.core.server()))
	}
}
