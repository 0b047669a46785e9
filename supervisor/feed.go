package supervisor

import (
	"context"
	"slices"
	"sync"
)

const (
	// feedBacklog is how far a reader may fall behind before it misses anything.
	feedBacklog = 256
	// feedBuffer holds a closing runtime's last words for a reader who is not waiting just then.
	feedBuffer = 16
)

// feed fans values out to watchers, and never waits for one. When a watcher's
// backlog is full it is cut to the latest value of each key, and to feedBacklog
// passing values: those, such as events, that are not a present state.
type feed[T any] struct {
	// mark records in a value how many were dropped before it. It may be nil.
	mark func(value *T, missed int)

	mu       sync.Mutex
	watchers map[*watcher[T]]context.CancelFunc
	closed   bool
	running  sync.WaitGroup
}

type watcher[T any] struct {
	wake    chan struct{}
	backlog []posting[T] // guarded by the feed's lock
	limit   int
}

type posting[T any] struct {
	key     string // empty if nothing supersedes it
	value   T
	passing bool
	missed  int
}

// watch returns a channel that starts with present, and is closed when ctx or the feed ends.
func (f *feed[T]) watch(ctx context.Context, present []posting[T]) <-chan T {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		out := make(chan T, len(present))
		for _, p := range present {
			out <- p.value
		}
		close(out)
		return out
	}
	w := &watcher[T]{wake: make(chan struct{}, 1), backlog: present, limit: len(present) + feedBacklog}
	ctx, cancel := context.WithCancel(ctx)
	if f.watchers == nil {
		f.watchers = map[*watcher[T]]context.CancelFunc{}
	}
	f.watchers[w] = cancel
	out := make(chan T, feedBuffer)
	f.running.Go(func() {
		f.deliver(ctx, w, out)
		cancel()
		f.mu.Lock()
		delete(f.watchers, w)
		f.mu.Unlock()
		close(out)
	})
	return out
}

func (f *feed[T]) deliver(ctx context.Context, w *watcher[T], out chan<- T) {
	for ended := false; ; {
		value, ok := f.next(w)
		switch {
		case !ok && ended:
			return
		case !ok:
			select {
			case <-w.wake:
			case <-ctx.Done():
				ended = true
			}
		case len(out) < cap(out):
			out <- value
		default:
			select {
			case out <- value:
			case <-ctx.Done():
				return
			}
		}
	}
}

func (f *feed[T]) next(w *watcher[T]) (value T, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(w.backlog) == 0 {
		return value, false
	}
	p := w.backlog[0]
	w.backlog[0], w.backlog = posting[T]{}, w.backlog[1:]
	if f.mark != nil {
		f.mark(&p.value, p.missed)
	}
	return p.value, true
}

func (f *feed[T]) watched() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.watchers) > 0
}

func (f *feed[T]) publish(key string, value T, passing bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for w := range f.watchers {
		if w.backlog = append(w.backlog, posting[T]{key: key, value: value, passing: passing}); len(w.backlog) > w.limit {
			w.backlog = compact(w.backlog)
			w.limit = 2*len(w.backlog) + feedBacklog
		}
		signal(w.wake)
	}
}

func compact[T any](backlog []posting[T]) []posting[T] {
	var kept []posting[T] // newest first
	place := map[string]int{}
	passing, oldestPassing := 0, 0
	for _, p := range slices.Backward(backlog) {
		i, superseded := place[p.key]
		if superseded = superseded && p.key != ""; !superseded && p.passing && passing == feedBacklog {
			i, superseded = oldestPassing, true
		}
		if superseded {
			kept[i].missed += 1 + p.missed
			continue
		}
		if p.passing {
			passing, oldestPassing = passing+1, len(kept)
		}
		place[p.key] = len(kept)
		kept = append(kept, p)
	}
	slices.Reverse(kept)
	return kept
}

func (f *feed[T]) close() {
	f.mu.Lock()
	f.closed = true
	for _, cancel := range f.watchers {
		cancel()
	}
	f.mu.Unlock()
	f.running.Wait()
}
