package supervisor

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
)

// errUndecided says that the session's only writes to an instance that is gone are still on their way back.
var errUndecided = errors.New("it is not known yet whether state was lost")

// instance is one process, in-memory server or HTTP session. An actor has one
// after another, and each starts blank.
type instance struct {
	stateless bool // set when it has connected

	// These two say that it may list what a call, or a write, has brought about.
	called, written atomic.Bool
	// idledOut says that it was stopped because its entry's idle timeout asked for that.
	idledOut atomic.Bool
}

// setOnce spares all calls but the first a write to memory that other cores read.
func setOnce(flag *atomic.Bool) {
	if !flag.Load() {
		flag.Store(true)
	}
}

// stateRecord remembers where a session has written at one server, and whether it
// has been told of each loss. It is safe for concurrent use.
//
// Losses are numbered from 1, so "is there a loss that the session did not know
// of when it sent this call?" compares two numbers.
type stateRecord struct {
	mu      sync.Mutex
	wroteTo *instance // nil unless there are writes
	// open counts the writes there that have no outcome yet. They may still turn out not to have arrived.
	open int
	ran  bool // a write may have run there

	losses   int
	refusing int // the latest loss for which writes are refused
	noted    int // the latest that an error or a result has told of
	// told is the latest that an error has told of. The manager reads it for each call, without the lock.
	told atomic.Int64
}

// lossesTold is what a call must bring to begin.
func (r *stateRecord) lossesTold() int { return int(r.told.Load()) }

// begin notes a call that is about to be sent to an instance, or refuses it. told
// is what lossesTold gave when the call came in. If loss is above 0, the call's
// result must say that the server has restarted.
//
// While it is open whether anything was lost, a caller that canWait gets errUndecided.
func (r *stateRecord) begin(on *instance, write bool, told int, canWait bool) (loss int, err error) {
	if on.stateless {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wroteTo != nil && r.wroteTo != on {
		if !r.ran && canWait {
			return 0, errUndecided
		}
		r.lose()
	}
	if write && r.refusing > told {
		return 0, &stateLost{r, r.refusing}
	}
	if write {
		r.wroteTo = on
		r.open++
		setOnce(&on.written)
	}
	if r.losses > r.noted {
		return r.losses, nil
	}
	return 0, nil
}

// lose counts the instance that was written to as gone. The caller holds r.mu.
func (r *stateRecord) lose() {
	r.losses++
	if !r.wroteTo.idledOut.Load() {
		r.refusing = r.losses
	}
	r.wroteTo, r.open, r.ran = nil, 0, false
}

// settleWrite takes the outcome of a write. ran is false if it did not arrive, or will be run again.
func (r *stateRecord) settleWrite(on *instance, ran bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wroteTo != on {
		return
	}
	r.open--
	r.ran = r.ran || ran
	if r.open == 0 && !r.ran {
		r.wroteTo = nil
	}
}

// endedWith returns what to tell a write that has failed because its instance has ended.
func (r *stateRecord) endedWith(on *instance) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wroteTo == on {
		r.lose()
	}
	return &stateLost{r, r.refusing}
}

// mustBeKept reports whether the session has writes that it can lose, or a loss that it has not been told of.
func (r *stateRecord) mustBeKept() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.wroteTo != nil || r.losses > r.noted || r.refusing > r.lossesTold()
}

// resultTold notes that a result has told the caller of a loss. Writes are still refused for it.
func (r *stateRecord) resultTold(loss int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noted = max(r.noted, loss)
}

// stateLost tells of one loss. It counts only once it has reached a caller.
type stateLost struct {
	record *stateRecord
	loss   int
}

func (e *stateLost) Error() string { return commands.ErrStateLost.Error() }
func (e *stateLost) Unwrap() error { return commands.ErrStateLost }

func (e *stateLost) delivered() {
	r := e.record
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told.Store(int64(max(r.lossesTold(), e.loss)))
	r.noted = max(r.noted, e.loss)
}

// Undelivered implements [callerr.Undeliverable].
func (e *stateLost) Undelivered() {
	r := e.record
	r.mu.Lock()
	defer r.mu.Unlock()
	r.told.Store(int64(min(r.lossesTold(), e.loss-1)))
	r.noted = min(r.noted, e.loss-1)
}
