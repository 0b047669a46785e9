package commands

import (
	"context"
	"fmt"
	"sync"
)

// McpCommand is anything that can be sent on a runtime's command channel. The
// set is sealed: the constructors of this package make all of its kinds.
type McpCommand interface {
	// Context returns the context that bounds the command.
	Context() context.Context
	// Take reports whether the command is sent for the first time.
	Take() bool
	// Fail replies with err, unless there has been a reply.
	Fail(err error)

	sealed()
}

// Command is a command whose reply is a T, for code that handles any kind.
type Command[T any] interface {
	McpCommand
	Reply() <-chan Reply[T]
	Wait() (T, error)
}

// Reply is the outcome of a command.
type Reply[T any] struct {
	Value T
	Err   error
}

// errUsed does not say "not sent", since the command's one run may well have happened.
var errUsed = fmt.Errorf("%w: a command is sent once and its reply is read once; make a new one for each call", ErrOutcomeUnknown)

// Future is the part of a command that holds its context and its one reply. In
// a command that is written as a literal, the context is context.Background.
type Future[T any] struct {
	ctx context.Context

	mu       sync.Mutex
	reply    chan Reply[T] // made when it is first needed
	taken    bool
	resolved bool
	awaited  bool
	resent   int // further sendings that have not been refused yet
}

func newFuture[T any](ctx context.Context) Future[T] { return Future[T]{ctx: ctx} }

// Context returns the context that bounds the command.
func (f *Future[T]) Context() context.Context {
	if f.ctx == nil {
		return context.Background()
	}
	return f.ctx
}

// Reply returns the channel that gets the reply. It has one slot, so the
// runtime never waits for it to be read.
func (f *Future[T]) Reply() <-chan Reply[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refuseResent()
	return f.slot()
}

// Wait returns the reply to a command that was sent. The end of the command's
// context brings the reply about, so Wait takes none. Once the reply has been
// read, Wait returns an error.
func (f *Future[T]) Wait() (T, error) {
	f.mu.Lock()
	slot := f.slot()
	alreadyRead := f.awaited || (f.resolved && len(slot) == 0)
	f.awaited = true
	f.mu.Unlock()
	if alreadyRead {
		var zero T
		return zero, errUsed
	}
	reply := <-slot
	return reply.Value, reply.Err
}

// Take reports whether the command is sent for the first time. If not, it must
// not be run, and an error follows its reply. Take, Resolve and Fail are for
// whoever takes commands: a runtime, or a test double for one.
func (f *Future[T]) Take() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.taken {
		f.resent++
		f.refuseResent()
		return false
	}
	f.taken = true
	return true
}

// Resolve gives the reply. Only the first reply counts.
func (f *Future[T]) Resolve(value T, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.resolved {
		return
	}
	f.resolved = true
	f.slot() <- Reply[T]{value, err}
	f.refuseResent()
}

// Fail replies with err, unless there has been a reply.
func (f *Future[T]) Fail(err error) {
	var zero T
	f.Resolve(zero, err)
}

// slot returns the reply's channel. The caller holds f.mu.
func (f *Future[T]) slot() chan Reply[T] {
	if f.reply == nil {
		f.reply = make(chan Reply[T], 1)
	}
	return f.reply
}

// refuseResent answers one further sending, once the reply before it has been
// read. The caller holds f.mu.
func (f *Future[T]) refuseResent() {
	if f.resent > 0 && f.resolved && len(f.slot()) == 0 {
		f.resent--
		f.reply <- Reply[T]{Err: errUsed}
	}
}

func (f *Future[T]) sealed() {}
