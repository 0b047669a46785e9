// Package pace keeps servers that start at once from taking each other's time.
//
// Each start waits for one of a fixed number of turns, and keeps it while it needs the CPU.
// Its time limit begins with its turn, and does not count what it has waited for a core.
package pace

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

const (
	// lookEvery is how often the next in line looks at those that have a turn.
	lookEvery = 5 * time.Millisecond
	// idleLooks is how many times in a row a start must be seen waiting to lose its turn.
	idleLooks = 2
	// longestTurn keeps servers that spin from holding up the rest.
	longestTurn = 5 * time.Second
	// maxStretch bounds a start as a multiple of its time limit, however busy the machine is.
	maxStretch = 4
)

// System tells what process trees are doing. Each is named by its leader's pid.
type System struct {
	// Busy returns those of the trees that want a core now.
	Busy func(trees []int) map[int]bool
	// Starved returns how long a tree has waited for a core so far.
	Starved func(tree int) time.Duration
}

// Pacer gives out turns. It has no goroutine of its own.
type Pacer struct {
	system System
	turns  int
	next   chan struct{} // full while somebody is next in line

	mu      sync.Mutex
	holders map[*Start]bool
}

// New returns a pacer that lets at most turns starts use the CPU at a time.
func New(turns int, system System) *Pacer {
	return &Pacer{system: system, turns: turns, next: make(chan struct{}, 1), holders: map[*Start]bool{}}
}

// Start is one server's start.
type Start struct {
	pacer *Pacer
	began time.Time
	tree  atomic.Int64 // 0 until it is launched
	idle  int          // looks in a row, under the pacer's lock
}

// Begin waits for a turn. The caller must call End, unless there is an error.
func (p *Pacer) Begin(ctx context.Context) (*Start, error) {
	select {
	case p.next <- struct{}{}:
		defer func() { <-p.next }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for {
		if s := p.take(); s != nil {
			return s, nil
		}
		if !backoff.Sleep(ctx, lookEvery) {
			return nil, context.Cause(ctx)
		}
		p.takeBackUnusedTurns()
	}
}

func (p *Pacer) take() *Start {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.holders) >= p.turns {
		return nil
	}
	s := &Start{pacer: p, began: time.Now()}
	p.holders[s] = true
	return s
}

func (p *Pacer) takeBackUnusedTurns() {
	p.mu.Lock()
	defer p.mu.Unlock()
	launched := map[*Start]int{}
	for s := range p.holders {
		if tree := int(s.tree.Load()); tree != 0 {
			launched[s] = tree
		}
	}
	busy := p.system.Busy(slices.Collect(maps.Values(launched)))
	for s, tree := range launched {
		s.idle++
		if busy[tree] {
			s.idle = 0
		}
	}
	maps.DeleteFunc(p.holders, func(s *Start, _ bool) bool { return s.idle >= idleLooks || time.Since(s.began) >= longestTurn })
}

// Launched names the start's process.
func (s *Start) Launched(pid int) { s.tree.Store(int64(pid)) }

// End gives the turn back.
func (s *Start) End() {
	s.pacer.mu.Lock()
	defer s.pacer.mu.Unlock()
	delete(s.pacer.holders, s)
}

// Limit returns a context that ends with cause once the start has had this much time of its own.
func (s *Start) Limit(parent context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		for left := limit; backoff.Sleep(ctx, left); {
			starved := s.pacer.system.Starved(int(s.tree.Load()))
			left = min(limit+starved, maxStretch*limit) - time.Since(s.began)
			if left < lookEvery {
				break
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}
