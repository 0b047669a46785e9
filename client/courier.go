package client

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const (
	maxUndelivered = 64
	// courierWait is how long a reply waits for the callbacks ahead of it.
	courierWait = time.Second
)

// courier runs one call's callbacks in order, away from the goroutine that
// reads the server. It has a goroutine only while it has work.
type courier struct {
	log *zap.Logger

	mu      sync.Mutex
	queue   []func()
	running bool
}

// courier returns c's courier. The caller holds s.mu.
func (s *Session) courier(c *Call) *courier {
	if c.courier == nil {
		c.courier = &courier{log: s.log}
	}
	return c.courier
}

func (c *courier) add(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == maxUndelivered {
		c.queue = slices.Delete(c.queue, 0, 1)
	}
	c.queue = append(c.queue, f)
	if !c.running {
		c.running = true
		go c.run()
	}
}

// last runs f after the queue, or in place of it if a callback is stuck.
func (c *courier) last(f func()) {
	once := sync.OnceFunc(f)
	giveUp := time.AfterFunc(courierWait, func() {
		c.mu.Lock()
		c.queue = nil
		c.mu.Unlock()
		once()
	})
	c.add(func() {
		giveUp.Stop()
		once()
	})
}

func (c *courier) run() {
	for {
		c.mu.Lock()
		if len(c.queue) == 0 {
			c.running = false
			c.mu.Unlock()
			return
		}
		f := c.queue[0]
		c.queue = slices.Delete(c.queue, 0, 1)
		c.mu.Unlock()
		_ = guard.Run(c.log, "a call's callback", f)
	}
}
