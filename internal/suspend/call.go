package suspend

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// maxQuestions is how many questions of one call may be open. Further ones are cancelled.
const maxQuestions = 16

// errExited is the error of a call that left through runtime.Goexit.
var errExited = errors.New("the call ended without returning")

// Question is what a call asks. It has its own way to take an answer.
type Question interface {
	// Done is closed once the question is answered, withdrawn or cancelled.
	Done() <-chan struct{}
	// Cancel says that no answer will come. After Done it does nothing.
	Cancel()
}

// Call is a call that [Table.Start] runs.
type Call[T any, Q Question, R any] struct {
	table   *Table[T, Q, R]
	first   Request[T]
	cancel  context.CancelCauseFunc
	waiting atomic.Pointer[T]
	awaited atomic.Bool // a request waits, with or without a Value
	// asked wakes the waiting request when there is a new question.
	asked chan struct{}

	// result and err may be read once done is closed.
	done    chan struct{}
	result  R
	err     error
	dropped bool

	// parked is guarded by the table's lock. It is nil unless the call is parked.
	parked *Parked[T, Q, R]

	mu        sync.Mutex
	ended     bool
	questions []queued[Q] // oldest first
}

// queued keeps a question's Done channel, so that no method of it is called under a lock.
type queued[Q Question] struct {
	question Q
	done     <-chan struct{}
}

func (q queued[Q]) settled() bool {
	select {
	case <-q.done:
		return true
	default:
		return false
	}
}

// Waiting returns the Value of the request that waits for the call, or nil if none does.
func (c *Call[T, Q, R]) Waiting() *T { return c.waiting.Load() }

// Ask has the call parked for q, after its earlier questions. It does not wait
// for the answer. If the call has ended or has 16 open questions, q is cancelled.
func (c *Call[T, Q, R]) Ask(q Q) {
	if !c.enqueue(queued[Q]{q, q.Done()}) {
		q.Cancel()
		return
	}
	select {
	case c.asked <- struct{}{}:
	default:
	}
}

func (c *Call[T, Q, R]) enqueue(q queued[Q]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.questions = slices.DeleteFunc(c.questions, queued[Q].settled)
	if c.ended || len(c.questions) == maxQuestions {
		return false
	}
	c.questions = append(c.questions, q)
	return true
}

// nextQuestion returns the oldest open question. It stays queued until it is settled.
func (c *Call[T, Q, R]) nextQuestion() (q Q, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.questions = slices.DeleteFunc(c.questions, queued[Q].settled)
	if len(c.questions) == 0 {
		return q, false
	}
	return c.questions[0].question, true
}

// cancelQuestions cancels the open questions, and all that are asked later.
func (c *Call[T, Q, R]) cancelQuestions() {
	c.mu.Lock()
	open := c.questions
	c.questions, c.ended = nil, true
	c.mu.Unlock()
	for _, q := range open {
		q.question.Cancel()
	}
}

func (c *Call[T, Q, R]) run(ctx context.Context, f func(context.Context, *Call[T, Q, R]) (R, error)) {
	var resultSize int
	defer func() {
		c.cancel(nil)
		c.cancelQuestions()
		c.table.finish(c, resultSize)
		close(c.done)
	}()
	c.err = errExited
	panicked := guard.Run(c.table.cfg.Log, "the call", func() {
		c.result, c.err = f(ctx, c)
		resultSize = c.table.cfg.ResultSize(c.result, c.err)
	})
	if panicked != nil {
		var none R
		c.result, c.err = none, panicked
	}
	if told, ok := errors.AsType[callerr.Undeliverable](c.err); ok && !c.awaited.Load() {
		told.Undelivered() // nobody may ever come for it
	}
}

// wait returns the call's next step. One request at a time waits.
func (c *Call[T, Q, R]) wait(ctx context.Context, limits Limits) (Step[Q, R], error) {
	for ctx.Err() == nil {
		if q, ok := c.nextQuestion(); ok {
			return c.park(q, limits)
		}
		select {
		case <-c.done:
			return c.lastStep()
		case <-c.asked:
		case <-ctx.Done():
		}
	}
	c.cancel(context.Cause(ctx))
	return c.lastStep()
}

// park parks the call for q. If the table refuses, the call is cancelled.
func (c *Call[T, Q, R]) park(q Q, limits Limits) (Step[Q, R], error) {
	c.waiting.Store(nil)
	c.awaited.Store(false)
	step, err := c.table.park(c, q, limits)
	if errors.Is(err, errEnded) {
		return c.lastStep()
	}
	if err != nil {
		c.cancel(nil)
		<-c.done
	}
	return step, err
}

// lastStep waits for the end of the call.
func (c *Call[T, Q, R]) lastStep() (Step[Q, R], error) {
	<-c.done
	c.waiting.Store(nil)
	c.awaited.Store(false)
	if c.dropped {
		return Step[Q, R]{}, ErrResultDropped
	}
	return Step[Q, R]{Result: c.result, Err: c.err}, nil
}
