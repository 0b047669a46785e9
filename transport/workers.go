package transport

import (
	"context"
	"sync"
	"time"
)

// linger is how long a worker waits for more work before it ends.
const linger = time.Second

// workers runs functions, each on a goroutine of its own. It reuses one that has
// just finished if it can, since growing a new stack for net/http is a tenth of a call.
type workers struct {
	life context.Context // ends at stop
	end  context.CancelFunc
	idle chan func()

	mu      sync.Mutex // orders the start of a goroutine and the end of life
	running sync.WaitGroup
}

func newWorkers() *workers {
	w := &workers{idle: make(chan func())}
	w.life, w.end = context.WithCancel(context.Background())
	return w
}

// run starts f and returns at once. After stop it may do nothing.
func (w *workers) run(f func()) {
	select {
	case w.idle <- f:
		return
	default:
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.life.Err() == nil {
		w.running.Go(func() { w.work(f) })
	}
}

func (w *workers) work(f func()) {
	unwanted := time.NewTimer(linger)
	for {
		f()
		unwanted.Reset(linger)
		select {
		case f = <-w.idle:
		case <-unwanted.C:
			return
		case <-w.life.Done():
			return
		}
	}
}

// stop ends life, and waits for all that runs.
func (w *workers) stop() {
	w.mu.Lock()
	w.end()
	w.mu.Unlock()
	w.running.Wait()
}
