package supervisor

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/budget"
)

// argumentBytes bounds the arguments of a server's waiting and running calls,
// unless its entry allows messages of more than a quarter of that.
const argumentBytes = 256 << 20

// smallArguments is the size up to which the limit on the number of calls is bound enough.
const smallArguments = 4 << 10

// load counts a server's jobs against its limits. The manager admits a job before
// it is in the actor's mail, which is what bounds that. It is safe for concurrent use.
type load struct {
	capacity     atomic.Int64 // the most jobs that may be admitted
	messageBytes atomic.Int64
	bytes        *budget.Budget
	admitted     atomic.Int64 // waiting or running
	running      atomic.Int64

	// awaitingPerson counts the logins and the questions that no call stands for.
	awaitingPerson atomic.Int64

	tasks taskRecords
	// keptForTasks says that the row has outlived its last session. The board's lock guards it.
	keptForTasks bool

	limitsTree atomic.Bool  // the entry has a limit on memory or processes
	reportEnds atomic.Bool  // most jobs end without a word to the actor
	lastJobEnd atomic.Int64 // when a job last ended, by the runtime's clock
}

func newLoad(now time.Duration) *load {
	l := &load{bytes: budget.New(argumentBytes, nil)}
	l.lastJobEnd.Store(int64(now))
	return l
}

func (l *load) configure(server config.Server) {
	limits := server.Limits
	l.capacity.Store(int64(limits.Concurrent) + int64(max(0, limits.Queued)))
	l.limitsTree.Store(limits.Memory > 0 || limits.Processes > 0)
	l.messageBytes.Store(int64(limits.MessageBytes))
	l.bytes.SetLimit(max(argumentBytes, 4*limits.MessageBytes))
}

// admit counts a job whose arguments have size bytes. Unless it fails, the caller owes a leave.
func (l *load) admit(size int) error {
	if limit := l.messageBytes.Load(); int64(size) > limit {
		return fmt.Errorf("%w: the arguments are over the limit of %d bytes", commands.ErrTooLarge, limit)
	}
	if size > smallArguments && !l.bytes.Take(size) {
		return fmt.Errorf("%w: the arguments of its running and waiting calls are limited to %d bytes", commands.ErrBusy, l.bytes.Limit())
	}
	limit := l.capacity.Load()
	if l.admitted.Add(1) > limit {
		l.leave(size)
		return fmt.Errorf("%w: its limit of running and waiting calls is %d", commands.ErrBusy, limit)
	}
	return nil
}

// hasCalls reports whether any call waits, runs or follows a task.
func (l *load) hasCalls() bool { return l.admitted.Load() > 0 || l.tasks.followed.Load() > 0 }

func (l *load) leave(size int) {
	if size > smallArguments {
		l.bytes.Give(size)
	}
	l.admitted.Add(-1)
}

// holdUntil counts the server as in use until the reply that it returns is sent. That passes it on to r.
func (l *load) holdUntil(r *reply) *reply {
	l.awaitingPerson.Add(1)
	return newReply(func(status commands.Status, err error) {
		l.awaitingPerson.Add(-1)
		r.send(status, err)
	})
}
