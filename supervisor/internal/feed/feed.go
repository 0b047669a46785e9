// Package feed fans values out to watchers, and never waits for one.
//
// A watcher that keeps up gets every value, in order. For one that falls behind,
// a value can push out only older ones of its own key or group, so a loud source
// costs the others nothing.
package feed

import (
	"context"
	"sync"
)

// channelBuffer holds a closing feed's last values for a reader who is not waiting just then.
const channelBuffer = 16

// Post is a value, and what may become of it in the backlog of a slow reader.
type Post[T any] struct {
	Value T
	// Key, if set, lets a later post with the same key stand for this one.
	Key string
	// Group, if set, lets this post be dropped when the group has too many later ones.
	Group string
	// Size is about how many bytes Value holds, if that can be many.
	Size int

	missed int // how many dropped posts this one stands for
}

// Feed is safe for concurrent use. Its zero value is ready.
type Feed[T any] struct {
	// MarkMissed, if set, records in a value how many were dropped before it.
	MarkMissed func(value *T, missed int)

	mu       sync.Mutex
	watchers map[*backlog[T]]context.CancelFunc
	closed   bool
	running  sync.WaitGroup
}

// Watch returns a channel that starts with present, and is closed when ctx or the feed ends.
func (f *Feed[T]) Watch(ctx context.Context, present []Post[T]) <-chan T {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		out := make(chan T, len(present))
		for _, post := range present {
			out <- post.Value
		}
		close(out)
		return out
	}

	waiting := newBacklog(present)
	ctx, cancel := context.WithCancel(ctx)
	if f.watchers == nil {
		f.watchers = map[*backlog[T]]context.CancelFunc{}
	}
	f.watchers[waiting] = cancel
	out := make(chan T, channelBuffer)
	f.running.Go(func() {
		f.deliver(ctx, waiting, out)
		cancel()
		f.mu.Lock()
		delete(f.watchers, waiting)
		f.mu.Unlock()
		close(out)
	})
	return out
}

// deliver moves posts to out. Once ctx has ended, it moves only those that fit.
func (f *Feed[T]) deliver(ctx context.Context, waiting *backlog[T], out chan<- T) {
	for {
		post, ok := waiting.next(ctx.Done())
		if !ok {
			return
		}
		if f.MarkMissed != nil {
			f.MarkMissed(&post.Value, post.missed)
		}
		if len(out) < cap(out) {
			out <- post.Value
			continue
		}
		select {
		case out <- post.Value:
		case <-ctx.Done():
			return
		}
	}
}

// Watched reports whether there is a watcher, so that a costly value need not be made for nobody.
func (f *Feed[T]) Watched() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.watchers) > 0
}

// Publish gives every watcher a post.
func (f *Feed[T]) Publish(post Post[T]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for waiting := range f.watchers {
		waiting.add(post)
	}
}

// Close ends all watches, and returns when their goroutines have.
func (f *Feed[T]) Close() {
	f.mu.Lock()
	f.closed = true
	for _, cancel := range f.watchers {
		cancel()
	}
	f.mu.Unlock()
	f.running.Wait()
}
