package suspend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// The table's own errors. Those of a call are in [Step.Err].
var (
	// ErrNotStarted comes with ErrClosed or ErrNoRoom if the call never ran.
	// Without it, these two and ErrTooMany mean that the call ran up to its
	// question, and was cancelled there.
	ErrNotStarted = errors.New("the call was not started")
	ErrClosed     = errors.New("no more calls are taken")
	ErrTooMany    = errors.New("too many calls are waiting for an answer")
	ErrNoRoom     = errors.New("the calls that are waiting for an answer hold too much memory")
	// ErrUnknownToken does not say which of its causes applies, so that one
	// owner learns nothing of another's tokens.
	ErrUnknownToken = errors.New("the token is unknown, used, expired or for another call")
	// ErrResultDropped means that the call ran to its end while it was parked.
	ErrResultDropped = errors.New("the call ended while it waited for an answer, and there was no room to keep its result")
)

// Config configures a [Table] of questions Q and results R.
type Config[Q Question, R any] struct {
	// TTL is how long a call stays parked. It is required.
	TTL time.Duration
	// MaxOpen limits the open questions of all owners together. Zero is no limit.
	MaxOpen int
	// QuestionSize and ResultSize return the bytes that a value holds. They are required.
	QuestionSize func(Q) int
	ResultSize   func(R, error) int
	// OnOpen, if set, gets +1 before a call is parked, and -1 when it has been
	// resumed or abandoned or has ended. A drain waits for the sum to be zero.
	OnOpen func(owner string, delta int)
	// Go, if set, starts each call on a goroutine, in place of a go statement.
	Go func(call func())
	// Log, if set, gets the stack of a call that panicked.
	Log *zap.Logger
}

// Request is one that starts or resumes a call. T is the caller's own account of it.
type Request[T any] struct {
	// Owner is who makes the request, and Subject is what is called.
	Owner, Subject string
	// Limits apply if the call is parked while this request waits.
	Limits Limits
	// Size is the bytes of its first request that a call holds. Resume ignores it.
	Size  int
	Value *T
}

// Step is where a call stands. If Token is empty it has ended, with Result and Err.
type Step[Q Question, R any] struct {
	Result R
	Err    error

	Token    string
	Question Q
	Expires  time.Time
}

// Table runs calls, and holds those that are parked. It is safe for concurrent use.
type Table[T any, Q Question, R any] struct {
	cfg Config[Q, R]
	// goroutines counts the running calls and the timers that may still fire.
	goroutines sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	running map[*Call[T, Q, R]]struct{}
	parked  map[string]*Parked[T, Q, R] // by token
	usage   usage
}

// New returns an empty table.
func New[T any, Q Question, R any](cfg Config[Q, R]) *Table[T, Q, R] {
	if cfg.Log == nil {
		cfg.Log = zap.NewNop()
	}
	if cfg.Go == nil {
		cfg.Go = func(call func()) { go call() }
	}
	if cfg.OnOpen == nil {
		cfg.OnOpen = func(string, int) {}
	}
	return &Table[T, Q, R]{
		cfg:     cfg,
		running: map[*Call[T, Q, R]]struct{}{},
		parked:  map[string]*Parked[T, Q, R]{},
		usage:   usage{maxOpen: cfg.MaxOpen, owners: map[string]ownerUsage{}},
	}
}

// Start runs a call, and waits until it ends or is parked. If ctx ends first,
// the call is cancelled, and the Step has what it then returned.
func (t *Table[T, Q, R]) Start(ctx context.Context, req Request[T], run func(context.Context, *Call[T, Q, R]) (R, error)) (Step[Q, R], error) {
	callCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	c := &Call[T, Q, R]{
		table:  t,
		first:  req,
		cancel: cancel,
		asked:  make(chan struct{}, 1),
		done:   make(chan struct{}),
	}
	if err := t.add(c); err != nil {
		cancel(nil)
		return Step[Q, R]{}, fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	c.waiting.Store(req.Value)
	c.awaited.Store(true)
	t.cfg.Go(func() {
		defer t.goroutines.Done()
		c.run(callCtx, run)
	})
	return c.wait(ctx, req.Limits)
}

// add counts c as running, unless it is refused.
func (t *Table[T, Q, R]) add(c *Call[T, Q, R]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return ErrClosed
	}
	if t.usage.full(c.first.Owner, c.first.Limits) {
		return ErrNoRoom
	}
	t.running[c] = struct{}{}
	t.goroutines.Add(1)
	return nil
}

// Find returns the call that is parked with token, if it has that owner and
// subject. It does not spend the token. Its only error is [ErrUnknownToken].
func (t *Table[T, Q, R]) Find(owner, subject, token string) (*Parked[T, Q, R], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.parked[token]
	if p == nil || p.call.first.Owner != owner || p.call.first.Subject != subject {
		return nil, ErrUnknownToken
	}
	return p, nil
}

// Close cancels every call, waits for them, and refuses further ones. It can be repeated.
func (t *Table[T, Q, R]) Close() {
	t.mu.Lock()
	t.closed = true
	running := slices.Collect(maps.Keys(t.running))
	parked := slices.Collect(maps.Values(t.parked))
	t.mu.Unlock()

	for _, p := range parked {
		p.Abandon()
	}
	for _, c := range running {
		c.cancel(nil)
	}
	t.goroutines.Wait()
}
