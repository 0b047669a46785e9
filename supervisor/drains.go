package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// heldUpNotice explains why a server that is on its way up has not started.
const heldUpNotice = "it starts anew once its old process has finished the calls that it has"

var errHeldUp = fmt.Errorf("%w: %s; try again later, or restart the server to cut those short", commands.ErrBusy, heldUpNotice)

// heldUp reports whether the present attempt waits for an old process to finish
// its calls. At the limit of concurrent calls a new one would wait for them anyway.
func (a *actor) heldUp() bool {
	if a.link == nil || a.link.hasTurn() {
		return false
	}
	calls := a.callsInFlight()
	return calls > 0 && calls < int64(a.server.Limits.Concurrent)
}

// callsInFlight counts those of removed servers of the same name too.
func (a *actor) callsInFlight() (calls int64) {
	for ; a != nil; a = a.predecessor.Load() {
		calls += a.running.Load()
	}
	return calls
}

// patience is how long calls in flight may go on after their server is told to stop.
type patience time.Duration

// untilDone leaves calls to their own time limits.
const untilDone patience = -1

// drains hands out the contexts that cut draining short. The links that were
// dialled since the last limit share one, so a Restart also hurries a link that
// an earlier reload left to drain.
type drains struct {
	parent context.Context
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (d *drains) current() context.Context {
	if d.ctx == nil {
		d.ctx, d.cancel = context.WithCancelCause(d.parent)
	}
	return d.ctx
}

// limit ends the draining of all links so far after p.
func (d *drains) limit(p patience, cause error) {
	if d.ctx == nil || p == untilDone {
		return
	}
	cancel := d.cancel
	timer := time.AfterFunc(time.Duration(p), func() { cancel(cause) })
	context.AfterFunc(d.ctx, func() { timer.Stop() })
	d.ctx = nil
}

func (d *drains) close() {
	if d.cancel != nil {
		d.cancel(nil)
	}
}
