//go:build linux || darwin

package proc

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// hostGuard is shared because what it guards is: the host has one death and
// one set of children.
var hostGuard = guard{shell: "/bin/sh"}

// guard does the chores that span all trees. While any Process is open it
// keeps a watcher running and, if the host adopts orphans, reaps the trees'.
type guard struct {
	shell string

	life    sync.Mutex // orders acquire and release; taken before mu
	users   int
	reaping bool
	ctx     context.Context // ends with the last user
	cancel  context.CancelFunc
	chores  sync.WaitGroup

	mu      sync.Mutex
	wards   []ward   // by slot; the zero ward is a free slot
	watcher *watcher // nil while there is none
}

// ward names a tree by its leader.
type ward struct {
	pid   int
	birth uint64
}

// acquire comes before the fork, so that one write then covers the new child.
func (g *guard) acquire() {
	g.life.Lock()
	defer g.life.Unlock()
	spareProcDir.open()
	if g.users++; g.users == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		g.ctx, g.cancel, g.reaping = ctx, cancel, false
		first := g.replaceWatcher(ctx)
		g.chores.Go(func() { g.keepWatcher(ctx, first) })
	}
	if !g.reaping && adoptsOrphans() {
		g.reaping = true
		ctx, exits := g.ctx, make(chan os.Signal, 1)
		signal.Notify(exits, unix.SIGCHLD)
		g.chores.Go(func() {
			defer signal.Stop(exits)
			g.keepReaping(ctx, exits)
		})
	}
}

func (g *guard) release() {
	g.life.Lock()
	defer g.life.Unlock()
	if g.users--; g.users == 0 {
		g.cancel()
		g.chores.Wait()
		spareProcDir.close()
	}
}

func (g *guard) add(pid int, birth uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	slot := g.slotOf(0)
	if slot < 0 {
		slot, g.wards = len(g.wards), append(g.wards, ward{})
	}
	g.wards[slot] = ward{pid, birth}
	g.watcher.tell(slot, g.wards[slot])
}

// remove must come before the leader is reaped.
func (g *guard) remove(pid int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slot := g.slotOf(pid); slot >= 0 {
		g.wards[slot] = ward{}
		g.watcher.tell(slot, ward{})
	}
}

func (g *guard) slotOf(pid int) int {
	return slices.IndexFunc(g.wards, func(w ward) bool { return w.pid == pid })
}

// replaceWatcher returns nil if none can be started. Servers run regardless.
func (g *guard) replaceWatcher(ctx context.Context) *watcher {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watcher = startWatcher(ctx, g.shell)
	for slot, w := range g.wards {
		if w.pid != 0 {
			g.watcher.tell(slot, w)
		}
	}
	return g.watcher
}

// keepWatcher replaces a dead watcher at once, and backs off if they keep dying.
func (g *guard) keepWatcher(ctx context.Context, w *watcher) {
	const stable, longest = time.Second, time.Minute
	var delay time.Duration
	for {
		began := time.Now()
		w.wait()
		if time.Since(began) > stable {
			delay = 0
		}
		if sleep(ctx, delay); ctx.Err() != nil {
			return
		}
		delay = min(2*delay+10*time.Millisecond, longest)
		w = g.replaceWatcher(ctx)
	}
}

// keepReaping clears the orphans that exit while their server lives on. It
// never waits for "any child", which would take statuses that others await.
func (g *guard) keepReaping(ctx context.Context, exits <-chan os.Signal) {
	for await(ctx, exits) {
		sessions := map[int]bool{}
		g.mu.Lock()
		for _, w := range g.wards {
			sessions[w.pid] = w.pid != 0
		}
		g.mu.Unlock()
		eachProcess(func(pid, sid int) {
			if sessions[sid] && pid != sid {
				reapOrphan(pid, sid)
			}
		})
		sleep(ctx, 50*time.Millisecond) // one listing serves a burst of exits
	}
}
