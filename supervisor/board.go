package supervisor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// The words of this package, from a server down to a call:
//
//   - An entry is a configured server.
//   - A row is one place at an entry where a server can run. It belongs to one user,
//     and has one actor.
//   - An instance is one process, in-memory server or HTTP session. A row has one
//     after another, each started by an attempt. The actor talks to it through its peer.
//   - A session is a user's conversation, and never a connection. The plain session
//     is the runtime's own.
//   - A binding ties a session to one row of an entry, and remembers where it has written.
//   - A guest is a user who calls over the runtime's connection to a stateless remote server.
//   - A declaration is what a server is told of its client: a name and capabilities.
//   - A variant is one way to reach an entry's server, where sessions read the entry differently.
//   - A listing is a server's tools, prompts and handshake. An offer is a listing
//     together with who may be shown it.
//   - A job is a command that needs a connection, such as a call.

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
	restarts restartCounts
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
	// slow says that the server was given up on before it had listed, and has not listed since.
	slow atomic.Bool

	// The rest is guarded by the board's lock.
	server     *config.Server // with defaults; Disabled follows the commands. It is replaced, never changed
	sharing    sharing
	required   bool
	generation int // counts the changes that make the server another one
	since      time.Time

	rows     []*row // oldest first
	listings map[listingDigest]*listing
	// common is what a new instance lists for anybody, if that is known.
	common  offers
	lastEnd *commands.End
	stopped bool // the runtime has closed
}

// row is an actor's place on the board.
type row struct {
	entry *entry
	actor *actor
	// first says that it was started with its entry, and not by a call.
	first   bool
	variant *variant

	// The manager sets these, and the actor reads the first three before each call.
	user   atomic.Pointer[user]    // whose it is
	writer atomic.Pointer[session] // the session that has made it its own, or nil
	roots  atomic.Pointer[rootSet] // nil to follow the runtime's
	// declaration is what its server is told of its client.
	declaration atomic.Pointer[declaration]

	// The rest is guarded by the board's lock.
	summary
	// held says that it waits for a client, and has not been started.
	held     bool
	bindings map[*binding]bool
	usedBy   usedBy
	ended    bool
}

// summary is what an actor publishes.
type summary struct {
	status     commands.Status
	stderr     *stderrTail
	spared     *sparedList
	tree       *meteredTree // nil unless a process is connected
	offer      offer        // blank while the server is disabled
	generation int          // of the entry that the offer is for
	declared   *declaration // that the offer is for
	// noSessionID and anonymous say that the last connection had no HTTP session id, and listed to nobody's own credentials.
	noSessionID, anonymous bool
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
	b.countRestarts(e.name, next.status.Restarts-old.status.Restarts)

	audience := u
	offerChanged := next.offer.listing != old.offer.listing || next.offer.reach != old.offer.reach
	if offerChanged && next.generation == e.generation && !e.server.Disabled {
		key := listingKey(r.variant, next.declared)
		if next.offer.reach == reachEveryone && next.offer.listing != e.common[key].listing {
			audience = nil
		}
		if next.offer.listing != nil || next.declared == old.declared { // else it has only turned to another client
			b.remember(e, u, key, next.offer)
		}
	}
	b.drop(e, old.offer.listing)
	if offerChanged || next.declared != old.declared || next.noSessionID != old.noSessionID || next.anonymous != old.anonymous {
		b.version.Add(1)
	}
	b.refresh(e, audience)
	return next.offer.listing
}

// isOutdated reports whether the row's summary is from before it was given to another client. The caller holds the lock.
func (r *row) isOutdated() bool { return r.declared != r.declaration.Load() }

// has reports whether an entry has not been removed. The caller is the manager, or holds the lock.
func (b *board) has(e *entry) bool { return b.entries[e.name] == e }

// inOrder returns the entries by name. The caller holds the lock.
func (b *board) inOrder() []*entry {
	return slices.SortedFunc(maps.Values(b.entries), byName)
}

func byName(a, b *entry) int { return cmp.Compare(a.name, b.name) }

// eachEntry calls f for each entry, in order and under the lock.
func (b *board) eachEntry(owner commands.Owner, f func(*entry, *session)) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	s := b.findSession(owner)
	for _, e := range b.inOrder() {
		f(e, s)
	}
}

// named returns these entries, or with no names all.
func (b *board) named(servers []string) ([]*entry, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(servers) == 0 {
		return b.inOrder(), nil
	}
	entries := make([]*entry, len(servers))
	for i, name := range servers {
		entries[i] = b.entries[name]
		if entries[i] == nil {
			return nil, fmt.Errorf("%w %q", commands.ErrUnknownServer, name)
		}
	}
	return entries, nil
}
