package gateway

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// maxUserTasks bounds the tasks that are remembered for one user.
	maxUserTasks = 1024
	// taskOverhead is about what an entry holds beside its id, request and outcome.
	taskOverhead = 1 << 10
)

// taskBook remembers the tasks that users have started or asked about at this replica. It
// serves tasks/list, and counts what tasks hold against their callers' budgets. An id works without it.
type taskBook struct {
	accounts *access.Accounts
	life     context.Context

	mu      sync.Mutex
	byUser  map[string][]*taskEntry // oldest first
	entered int64
}

// taskOutcome is what a task's call came to.
type taskOutcome struct {
	result json.RawMessage
	err    error
}

// taskEntry is one task in the book.
type taskEntry struct {
	id     string
	number int64 // rises with each entry
	// ctx ends when the entry is dropped.
	ctx       context.Context
	cancel    context.CancelFunc
	account   *access.Account
	questions taskQuestions

	// The book's lock guards the rest.
	taskNotes
	bytes   int
	expires time.Time
}

// taskNotes are what the gateway knows of a task, and its server may not say again.
type taskNotes struct {
	outcome   *taskOutcome // or nil
	cancelled bool
	// settled says that the client has had the outcome, or that there will be none. The entry can then make room.
	settled bool
	// audited says that the outcome is in the audit log.
	audited bool
}

// hasRoom reports whether r may start a task. Tasks get a quarter of a caller's
// budget, so that the requests which end them are not refused.
func (b *taskBook) hasRoom(r *request) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.makeRoomLocked(r)
}

func (b *taskBook) makeRoomLocked(r *request) bool {
	count, bytes := len(b.byUser[r.Caller.User]), r.Size
	for _, e := range b.byUser[r.Caller.User] {
		bytes += e.bytes
	}
	isFull := func() bool { return count >= maxUserTasks || (count > 0 && bytes > r.config.MaxCallerBytes/4) }
	b.dropLocked(r.Caller.User, func(e *taskEntry) bool {
		if !e.settled || !isFull() {
			return false
		}
		count, bytes = count-1, bytes-e.bytes
		return true
	})
	return !isFull()
}

// enter returns the entry of a task that is known to exist, which it makes or renews.
// held is the size of the request that the runtime keeps for a new one.
func (b *taskBook) enter(r *request, id string, state *wire.Task, held int) *taskEntry {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.findLocked(r.Caller.User, id)
	if e == nil {
		b.makeRoomLocked(r)
		b.entered++
		e = &taskEntry{id: id, number: b.entered, account: b.accounts.Open(r.Caller.ID)}
		e.questions.asked = make(chan struct{}, 1)
		e.ctx, e.cancel = context.WithCancel(b.life)
		e.charge(taskOverhead + len(id) + held)
		b.byUser[r.Caller.User] = append(b.byUser[r.Caller.User], e)
	}
	e.expires = time.Now().Add(state.Life())
	return e
}

func (e *taskEntry) charge(bytes int) {
	e.bytes += bytes
	e.account.Budget().Force(bytes)
}

func (b *taskBook) findLocked(user, id string) *taskEntry {
	for _, e := range b.byUser[user] {
		if e.id == id {
			return e
		}
	}
	return nil
}

// notes returns the zero value for a task that is not in the book.
func (b *taskBook) notes(user, id string) taskNotes {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.findLocked(user, id); e != nil {
		return e.taskNotes
	}
	return taskNotes{}
}

// find returns nil for a task that is not in the book.
func (b *taskBook) find(user, id string) *taskEntry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.findLocked(user, id)
}

// keepResult holds a result for a client that has yet to ask for it. It reports false if the user's tasks would
// then hold over half of the budget. Past all of it, even the requests that fetch them would be refused.
func (b *taskBook) keepResult(user, id string, result json.RawMessage) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.findLocked(user, id)
	if e == nil || e.outcome != nil {
		return true
	}
	bytes := len(result)
	for _, other := range b.byUser[user] {
		bytes += other.bytes
	}
	if len(result) > taskOverhead && bytes > e.account.Budget().Limit()/2 {
		return false
	}
	e.outcome = &taskOutcome{result: result}
	e.charge(len(result))
	return true
}

// noteCancelled settles a task, although its server may still finish it.
func (b *taskBook) noteCancelled(user, id string) {
	b.settle(user, id, func(n *taskNotes) { n.cancelled = true })
}

// noteAudited settles a task whose outcome is about to be given out.
func (b *taskBook) noteAudited(user, id string) {
	b.settle(user, id, func(n *taskNotes) { n.audited = true })
}

func (b *taskBook) settle(user, id string, note func(*taskNotes)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.findLocked(user, id); e != nil {
		e.settled = true
		note(&e.taskNotes)
		e.cancel() // its questions are moot
	}
}

// after returns a user's entries whose number is above the given one.
func (b *taskBook) after(user string, number int64) []*taskEntry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.byUser[user]), func(e *taskEntry) bool { return e.number <= number })
}

// forget drops a task that its server does not have, unless the gateway has its result or is fetching it.
func (b *taskBook) forget(user, id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropLocked(user, func(e *taskEntry) bool { return e.id == id && e.outcome == nil && e.questions.fetch.Load() == nil })
}

// sweep drops the entries that have expired.
func (b *taskBook) sweep() {
	now := time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	for user := range b.byUser {
		b.dropLocked(user, func(e *taskEntry) bool { return now.After(e.expires) })
	}
}

func (b *taskBook) dropLocked(user string, isDropped func(*taskEntry) bool) {
	b.byUser[user] = slices.DeleteFunc(b.byUser[user], func(e *taskEntry) bool {
		if !isDropped(e) {
			return false
		}
		e.cancel()
		e.charge(-e.bytes)
		e.account.Close()
		return true
	})
	if len(b.byUser[user]) == 0 {
		delete(b.byUser, user)
	}
}
