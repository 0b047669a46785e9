package client

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/queue"
)

const (
	// maxCallbacksWaiting is how far a call's callbacks may fall behind before the oldest is dropped.
	maxCallbacksWaiting = 64
	// callbackWait is how long a reply waits for the callbacks ahead of it.
	callbackWait = time.Second
)

// callbackQueue runs one call's callbacks in order, away from the goroutine that
// reads the server. It has a goroutine only while it has work.
type callbackQueue struct {
	log     *zap.Logger
	waiting *queue.Queue[func()]

	mu      sync.Mutex // orders a new callback and the end of the goroutine
	running bool
}

func (q *callbackQueue) add(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiting.Len() == maxCallbacksWaiting {
		q.waiting.Take()
	}
	q.waiting.Put(f)
	if !q.running {
		q.running = true
		go q.run()
	}
}

// addLast runs f after the other callbacks, or in place of them if one is stuck.
func (q *callbackQueue) addLast(f func()) {
	once := sync.OnceFunc(func() { q.call(f) })
	giveUp := time.AfterFunc(callbackWait, func() {
		q.waiting.Edit(func([]func(), bool) []func() { return nil })
		once()
	})
	q.add(func() {
		giveUp.Stop()
		once()
	})
}

func (q *callbackQueue) run() {
	for f := q.next(); f != nil; f = q.next() {
		q.call(f)
	}
}

func (q *callbackQueue) next() (f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f, q.running = q.waiting.Take()
	return f
}

func (q *callbackQueue) call(f func()) { _ = guard.Run(q.log, "a call's callback", f) }

// queueCallback needs the lock of pendingCalls.
func (c *Call) queueCallback(log *zap.Logger, f func()) {
	if c.callbacks == nil {
		c.callbacks = &callbackQueue{log: log, waiting: queue.New[func()]()}
	}
	c.callbacks.add(f)
}

// noteProgress holds off a call's timeout, and tells its caller.
func (p *pendingCalls) noteProgress(id int64, progress commands.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.byID[id]
	if c == nil || c.Options == nil {
		return
	}
	c.lastProgress = p.core.now()
	if f := c.Options.OnProgress; f != nil {
		c.queueCallback(p.core.log, func() { f(progress) })
	}
}

// noteLog gives a log message to the caller who caused it. It reports false if that is not known.
func (p *pendingCalls) noteLog(via int64, message commands.LogMessage) (hasOwner bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.originLocked(via).owner
	if c != nil && c.Options.OnLog != nil {
		c.queueCallback(p.core.log, func() { c.Options.OnLog(message) })
	}
	return c != nil
}
