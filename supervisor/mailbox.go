package supervisor

import "sync"

// mailbox is a goroutine's inbox, which never blocks a sender. It is bounded
// by its senders: calls and commands are counted before they are put in.
type mailbox[T any] struct {
	wake chan struct{}

	mu     sync.Mutex
	queue  []T
	closed bool

	// The owner's batch. It is kept here so that a panic loses one message at most.
	batch []T
	read  int
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{wake: make(chan struct{}, 1)} }

// put reports false if the mailbox is closed.
func (m *mailbox[T]) put(message T) bool {
	m.mu.Lock()
	if m.closed {
		m.mu.Unlock()
		return false
	}
	m.queue = append(m.queue, message)
	m.mu.Unlock()
	signal(m.wake)
	return true
}

// next returns the next message, if there is one. Only the owner calls it.
func (m *mailbox[T]) next() (message T, ok bool) {
	if m.read == len(m.batch) {
		m.mu.Lock()
		m.batch, m.queue, m.read = m.queue, m.batch[:0], 0
		m.mu.Unlock()
		if len(m.batch) == 0 {
			return message, false
		}
	}
	message, m.batch[m.read] = m.batch[m.read], message
	m.read++
	return message, true
}

// close refuses further messages. Those already in can still be read.
func (m *mailbox[T]) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
