package supervisor

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// maxTasks bounds an actor's followed tasks, and apart from them its records of others.
const maxTasks = 4096

// taskRecords remembers the tasks at one actor's server, so that requests about them
// find it, and so that it is not taken for idle. It is safe for concurrent use.
type taskRecords struct {
	followed atomic.Int64 // by a call that waits
	size     atomic.Int64 // spares a server without tasks the lock

	mu     sync.Mutex
	byTask map[taskKey]*taskRecord
	closed bool
}

type taskKey struct{ user, id, created string }

func keyOf(user string, task commands.Task) taskKey { return taskKey{user, task.ID, task.Created} }

type taskRecord struct {
	binding *binding
	// process is the local server that has the task, or nil for a remote one.
	process *client.Session
	started *client.StartedTask // nil if it was started elsewhere
	// ended says that its outcome was fetched. The record then only routes.
	ended bool
	// expiry is nil while a call follows the task.
	expiry  *time.Timer
	expires time.Time
}

func (r *taskRecord) isOpen() bool { return !r.ended && (r.process == nil || r.process.Err() == nil) }

func (r *taskRecord) end() {
	r.ended = true
	if r.started != nil {
		r.started.Release()
		r.started = nil
	}
}

// follow records a task until the function that it returns is called.
func (t *taskRecords) follow(key taskKey, r *taskRecord) (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.putLocked(key, r)
	t.followed.Add(1)
	return func() {
		t.drop(key, r)
		t.followed.Add(-1)
	}
}

// keep records a task that no call follows for its time to live, or renews its record.
func (t *taskRecords) keep(key taskKey, r *taskRecord, state *wire.Task) {
	life := state.Life()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch old := t.byTask[key]; {
	case t.closed:
	case old == nil || r.started != nil:
		t.makeRoomLocked()
		t.putLocked(key, r)
		r.expires, r.expiry = time.Now().Add(life), time.AfterFunc(life, func() { t.drop(key, r) })
	case old.expiry != nil:
		old.process, old.expires = r.process, time.Now().Add(life)
		old.expiry.Reset(life)
	}
}

func (t *taskRecords) putLocked(key taskKey, r *taskRecord) {
	if old := t.byTask[key]; old != nil {
		t.dropLocked(key, old)
	}
	if t.byTask == nil {
		t.byTask = map[taskKey]*taskRecord{}
	}
	t.byTask[key] = r
	t.size.Add(1)
}

// makeRoomLocked drops a record at the limit: one of a task that has ended, or else the next to expire.
func (t *taskRecords) makeRoomLocked() {
	if t.size.Load()-t.followed.Load() < maxTasks {
		return
	}
	var next *taskRecord
	var nextKey taskKey
	for key, r := range t.byTask {
		if r.expiry != nil && (next == nil || r.ended || (!next.ended && r.expires.Before(next.expires))) {
			next, nextKey = r, key
		}
	}
	if next != nil {
		t.dropLocked(nextKey, next)
	}
}

func (t *taskRecords) drop(key taskKey, r *taskRecord) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropLocked(key, r)
}

func (t *taskRecords) dropLocked(key taskKey, r *taskRecord) {
	r.end()
	if r.expiry != nil {
		r.expiry.Stop()
	}
	if t.byTask[key] == r {
		delete(t.byTask, key)
		t.size.Add(-1)
	}
}

// noteEnded lets go of the server for a task that nothing more will come of.
func (t *taskRecords) noteEnded(key taskKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.byTask[key]; r != nil {
		r.end()
	}
}

// bindingOf returns the binding through which a task came here, or nil.
func (t *taskRecords) bindingOf(key taskKey) *binding {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.byTask[key]; r != nil {
		return r.binding
	}
	return nil
}

// anyOpen reports whether the server has a task whose outcome is still wanted.
func (t *taskRecords) anyOpen() bool { return t.anyOpenOf(func(*binding) bool { return true }) }

func (t *taskRecords) anyOpenOf(match func(*binding) bool) bool {
	if t.size.Load() == 0 {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.byTask {
		if r.isOpen() && match(r.binding) {
			return true
		}
	}
	return false
}

func (t *taskRecords) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for key, r := range t.byTask {
		t.dropLocked(key, r)
	}
}
