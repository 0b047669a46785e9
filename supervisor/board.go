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
)

// board is what the actors have published. Snapshots read it, the manager routes
// by it, and watchers follow it. A change and its announcement happen under one
// lock, so a watch has no gap after its snapshot.
type board struct {
	mu      sync.RWMutex
	entries map[string]*entry

	owners     map[string]*entry // by tool name
	contested  map[string]bool   // names that two servers have listed
	namesFixed bool
	version    atomic.Uint64 // of the tool lists
	sorted     atomic.Pointer[toolSnapshot]

	statusFeed       feed[commands.StatusChange]
	instructionsFeed feed[commands.Instructions]
	toolsFeed        feed[commands.ToolsChange]
	eventFeed        feed[commands.Event]
}

// entry is a server's place on the board.
type entry struct {
	name      string
	actor     *actor
	tried     chan struct{} // closed when the first attempt is over
	markTried func()

	// Guarded by the board's lock.
	news
	tools        []commands.Tool // those of the catalogue whose names it owns
	toolsVersion uint64          // the board's version when tools was set
	clashes      []string
}

// news is what an actor publishes.
type news struct {
	status       commands.Status
	prefix       string
	stderr       *stderrTail
	catalogue    *client.Catalogue // nil while it offers nothing
	instructions string
}

func newBoard() *board {
	b := &board{entries: map[string]*entry{}, owners: map[string]*entry{}, contested: map[string]bool{}}
	b.statusFeed.mark = func(c *commands.StatusChange, missed int) { c.Missed = missed }
	b.eventFeed.mark = func(e *commands.Event, missed int) { e.Missed = missed }
	return b
}

func (b *board) add(a *actor, status commands.Status) *entry {
	e := &entry{name: a.name, actor: a, tried: make(chan struct{}), news: news{status: status, prefix: a.server.Prefix}}
	e.markTried = sync.OnceFunc(func() { close(e.tried) })
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries[e.name] = e
	b.announceStatus(e, "", false)
	return e
}

func (b *board) update(e *entry, n news) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.entries[e.name] != e {
		return // it was removed, and has said its last
	}
	before := e.snapshot(false)
	b.apply(e, n)
	if after := e.snapshot(false); differs(before, after) {
		b.announceStatus(e, before.State, false)
	}
}

func differs(a, b commands.Status) bool {
	return a.State != b.State || a.Restarts != b.Restarts || !a.NextAttempt.Equal(b.NextAttempt) || a.PID != b.PID ||
		a.Tools != b.Tools || fmt.Sprint(a.Cause) != fmt.Sprint(b.Cause) || !slices.Equal(a.Warnings, b.Warnings)
}

func (b *board) apply(e *entry, n news) {
	old := e.news
	e.news = n
	if n.catalogue != old.catalogue {
		b.relist(e, old)
	}
	if n.instructions != old.instructions {
		b.instructionsFeed.publish(e.name, commands.Instructions{Server: e.name, Text: n.instructions}, n.instructions == "")
	}
}

// remove takes a server off the board, and returns its last status.
func (b *board) remove(e *entry) commands.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	from := e.status.State
	last := news{status: e.status, stderr: e.stderr}
	last.status.State, last.status.Since = commands.Stopped, time.Now()
	last.status.Cause, last.status.PID, last.status.NextAttempt = nil, 0, time.Time{}
	delete(b.entries, e.name)
	b.apply(e, last)
	b.release(e)
	b.announceStatus(e, from, true)
	return e.snapshot(true)
}

func (b *board) announceStatus(e *entry, from commands.State, removed bool) {
	if b.statusFeed.watched() {
		b.statusFeed.publish(e.name, commands.StatusChange{Status: e.snapshot(true), From: from, Removed: removed}, removed)
	}
}

func (b *board) announce(event commands.Event) {
	key := "" // only a repeat of the same news supersedes an event
	if event.Server != "" && event.Kind != commands.Notification {
		key = string(event.Kind) + "\x00" + event.Server + "\x00" + event.URI
	}
	b.eventFeed.publish(key, event, true)
}

func (e *entry) snapshot(withStderr bool) commands.Status {
	s := e.status
	s.Tools, s.Warnings = len(e.tools), slices.Concat(s.Warnings, e.clashes)
	if withStderr {
		s.Stderr = e.stderr.lines()
	}
	return s
}

// inOrder returns the entries by name. The caller holds the lock.
func (b *board) inOrder() []*entry {
	return slices.SortedFunc(maps.Values(b.entries), byName)
}

func byName(a, b *entry) int { return cmp.Compare(a.name, b.name) }

func (b *board) named(servers []string) ([]*entry, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(servers) == 0 {
		return b.inOrder(), nil
	}
	entries := make([]*entry, len(servers))
	for i, name := range servers {
		if entries[i] = b.entries[name]; entries[i] == nil {
			return nil, fmt.Errorf("%w %q", commands.ErrUnknownServer, name)
		}
	}
	return entries, nil
}

func (b *board) statusOf(e *entry) commands.Status {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return e.snapshot(true)
}

func (b *board) status(server string) (commands.Status, bool) {
	entries, err := b.named([]string{server})
	if err != nil {
		return commands.Status{}, false
	}
	return b.statusOf(entries[0]), true
}

// statuses takes the lock for one server at a time, since masking stderr is not quick.
func (b *board) statuses() []commands.Status {
	entries, _ := b.named(nil)
	statuses := make([]commands.Status, len(entries))
	for i, e := range entries {
		statuses[i] = b.statusOf(e)
	}
	return statuses
}

func (b *board) instructions() []commands.Instructions {
	b.mu.RLock()
	defer b.mu.RUnlock()
	var all []commands.Instructions
	for _, e := range b.inOrder() {
		if e.instructions != "" {
			all = append(all, commands.Instructions{Server: e.name, Text: e.instructions})
		}
	}
	return all
}
