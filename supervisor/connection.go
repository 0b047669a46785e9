package supervisor

import (
	"context"
	"fmt"

	"github.com/thejerf/suture/v4"

	"github.com/mcpvisor/mcpvisor/internal/queue"
)

// connection is the suture service that holds a server's connection. Each run of
// Serve makes one attempt, and lasts until that has failed or its connection is
// closed. suture then starts Serve again, so two attempts never overlap.
type connection struct {
	actor *shared
	// allowed holds the attempts that the lifecycle has allowed. So it, and not
	// suture, sets the pace: suture's backoff is flat, and shared between siblings.
	allowed *queue.Queue[*attempt]
	// predecessorGone is nil once no removed server of the same name is left.
	predecessorGone <-chan struct{}
	closed          chan struct{}
}

func newConnection(actor *shared, predecessor *actor) *connection {
	c := &connection{actor: actor, allowed: queue.New[*attempt](), closed: make(chan struct{})}
	if predecessor != nil {
		c.predecessorGone = predecessor.gone.done
	}
	return c
}

// String keeps suture from logging the connection's fields.
func (c *connection) String() string { return fmt.Sprintf("connection to server %q", c.actor.name) }

// Serve waits until it may dial, and then connects, follows the server and closes.
func (c *connection) Serve(ctx context.Context) error {
	if c.predecessorGone != nil {
		<-c.predecessorGone
		c.predecessorGone = nil
		c.actor.send(stoppedMsg{})
	}
	next, open := c.allowed.Next(ctx.Done())
	if !open {
		close(c.closed)
		return suture.ErrDoNotRestart
	}
	defer c.actor.send(stoppedMsg{attempt: next})
	defer next.hangUp()
	defer next.closeAfterPanic()
	return next.run()
}

// close returns when the attempts that were allowed have ended.
func (c *connection) close() {
	c.allowed.Close()
	<-c.closed
}

// dial lets the connection make an attempt.
func (a *actor) dial() {
	at := &attempt{
		actor: a.shared, server: a.server, offer: a.offer,
		timeout:    a.life.StartTimeout(a.server.Timeouts.Start),
		onlyToList: a.life.OnlyToList,
		stderr:     &stderrTail{log: a.outputLog, masker: a.masker},
		drain:      a.oldAttempts.drainContext(),
	}
	at.ctx, at.hangUp = context.WithCancel(context.Background())
	a.connection.allowed.Put(at)
	a.attempt = at
}

// hangUp ends the present attempt or connection. The calls in flight, also those
// of earlier connections, have limit to finish.
func (a *actor) hangUp(limit drainTimeout) {
	if at := a.attempt; at != nil {
		at.unhurried.Store(limit == noLimit)
		at.hangUp()
		a.oldAttempts.addHungUp(at)
		a.attempt, a.session = nil, nil
	}
	a.oldAttempts.limitDrains(limit, a.life.Cause)
}

// stopped notes that an old attempt, or with nil the predecessor, is out of the way.
func (a *actor) stopped(at *attempt) {
	wasHeldUp := a.heldUp()
	if at == nil {
		a.predecessor.Store(nil)
	} else {
		a.oldAttempts.remove(at)
	}
	if wasHeldUp && !a.heldUp() {
		a.publish(a.life.State)
	}
	a.replyIfStopped()
}

// replyIfStopped answers those who wait for old processes to be gone.
func (a *actor) replyIfStopped() {
	if len(a.afterStop) > 0 && a.oldAttempts.none() && a.predecessor.Load() == nil {
		a.afterStop.send(a.rt.board.statusOf(a.row), nil)
	}
}
