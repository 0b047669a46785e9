package supervisor

import (
	"context"
	"time"
)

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
