package commands

import (
	"context"
	"sync/atomic"
)

// McpCommand is anything that can be sent on a runtime's command channel. The
// set is sealed: the constructors of this package make all of its kinds.
type McpCommand interface {
	// Context returns the context that bounds the command.
	Context() context.Context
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

// Future is the part of a command that holds its context and its one reply.
type Future[T any] struct {
	ctx      context.Context
	reply    chan Reply[T]
	resolved atomic.Bool
}

func newFuture[T any](ctx context.Context) Future[T] {
	if ctx == nil {
		ctx = context.Background()
	}
	return Future[T]{ctx: ctx, reply: make(chan Reply[T], 1)}
}

// Context returns the context that bounds the command.
func (f *Future[T]) Context() context.Context { return f.ctx }

// Reply returns the channel that gets the reply. It has one slot, so the
// runtime never waits for it to be read.
func (f *Future[T]) Reply() <-chan Reply[T] { return f.reply }

// Wait returns the reply to a command that was sent. The end of the command's
// context brings the reply about, so Wait takes none.
func (f *Future[T]) Wait() (T, error) {
	r := <-f.reply
	return r.Value, r.Err
}

// Resolve gives the reply. It is for whoever takes commands: a runtime, or a
// test double for one. Only the first reply counts.
func (f *Future[T]) Resolve(value T, err error) {
	if f.resolved.CompareAndSwap(false, true) {
		f.reply <- Reply[T]{value, err}
	}
}

// Fail replies with err, unless there has been a reply.
func (f *Future[T]) Fail(err error) {
	var zero T
	f.Resolve(zero, err)
}

func (f *Future[T]) sealed() {}
