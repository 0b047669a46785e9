package transport

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/budget"
)

const (
	// parallelBytes is how much the replies that are being read may hold together,
	// beside the oldest. A small compressed reply can be a large one in memory.
	parallelBytes = 32 << 20
	// freeBytes of each reply are not counted, so that a small one never waits.
	freeBytes = 64 << 10
	// largestRead bounds what is read before it is counted.
	largestRead = 256 << 10
)

// readBudget makes the readers of one server's large replies take turns. The
// oldest always proceeds, so that the server's output is always read.
type readBudget struct {
	bytes *budget.Budget

	mu      sync.Mutex
	readers []*meteredBody // those past freeBytes, oldest first
	// freed is closed and replaced when a reader gives its bytes back.
	freed chan struct{}
}

func newReadBudget() *readBudget {
	return &readBudget{bytes: budget.New(parallelBytes, nil), freed: make(chan struct{})}
}

// take counts n bytes for a reader, or else returns a channel that says when to try again.
func (b *readBudget) take(reader *meteredBody, n int) (retry <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.readers, reader) {
		b.readers = append(b.readers, reader)
	}
	if b.readers[0] == reader {
		b.bytes.Force(n)
	} else if !b.bytes.Take(n) {
		return b.freed
	}
	reader.held += n
	return nil
}

func (b *readBudget) release(reader *meteredBody) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readers = slices.DeleteFunc(b.readers, func(other *meteredBody) bool { return other == reader })
	b.bytes.Give(reader.held)
	reader.held = 0
	close(b.freed)
	b.freed = make(chan struct{})
}

// meteredBody reads the body of a response within a readBudget.
type meteredBody struct {
	ctx    context.Context
	body   io.Reader
	budget *readBudget
	read   int // of the present message
	held   int
}

func (m *meteredBody) Read(p []byte) (int, error) {
	n, err := m.body.Read(p[:min(len(p), largestRead)])
	m.read += n
	for m.read > freeBytes && err == nil {
		retry := m.budget.take(m, n)
		if retry == nil {
			break
		}
		select {
		case <-retry:
		case <-m.ctx.Done():
			err = m.ctx.Err()
		}
	}
	return n, err
}

// endMessage gives back the bytes of what has been read.
func (m *meteredBody) endMessage() {
	if m.read > freeBytes {
		m.budget.release(m)
	}
	m.read = 0
}
