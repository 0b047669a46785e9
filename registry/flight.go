package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
)

// maxQueuedQuestions is how many questions of one call may wait their turn.
// Further ones are cancelled.
const maxQueuedQuestions = 16

// flight is a call that runs on a goroutine of its own. One party at a time
// attends to it: a Start, a Resume, or the parking.
type flight struct {
	registry    *Registry
	scope, name string
	args        json.RawMessage
	cancel      context.CancelFunc
	questions   chan *commands.Elicitation
	// listener has the options of whoever attends, and is nil in between.
	listener atomic.Pointer[commands.CallOptions]

	done   chan struct{}
	result *commands.Result
	err    error
}

// attend waits until the call ends or asks.
func (r *Registry) attend(ctx context.Context, f *flight) (Outcome, error) {
	for {
		select {
		case <-f.done:
			return Outcome{Result: f.result}, f.err
		case <-ctx.Done():
			f.cancel()
			<-f.done
			if errors.Is(f.err, context.Canceled) && !errors.Is(f.err, ctx.Err()) {
				return Outcome{Result: f.result}, fmt.Errorf("%w: %w", f.err, ctx.Err())
			}
			return Outcome{Result: f.result}, f.err
		case question := <-f.questions:
			select {
			case <-question.Done():
				continue
			default:
			}
			f.listener.Store(nil)
			suspension, err := r.suspended.park(f, question)
			if err != nil {
				f.cancel()
				<-f.done
			}
			return Outcome{Suspended: suspension}, err
		}
	}
}

// intercept is the option that routes a call's questions and reports through f.
func (f *flight) intercept(o *commands.CallOptions) {
	o.OnElicitation = func(question *commands.Elicitation) {
		select {
		case f.questions <- question:
		default:
			question.Cancel()
		}
	}
	o.OnProgress = func(p commands.Progress) {
		if to := f.listener.Load(); to != nil && to.OnProgress != nil {
			to.OnProgress(p)
		}
	}
	if o.OnLog != nil {
		o.OnLog = func(m commands.LogMessage) {
			if to := f.listener.Load(); to != nil && to.OnLog != nil {
				to.OnLog(m)
			}
		}
	}
}
