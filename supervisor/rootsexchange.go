package supervisor

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// rootsWait is how long a server's request waits for a client to tell its roots.
	rootsWait = 5 * time.Second
	// rootsAskWait is how long calls wait for a server to ask for roots that have changed.
	rootsAskWait = time.Second
	// rootsApplyWait is how long they then wait for it to apply them. It does not say when it has.
	rootsApplyWait = 50 * time.Millisecond
)

// rootsExchange holds an instance's calls back while it takes in its roots. A server such
// as the filesystem one asks for them by itself, and would run an earlier call on the old ones.
type rootsExchange struct {
	holds atomic.Int32
	// asksByItself says that the server has asked with no call running.
	asksByItself atomic.Bool
	// missed says that it was given none, because they were not known in time.
	missed atomic.Bool
	// asked ends the hold that waits for the server to ask.
	asked atomic.Pointer[func()]
}

func (x *rootsExchange) holdsCalls() bool { return x.holds.Load() > 0 }

// holdCalls keeps new calls waiting until release is called, which can be repeated.
func (at *attempt) holdCalls() (release func()) {
	at.roots.holds.Add(1)
	return sync.OnceFunc(func() {
		at.roots.holds.Add(-1)
		at.actor.send(jobEndedMsg{})
	})
}

// offerRoots answers the server's request.
func (at *attempt) offerRoots() []*mcp.Root {
	a := at.actor
	endWait := at.roots.asked.Swap(nil)
	if endWait != nil || a.load.running.Load() == 0 {
		at.roots.asksByItself.Store(true)
		release := at.holdCalls()
		defer func() { time.AfterFunc(rootsApplyWait, release) }()
	}
	if endWait != nil {
		(*endWait)()
	}

	set := cmp.Or(a.row.roots.Load(), a.rt.currentRoots.Load())
	if set != nil && !set.isKnown() {
		select {
		case <-set.awaited:
		case <-at.ctx.Done():
		case <-time.After(rootsWait):
			at.roots.missed.Store(true)
		}
	}
	return set.list()
}

func (a *actor) rootsChanged(m rootsChangedMsg) {
	at := a.attempt
	if at == nil || (m.onlyIfMissed && !at.roots.missed.Load()) {
		return
	}
	if a.peer == nil { // it is told once it has connected, if it has asked by then
		at.roots.missed.Store(at.roots.asksByItself.Load())
		return
	}
	at.roots.missed.Store(false)
	if at.roots.asksByItself.Load() {
		release := at.holdCalls()
		at.roots.asked.Store(&release)
		time.AfterFunc(rootsAskWait, release)
	}
	a.peer.RootsChanged()
}
