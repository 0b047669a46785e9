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

// ward is what the watcher ends if the host dies: a tree, named by its leader,
// or whatever a script stops.
type ward struct {
	pid     int
	birth   uint64
	mark    mark
	display bool // the leader was given one
	script  string
}

// guardCommand has the watcher run one line of shell if the host dies before release is called.
func guardCommand(script string) (release func()) {
	hostGuard.acquire()
	hostGuard.add(ward{script: script})
	return func() {
		hostGuard.remove(func(w ward) bool { return w.script == script })
		hostGuard.release()
	}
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

func (g *guard) add(w ward) {
	g.mu.Lock()
	defer g.mu.Unlock()
	slot := slices.Index(g.wards, ward{})
	if slot < 0 {
		slot, g.wards = len(g.wards), append(g.wards, ward{})
	}
	g.wards[slot] = w
	g.watcher.tell(slot, g.wards[slot])
}

// remove must come before a tree's leader is reaped.
func (g *guard) remove(is func(ward) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slot := slices.IndexFunc(g.wards, is); slot >= 0 {
		g.wards[slot] = ward{}
		g.watcher.tell(slot, ward{})
	}
}

// trees returns the sessions and the marks of the present trees.
func (g *guard) trees() (sessions map[int]bool, marks map[mark]bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sessions, marks = make(map[int]bool, len(g.wards)), make(map[mark]bool, len(g.wards))
	for _, w := range g.wards {
		sessions[w.pid], marks[w.mark] = w.pid != 0, w.mark != 0
	}
	return sessions, marks
}

// replaceWatcher returns nil if none can be started. Servers run regardless.
func (g *guard) replaceWatcher(ctx context.Context) *watcher {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watcher = startWatcher(ctx, g.shell)
	for slot, w := range g.wards {
		if w != (ward{}) {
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
		sessions, marks := g.trees()
		eachProcess(func(pid, sid int) {
			isMember := sessions[sid] && pid != sid
			isDetached := !sessions[sid] && marks[stampOf(pid)]
			if isMember || isDetached {
				reapOrphan(pid, sid)
			}
		})
		sleep(ctx, 50*time.Millisecond) // one listing serves a burst of exits
	}
}
