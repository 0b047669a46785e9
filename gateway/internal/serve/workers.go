package serve

import (
	"sync"
	"sync/atomic"
)

// maxIdleWorkers bounds the goroutines that wait for a job.
const maxIdleWorkers = 64

// Workers runs each job at once, on a goroutine that it keeps for further jobs.
// A new goroutine would have to grow its stack again for every call.
type Workers struct {
	jobs chan func() // unbuffered, so a send succeeds only if a worker is idle
	idle atomic.Int32
	all  sync.WaitGroup

	mu      sync.RWMutex
	stopped bool
}

// NewWorkers returns workers, which must be stopped.
func NewWorkers() *Workers { return &Workers{jobs: make(chan func())} }

// Go starts job. It reports false, and does nothing, once Stop has been called.
func (w *Workers) Go(job func()) bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.stopped {
		return false
	}
	select {
	case w.jobs <- job:
	default:
		w.all.Go(func() { w.work(job) })
	}
	return true
}

func (w *Workers) work(job func()) {
	for job != nil {
		job()
		job = w.next()
	}
}

// next returns nil if the worker is to end.
func (w *Workers) next() func() {
	idle := w.idle.Add(1)
	defer w.idle.Add(-1)
	if idle > maxIdleWorkers {
		return nil
	}
	return <-w.jobs
}

// Stop returns when all jobs have ended. It can be repeated.
func (w *Workers) Stop() {
	w.mu.Lock()
	if !w.stopped {
		w.stopped = true
		close(w.jobs)
	}
	w.mu.Unlock()
	w.all.Wait()
}
