package proc

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// maxReaders bounds the descriptors and the checks that one tree costs.
	maxReaders = 8
	// maxSearches allows for one search that comes too early, after a launcher's banner.
	maxSearches = 2
	// relayWait is how long a launcher that relays input gets to follow its server out.
	relayWait = 500 * time.Millisecond
)

// readers watches the processes below the leader that may be the server itself,
// as when the leader is sh or npx.
//
// Linux lets a process that is killed inside read(2) finish that read if input
// arrives before it next runs. The input is then lost, and nobody can tell that
// it was never acted on. Nor can a server be told from a helper that shares its
// stdin, so the death of a reader only delays a write. If it was the server, the
// input then stays in the pipe or the leader exits. If not, nothing is harmed.
type readers struct {
	leader int
	mark   mark
	stdin  *os.File        // the child's end
	ctx    context.Context // ends with the leader
	cancel context.CancelFunc
	waits  sync.WaitGroup

	mu       sync.Mutex
	asked    bool // a write has gone before
	searches int
	watched  []*reader
}

type reader struct {
	pid   int
	check deathCheck
	// settled is closed once the process's death can cost no more input, or if
	// the system cannot report its exit.
	settled chan struct{}
}

func newReaders(leader int, m mark, stdin *os.File) *readers {
	ctx, cancel := context.WithCancel(context.Background())
	return &readers{leader: leader, mark: m, stdin: stdin, ctx: ctx, cancel: cancel}
}

// awaitDying comes before each write, and waits out the readers that are dying.
// answered reports whether the tree has written to stdout since it was last called.
func (r *readers) awaitDying(answered func() bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The server exists by the time that it answers.
	if r.asked && r.searches < maxSearches && answered() {
		r.searches++
		r.search()
	}
	r.asked = true
	r.watched = slices.DeleteFunc(r.watched, func(w *reader) bool {
		if !w.check.dying() || !w.awaitSettled() {
			return false
		}
		w.check.close()
		return true
	})
}

// awaitSettled reports false if the process turns out to live on, as after an
// exec from one of several threads. One that is stuck in the kernel is given up.
func (w *reader) awaitSettled() bool {
	limit := time.After(killWait)
	for w.check.dying() {
		select {
		case <-w.settled:
			return true
		case <-limit:
			return true
		case <-time.After(pollEvery):
		}
	}
	return false
}

// search adds the members of the tree whose stdin is a pipe or a socket.
func (r *readers) search() {
	ours, err := r.stdin.Stat()
	if err != nil || r.ctx.Err() != nil {
		return
	}
	members, _ := listMembers(r.leader)
	for _, pid := range members {
		// A quick launcher forks before it has its own stamp.
		if sessionOf(pid) == r.leader {
			r.mark.stamp(pid)
		}
		known := slices.ContainsFunc(r.watched, func(w *reader) bool { return w.pid == pid })
		if known || len(r.watched) == maxReaders {
			continue
		}
		theirs, err := os.Stat(procFile(pid, "fd/0"))
		if err == nil && theirs.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 {
			r.watch(pid, !os.SameFile(ours, theirs))
		}
	}
}

// watch adds a reader. A relayed one gets its input through another process,
// which would go on taking ours until it has seen the reader's death.
func (r *readers) watch(pid int, relayed bool) {
	w := &reader{pid: pid, check: openDeathCheck(pid), settled: make(chan struct{})}
	r.watched = append(r.watched, w)
	r.waits.Go(func() {
		defer close(w.settled)
		if awaitPidfd(r.ctx, pid) && relayed {
			sleep(r.ctx, relayWait)
		}
	})
}

// leaderExited ends every wait.
func (r *readers) leaderExited() { r.cancel() }

func (r *readers) close() {
	r.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waits.Wait()
	for _, w := range r.watched {
		w.check.close()
	}
	r.watched = nil
}
