// Package queue is the one queue between goroutines whose senders must never wait.
//
// It has no limit of its own, because each user has another rule for overflow:
// refuse the newest, drop the oldest, or keep the latest of each kind. A user
// either counts before it puts, or applies its rule in [Queue.Edit].
package queue

import "sync"

// Queue is first in, first out. It is safe for any number of senders and one reader.
type Queue[T any] struct {
	ready chan struct{}

	mu     sync.Mutex
	items  []T // those before head have been taken
	head   int
	closed bool
}

// New returns an empty queue.
func New[T any]() *Queue[T] { return &Queue[T]{ready: make(chan struct{}, 1)} }

// Put adds an item. It reports false, and adds nothing, if the queue is closed.
func (q *Queue[T]) Put(item T) bool {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return false
	}
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		q.reclaim()
	}
	q.items = append(q.items, item)
	q.mu.Unlock()
	q.wake()
	return true
}

// Edit replaces the waiting items, oldest first, with what change makes of them.
// change runs under the queue's lock, so it can also keep counts that go with
// the items. It runs on a closed queue too, and is told so.
func (q *Queue[T]) Edit(change func(waiting []T, closed bool) []T) {
	q.mu.Lock()
	q.reclaim()
	q.items = change(q.items, q.closed)
	waiting := len(q.items)
	q.mu.Unlock()
	if waiting > 0 {
		q.wake()
	}
}

// Take removes and returns the oldest item, if there is one. It does not wait.
func (q *Queue[T]) Take() (item T, ok bool) {
	item, ok, _ = q.take()
	return item, ok
}

func (q *Queue[T]) take() (item T, ok, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.head == len(q.items) {
		return item, false, q.closed
	}
	item, q.items[q.head] = q.items[q.head], item
	q.head++
	if q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
	}
	return item, true, q.closed
}

// Next is Take that waits. It reports false once the queue is closed and empty,
// or when it is empty and stop is closed. stop may be nil.
func (q *Queue[T]) Next(stop <-chan struct{}) (item T, ok bool) {
	for {
		item, ok, closed := q.take()
		if ok || closed {
			return item, ok
		}
		if stop == nil {
			<-q.ready
			continue
		}
		select {
		case <-q.ready:
		case <-stop:
			return q.Take()
		}
	}
}

// Ready is for a reader that also waits for other things. It gets a value after
// an item is added or the queue is closed, and sometimes needlessly. The reader
// must then Take until there is nothing.
func (q *Queue[T]) Ready() <-chan struct{} { return q.ready }

// Len returns how many items wait.
func (q *Queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.items) - q.head
}

// Close refuses further items. Those that wait can still be taken.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.wake()
}

// Closed reports whether Close has been called.
func (q *Queue[T]) Closed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed
}

// reclaim moves the waiting items to the front, over those that have been taken.
func (q *Queue[T]) reclaim() {
	if q.head == 0 {
		return
	}
	n := copy(q.items, q.items[q.head:])
	clear(q.items[n:])
	q.items, q.head = q.items[:n], 0
}

func (q *Queue[T]) wake() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}
