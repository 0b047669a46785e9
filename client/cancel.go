package client

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/text"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxCancelSenders is how many cancellations are on their way at once.
	maxCancelSenders = 32
	// maxCancelsWaiting is reached only by a server that has long taken none.
	maxCancelsWaiting = 1 << 16
	// maxReasonBytes bounds a reason that is passed on.
	maxReasonBytes = 256
)

// canceller tells the server of the requests that nobody waits for.
type canceller struct {
	core    *core
	waiting *queue.Queue[wire.Cancellation]

	mu      sync.Mutex // orders a new cancellation and the end of a sender
	senders int
}

// cancel does not block.
func (c *canceller) cancel(call *Call) {
	cancellation := wire.Cancellation{RequestID: encode(call.request.ID), Reason: "the caller stopped waiting"}
	if cause, ok := errors.AsType[*wire.CancelledError](context.Cause(call.Context)); ok {
		cancellation.Reason = strings.Clone(text.Cut(cause.Reason, maxReasonBytes))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting.Len() < maxCancelsWaiting {
		c.waiting.Put(cancellation)
	}
	if c.senders < maxCancelSenders && c.core.spawn(c.sendAll) {
		c.senders++
	}
}

func (c *canceller) sendAll() {
	for cancellation, ok := c.next(); ok; cancellation, ok = c.next() {
		c.core.post(wire.Message{Method: wire.Cancelled, Params: encode(cancellation)})
	}
}

// next returns a cancellation to send, or else counts its caller as ended.
func (c *canceller) next() (cancellation wire.Cancellation, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cancellation, ok = c.waiting.Take()
	ok = ok && c.core.life.Err() == nil
	if !ok {
		c.senders--
	}
	return cancellation, ok
}
