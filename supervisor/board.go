package supervisor

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// board holds the entries, what their actors have published, and who uses which.
// Snapshots read it, the manager routes by it, and watchers follow it. A change
// and its announcement happen under one lock, so a watch has no gap after its snapshot.
//
// Only the manager adds or removes an entry, a row or a binding.
type board struct {
	log  *zap.Logger
	born time.Time

	mu       sync.RWMutex
	entries  map[string]*entry
	names    toolNames
	users    map[string]*user
	plain    *session          // the runtime's own
	watching map[*session]bool // the sessions that have a watch
	closed   bool
	// newReader is closed, and replaced, when a session first asks for its questions.
	newReader chan struct{}

	version atomic.Uint64 // changes whenever anybody's tools may have
	sorted  atomic.Pointer[toolSnapshot]
}

// entry is a configured server.
type entry struct {
	name  string
	given config.Server // as the host last gave it; it belongs to the manager
	// These follow the row that was started with the entry.
	tried  latch // set when the first attempt is over
	listed latch // set then, or sooner if the cache has the server's tools
	// instances counts those that have connected, and so numbers them.
	instances atomic.Int64

	// The rest is guarded by the board's lock.
	server     *config.Server // with defaults; Disabled follows the commands. It is replaced, never changed
	sharing    sharing
	required   bool
	generation int // counts the changes that make the server another one
	since      time.Time

	rows     []*row // oldest first
	listings map[listingDigest]*listing
	// common is what a new instance lists for anybody, if that is known.
	common  offer
	lastEnd *commands.End
	// pastRestarts counts those of the rows that have ended.
	pastRestarts int
	stopped      bool // the runtime has closed
}

// row is an actor's place on the board.
type row struct {
	entry *entry
	actor *actor
	// first says that it was started with its entry, and not by a call.
	first bool

	// The manager sets these three, and the actor reads them before each call.
	user   atomic.Pointer[user]    // whose it is
	writer atomic.Pointer[session] // the session that has made it its own, or nil
	roots  atomic.Pointer[rootSet] // nil to follow the runtime's

	// The rest is guarded by the board's lock.
	summary
	bindings map[*binding]bool
	callers  callers
	ended    bool
}

// summary is what an actor publishes.
type summary struct {
	status     commands.Status
	stderr     *stderrTail
	offer      offer // blank while the server is disabled
	generation int   // of the entry that the offer is for
	// noSession and anonymous say that the last connection had no session id, and no login.
	noSession, anonymous bool
}

// latch is a channel that can be closed more than once.
type latch struct {
	done chan struct{}
	set  func()
}

func newLatch() latch {
	done := make(chan struct{})
	return latch{done, sync.OnceFunc(func() { close(done) })}
}

func newBoard(log *zap.Logger) *board {
	b := &board{
		log: log, born: time.Now(), entries: map[string]*entry{}, names: newToolNames(),
		users: map[string]*user{}, watching: map[*session]bool{}, newReader: make(chan struct{}),
	}
	b.plain = b.openSession(commands.Owner{})
	b.openWatch(b.plain)
	return b
}

// now is the runtime's clock, which is cheaper to read and store than a time.Time.
func (b *board) now() time.Duration { return time.Since(b.born) }

// update takes an actor's summary. It returns the listing that the board holds
// for it, which is an equal one if there was one already.
func (b *board) update(r *row, next summary) *listing {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.ended {
		return next.offer.listing
	}
	e, u, old := r.entry, r.user.Load(), r.summary
	next.offer.listing = b.hold(e, next.offer.listing)
	r.summary = next

	audience := u
	offerChanged := next.offer.listing != old.offer.listing || next.offer.reach != old.offer.reach
	if offerChanged && next.generation == e.generation && !e.server.Disabled {
		if next.offer.reach == reachEveryone && next.offer.listing != e.common.listing {
			audience = nil
		}
		b.remember(e, u, next.offer)
	}
	b.drop(e, old.offer.listing)
	if offerChanged || next.noSession != old.noSession || next.anonymous != old.anonymous {
		b.version.Add(1)
	}
	b.refresh(e, audience)
	return next.offer.listing
}

// remember keeps an offer for the sessions that have no instance, as far as it reaches.
func (b *board) remember(e *entry, u *user, o offer) {
	switch {
	case o.reach == reachUser:
		b.replaceOffer(e, &u.account(e.name, b.now()).offer, o)
		return
	case o.reach == reachEveryone:
		b.replaceOffer(e, &e.common, o)
	case o.listing != nil:
		return
	}
	if a := u.accounts[e.name]; a != nil {
		b.replaceOffer(e, &a.offer, offer{})
	}
}

func (b *board) replaceOffer(e *entry, kept *offer, next offer) {
	old := kept.listing
	next.listing = b.hold(e, next.listing)
	*kept = next
	b.drop(e, old)
}

// forgetOffers drops what is known of an entry beside its rows.
func (b *board) forgetOffers(e *entry) {
	b.replaceOffer(e, &e.common, offer{})
	for _, u := range b.users {
		if a := u.accounts[e.name]; a != nil {
			b.replaceOffer(e, &a.offer, offer{})
			a.needsLogin = nil
		}
	}
	b.version.Add(1)
}

// has reports whether an entry has not been removed. The caller is the manager, or holds the lock.
func (b *board) has(e *entry) bool { return b.entries[e.name] == e }

// inOrder returns the entries by name. The caller holds the lock.
func (b *board) inOrder() []*entry {
	return slices.SortedFunc(maps.Values(b.entries), byName)
}

func byName(a, b *entry) int { return cmp.Compare(a.name, b.name) }
