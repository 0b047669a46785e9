package client

import (
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxCancelSenders is how many cancellations are on their way at once.
	maxCancelSenders = 32
	// maxCancelsWaiting is reached only by a server that has long taken none.
	maxCancelsWaiting = 1 << 16
)

// canceller tells the server of the requests that nobody waits for.
type canceller struct {
	core    *core
	waiting *queue.Queue[int64] // request ids

	mu      sync.Mutex // orders a new id and the end of a sender
	senders int
}

// cancel does not block.
func (c *canceller) cancel(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting.Len() < maxCancelsWaiting {
		c.waiting.Put(id)
	}
	if c.senders < maxCancelSenders && c.core.spawn(c.sendAll) {
		c.senders++
	}
}

func (c *canceller) sendAll() {
	for id, ok := c.next(); ok; id, ok = c.next() {
		params := encode(wire.Cancellation{RequestID: encode(id), Reason: "the caller stopped waiting"})
		c.core.post(wire.Message{Method: wire.Cancelled, Params: params})
	}
}

// next returns an id to send, or else counts its caller as ended.
func (c *canceller) next() (id int64, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, ok = c.waiting.Take()
	ok = ok && c.core.life.Err() == nil
	if !ok {
		c.senders--
	}
	return id, ok
}
