package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/feed"
)

// board is what the actors have published. Snapshots read it, the manager routes
// by it, and watchers follow it. A change and its announcement happen under one
// lock, so a watch has no gap after its snapshot.
type board struct {
	mu   sync.RWMutex
	rows map[string]*row

	owners     map[string]*row // by tool name
	contested  map[string]bool // names that two servers have listed
	namesFixed bool
	version    atomic.Uint64 // of the tool lists
	sorted     atomic.Pointer[toolSnapshot]

	statusFeed       feed.Feed[commands.StatusChange]
	instructionsFeed feed.Feed[commands.Instructions]
	toolsFeed        feed.Feed[commands.ToolsChange]
	eventFeed        feed.Feed[commands.Event]
}

// row is a server's place on the board.
type row struct {
	name   string
	actor  *actor
	tried  latch // set when the first attempt is over
	listed latch // set then, or sooner if the cache has the server's tools

	// Guarded by the board's lock.
	summary
	tools        []commands.Tool // those of the catalogue whose names it owns
	toolsVersion uint64          // the board's version when tools was set
	clashes      []string
}

func (r *row) markTried() {
	r.tried.set()
	r.listed.set()
}

// latch is a channel that can be closed more than once.
type latch struct {
	done chan struct{}
	set  func()
}

func newLatch() latch {
	done := make(chan struct{})
	return latch{done, sync.OnceFunc(func() { close(done) })}
}

// summary is what an actor publishes.
type summary struct {
	status       commands.Status
	prefix       string
	stderr       *stderrTail
	catalogue    *client.Catalogue // nil while it offers nothing
	instructions string
}

func newBoard() *board {
	b := &board{rows: map[string]*row{}, owners: map[string]*row{}, contested: map[string]bool{}}
	b.statusFeed.MarkMissed = func(c *commands.StatusChange, missed int) { c.Missed = missed }
	b.eventFeed.MarkMissed = func(e *commands.Event, missed int) { e.Missed = missed }
	return b
}

func (b *board) add(a *actor, status commands.Status) *row {
	r := &row{name: a.name, actor: a, tried: newLatch(), listed: newLatch(), summary: summary{status: status, prefix: a.server.Prefix}}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rows[r.name] = r
	b.announceStatus(r, "", false)
	return r
}

func (b *board) update(r *row, n summary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rows[r.name] != r {
		return // it was removed, and that was its last status
	}
	before := r.snapshot(false)
	b.apply(r, n)
	if after := r.snapshot(false); differs(before, after) {
		b.announceStatus(r, before.State, false)
	}
}

func differs(a, b commands.Status) bool {
	return a.State != b.State || a.Restarts != b.Restarts || !a.NextAttempt.Equal(b.NextAttempt) || a.PID != b.PID ||
		a.Tools != b.Tools || fmt.Sprint(a.Cause) != fmt.Sprint(b.Cause) || !slices.Equal(a.Warnings, b.Warnings)
}

func (b *board) apply(r *row, n summary) {
	old := r.summary
	r.summary = n
	if n.catalogue != old.catalogue {
		b.relist(r, old)
	}
	if n.instructions != old.instructions {
		b.instructionsFeed.Publish(statePost(r.name, commands.Instructions{Server: r.name, Text: n.instructions}, n.instructions == ""))
	}
}

// remove takes a server off the board. Its row keeps its last status.
func (b *board) remove(r *row) {
	b.mu.Lock()
	defer b.mu.Unlock()
	from := r.status.State
	last := summary{status: r.status, stderr: r.stderr}
	last.status.State, last.status.Since = commands.Stopped, time.Now()
	last.status.Cause, last.status.PID, last.status.NextAttempt = nil, 0, time.Time{}
	delete(b.rows, r.name)
	b.apply(r, last)
	b.release(r)
	b.announceStatus(r, from, true)
}

func (b *board) announceStatus(r *row, from commands.State, removed bool) {
	if b.statusFeed.Watched() {
		b.statusFeed.Publish(statePost(r.name, commands.StatusChange{Status: r.snapshot(true), From: from, Removed: removed}, removed))
	}
}

func (r *row) snapshot(withStderr bool) commands.Status {
	s := r.status
	s.Tools, s.Warnings = len(r.tools), slices.Concat(s.Warnings, r.clashes)
	if withStderr {
		s.Stderr = r.stderr.lines()
	}
	return s
}

// inOrder returns the rows by name. The caller holds the lock.
func (b *board) inOrder() []*row {
	return slices.SortedFunc(maps.Values(b.rows), byName)
}

func byName(a, b *row) int { return cmp.Compare(a.name, b.name) }

func (b *board) named(servers []string) ([]*row, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(servers) == 0 {
		return b.inOrder(), nil
	}
	rows := make([]*row, len(servers))
	for i, name := range servers {
		if rows[i] = b.rows[name]; rows[i] == nil {
			return nil, fmt.Errorf("%w %q", commands.ErrUnknownServer, name)
		}
	}
	return rows, nil
}

func (b *board) statusOf(r *row) commands.Status {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return r.snapshot(true)
}

func (b *board) status(server string) (commands.Status, bool) {
	rows, err := b.named([]string{server})
	if err != nil {
		return commands.Status{}, false
	}
	return b.statusOf(rows[0]), true
}

// statuses takes the lock for one server at a time, since masking stderr is not quick.
func (b *board) statuses() []commands.Status {
	rows, _ := b.named(nil)
	statuses := make([]commands.Status, len(rows))
	for i, r := range rows {
		statuses[i] = b.statusOf(r)
	}
	return statuses
}

func (b *board) instructions() []commands.Instructions {
	b.mu.RLock()
	defer b.mu.RUnlock()
	var all []commands.Instructions
	for _, r := range b.inOrder() {
		if r.instructions != "" {
			all = append(all, commands.Instructions{Server: r.name, Text: r.instructions})
		}
	}
	return all
}
