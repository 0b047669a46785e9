package proc

import (
	"context"
	"errors"
	"io/fs"
	"sync"
)

// hostCensus is shared so that 500 trees that stop at once read /proc a few times, not 500.
var hostCensus census

// census finds the marked processes that are outside the sessions of the host's trees.
type census struct {
	mu       sync.Mutex
	scanning bool
	next     *scan // the one that has not begun, if anybody waits for it

	// unmarked holds the session of each process that had no mark at the last
	// scan, so that its environment is read only once. The scanning goroutine owns it.
	unmarked map[int]int
}

type scan struct {
	done  chan struct{}
	found map[mark][]int
}

// detached returns the pids that bear each mark, zombies included, from a scan
// that began after the call. The result is shared, and is nil if ctx ends first.
func (c *census) detached(ctx context.Context) map[mark][]int {
	c.mu.Lock()
	if c.next == nil {
		c.next = &scan{done: make(chan struct{})}
	}
	s := c.next
	if !c.scanning {
		c.scanning = true
		// Apart from the caller, because reading a process that is stuck in the kernel can block.
		go c.serve()
	}
	c.mu.Unlock()
	if !await(ctx, s.done) {
		return nil
	}
	return s.found
}

func (c *census) serve() {
	for s := c.takeNext(); s != nil; s = c.takeNext() {
		s.found = c.scan()
		close(s.done)
	}
}

func (c *census) takeNext() *scan {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.next
	c.next, c.scanning = nil, s != nil
	return s
}

func (c *census) scan() map[mark][]int {
	sessions, _ := hostGuard.trees()
	found := map[mark][]int{}
	unmarked := make(map[int]int, len(c.unmarked))
	eachProcess(func(pid, sid int) {
		// The kernel's own threads have no session.
		if sid == 0 || sessions[sid] {
			return
		}
		// The stamp is read each time, in case the id has a new owner.
		stamp := stampOf(pid)
		if stamp == 0 && c.unmarked[pid] == sid {
			unmarked[pid] = sid
			return
		}
		environ, err := environOf(pid)
		marks := marksIn(environ, stamp)
		for _, m := range marks {
			found[m] = append(found[m], pid)
		}
		if len(marks) == 0 && (err == nil || errors.Is(err, fs.ErrPermission)) {
			unmarked[pid] = sid
		}
	})
	c.unmarked = unmarked
	return found
}
