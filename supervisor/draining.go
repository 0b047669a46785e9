package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
)

// heldUpNotice explains why a server that is on its way up has not started.
const heldUpNotice = "it starts anew once its old process has finished the calls that it has"

var (
	errHeldUp   = fmt.Errorf("%w: %s; try again later, or restart the server to cut those short", commands.ErrBusy, heldUpNotice)
	errRemoved  = errors.New("the server was removed")
	errReplaced = errors.New("the server was stopped by its host")
)

// drainTimeout is how long calls in flight may go on after their server is told to stop.
type drainTimeout time.Duration

// noLimit leaves calls to their own time limits.
const noLimit drainTimeout = -1

// stop is how and why an instance is stopped.
type stop struct {
	limit  drainTimeout
	reason commands.EndReason
}

// stopTimeout is how long a command that stops a server lets its calls finish.
func (a *actor) stopTimeout() drainTimeout { return drainTimeout(a.server.Timeouts.Stop) }

// heldUp reports whether the present attempt waits for an old process to finish
// its calls. At the limit of concurrent calls a new one would wait for them anyway.
func (a *actor) heldUp() bool {
	waitsForOld := len(a.oldAttempts.hungUp) > 0 || a.predecessors.Load() != nil
	if a.attempt == nil || !waitsForOld {
		return false
	}
	calls := a.callsInFlight()
	return calls > 0 && calls < int64(a.server.Limits.Concurrent)
}

// callsInFlight counts those of its predecessors too.
func (a *actor) callsInFlight() (calls int64) {
	if predecessors := a.predecessors.Load(); predecessors != nil {
		for _, old := range *predecessors {
			calls += old.load.running.Load()
		}
	}
	return calls + a.load.running.Load()
}

// oldAttempts follows the attempts that an actor is done with, until they have stopped.
type oldAttempts struct {
	hungUp []*attempt // by the actor, and so they may still be finishing calls
	ended  []*attempt // by themselves

	// The attempts since the last limit share one context for their draining. So a
	// Restart also hurries a connection that an earlier reload left to drain.
	forced      context.Context // ends when the runtime is closed
	drain       context.Context
	cancelDrain context.CancelCauseFunc
}

func (o *oldAttempts) addHungUp(at *attempt) { o.hungUp = append(o.hungUp, at) }
func (o *oldAttempts) addEnded(at *attempt)  { o.ended = append(o.ended, at) }
func (o *oldAttempts) none() bool            { return len(o.hungUp)+len(o.ended) == 0 }

func (o *oldAttempts) remove(at *attempt) {
	same := func(other *attempt) bool { return other == at }
	o.hungUp, o.ended = slices.DeleteFunc(o.hungUp, same), slices.DeleteFunc(o.ended, same)
}

// drainContext returns the context that will cut a new attempt's draining short.
func (o *oldAttempts) drainContext() context.Context {
	if o.drain == nil {
		o.drain, o.cancelDrain = context.WithCancelCause(o.forced)
	}
	return o.drain
}

// limitDrains ends the draining of all attempts so far after limit. cause is the server's.
func (o *oldAttempts) limitDrains(limit drainTimeout, cause error) {
	if o.drain == nil || limit == noLimit {
		return
	}
	if !errors.Is(cause, commands.ErrClosed) && !errors.Is(cause, errRemoved) && !errors.Is(cause, errSessionEnded) {
		cause = errReplaced
	}
	cancel := o.cancelDrain
	timer := time.AfterFunc(time.Duration(limit), func() { cancel(cause) })
	context.AfterFunc(o.drain, func() { timer.Stop() })
	o.drain = nil
}

func (o *oldAttempts) close() {
	if o.cancelDrain != nil {
		o.cancelDrain(nil)
	}
}
