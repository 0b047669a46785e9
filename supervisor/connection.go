package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/thejerf/suture/v4"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/queue"
)

// connection is the suture service that holds a server's connection. Each run of
// Serve makes one attempt, and lasts until that has failed or its connection is
// closed. suture then starts Serve again, so two attempts never overlap.
type connection struct {
	actor *actorCore
	// allowed holds the attempts that the lifecycle has allowed. So it, and not
	// suture, sets the pace: suture's backoff is flat, and shared between siblings.
	allowed *queue.Queue[*attempt]
	// predecessors are the ended actors of the same server that it still has to wait for.
	predecessors []*actor
	closed       chan struct{}
}

func newConnection(actor *actorCore, predecessors []*actor) *connection {
	return &connection{actor: actor, allowed: queue.New[*attempt](), predecessors: predecessors, closed: make(chan struct{})}
}

// String keeps suture from logging the connection's fields.
func (c *connection) String() string { return fmt.Sprintf("connection to server %q", c.actor.name) }

// Serve waits until it may dial, and then connects, follows the server and closes.
func (c *connection) Serve(ctx context.Context) error {
	if c.predecessors != nil {
		for _, old := range c.predecessors {
			<-old.gone.done
		}
		c.predecessors = nil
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
		actor: a.actorCore, server: a.server, offer: a.offer, instance: &instance{},
		written: a.written, declaration: a.declaration,
		personal: a.perUser || (a.server.Command != "" && a.rt.onExec != nil), ownFolders: a.ownFolders,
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
// of earlier connections, have how.limit to finish.
func (a *actor) hangUp(how stop) {
	if a.peer != nil {
		a.noteEnd(how.reason, nil)
	}
	if at := a.attempt; at != nil {
		at.unhurried.Store(how.limit == noLimit)
		at.hangUp()
		a.oldAttempts.addHungUp(at)
		a.attempt, a.peer = nil, nil
	}
	a.oldAttempts.limitDrains(how.limit, a.life.Cause)
}

// noteEnd records the end of the present instance. With no reason, the lifecycle has ended it by itself.
func (a *actor) noteEnd(reason commands.EndReason, exit *commands.Exit) {
	switch {
	case reason != "":
	case a.life.Retired:
		reason = commands.EndedByHost
	default:
		reason = commands.EndedByIdleness
		a.attempt.instance.idledOut.Store(true)
	}
	a.last.end = &commands.End{Instance: a.last.instance, Time: time.Now(), Reason: reason, Exit: exit}
}

// stopped notes that an old attempt, or with nil every predecessor, is out of the way.
func (a *actor) stopped(at *attempt) {
	wasHeldUp := a.heldUp()
	if at == nil {
		a.predecessors.Store(nil)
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
	if len(a.afterStop) > 0 && a.oldAttempts.none() && a.predecessors.Load() == nil {
		a.afterStop.send(a.rt.board.statusOf(a.row), nil)
	}
}
