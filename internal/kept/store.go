package kept

import (
	"container/list"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/budget"
)

// DefaultTTL is how long a text is kept, unless a host says otherwise.
const DefaultTTL = time.Hour

// entryBytes is about what an entry holds beside its text.
const entryBytes = 512

// Owner is a session. It converts from commands.Owner.
type Owner struct{ User, Session string }

// Terms say for whom a text is kept, for how long, and what it counts against.
type Terms struct {
	Owner Owner
	TTL   time.Duration
	// SessionBytes bounds the owner's texts, and TotalBytes those of all owners.
	SessionBytes, TotalBytes int
	// Account is charged for the text, unless it is nil. Texts get half of its
	// limit at most, so that they never crowd out the requests that read them.
	Account *budget.Budget
	// Readable is asked at each read, unless it is nil. If it says no, the text is as good as gone.
	Readable func(context.Context) bool
}

// Store holds texts. Its zero value is empty, and it is safe for concurrent use.
type Store struct {
	mu        sync.Mutex
	entries   map[entryKey]*entry
	all       group
	byOwner   map[Owner]*group
	byAccount map[*budget.Budget]*group // the texts without an account are under nil
}

type entryKey struct {
	owner Owner
	id    string
}

type entry struct {
	key    entryKey
	text   []byte // never changes
	terms  Terms
	expiry *time.Timer
	// These are its places in the three groups that it belongs to.
	inAll, inOwner, inAccount *list.Element
}

func (e *entry) size() int { return len(e.text) + entryBytes }

// group is some entries, oldest first, and the sum of their sizes.
type group struct {
	entries list.List
	bytes   int
}

func (g *group) add(e *entry) *list.Element {
	g.bytes += e.size()
	return g.entries.PushBack(e)
}

func (g *group) remove(place *list.Element) {
	g.bytes -= place.Value.(*entry).size()
	g.entries.Remove(place)
}

func addTo[K comparable](groups map[K]*group, key K, e *entry) *list.Element {
	if groups[key] == nil {
		groups[key] = &group{}
	}
	return groups[key].add(e)
}

func removeFrom[K comparable](groups map[K]*group, key K, place *list.Element) {
	groups[key].remove(place)
	if groups[key].entries.Len() == 0 {
		delete(groups, key)
	}
}

// salt keeps an id from being worked out from its text.
var salt = sync.OnceValue(rand.Text)

// idOf is the same each time that an owner keeps the same text. So a client
// that polls a finished task has its result kept once.
func idOf(owner Owner, text []byte) string {
	digest := sha256.New()
	digest.Write([]byte(salt() + owner.User + "\x00" + owner.Session + "\x00"))
	digest.Write(text)
	return hex.EncodeToString(digest.Sum(nil)[:8])
}

// keep returns the text's id. It returns "", and drops nothing, if the text alone is over a limit.
func (s *Store) keep(text string, terms Terms) (id string) {
	accountBytes := terms.TotalBytes
	if terms.Account != nil {
		accountBytes = terms.Account.Limit() / 2
	}
	if len(text)+entryBytes > min(terms.SessionBytes, accountBytes, terms.TotalBytes) {
		return ""
	}
	e := &entry{text: []byte(text), terms: terms}
	e.key = entryKey{terms.Owner, idOf(terms.Owner, e.text)}

	s.mu.Lock()
	defer s.mu.Unlock()
	if same := s.entries[e.key]; same != nil {
		s.drop(same)
	}
	// The owner's own texts go first, which may spare those of others.
	s.shrink(s.byOwner[terms.Owner], terms.SessionBytes-e.size())
	s.shrink(s.byAccount[terms.Account], accountBytes-e.size())
	s.shrink(&s.all, terms.TotalBytes-e.size())
	s.add(e)
	return e.key.id
}

// add needs the lock.
func (s *Store) add(e *entry) {
	if s.entries == nil {
		s.entries = map[entryKey]*entry{}
		s.byOwner = map[Owner]*group{}
		s.byAccount = map[*budget.Budget]*group{}
	}
	s.entries[e.key] = e
	e.inAll = s.all.add(e)
	e.inOwner = addTo(s.byOwner, e.terms.Owner, e)
	e.inAccount = addTo(s.byAccount, e.terms.Account, e)
	if e.terms.Account != nil {
		e.terms.Account.Force(e.size())
	}
	e.expiry = time.AfterFunc(e.terms.TTL, func() { s.expire(e) })
}

// drop needs the lock.
func (s *Store) drop(e *entry) {
	delete(s.entries, e.key)
	s.all.remove(e.inAll)
	removeFrom(s.byOwner, e.terms.Owner, e.inOwner)
	removeFrom(s.byAccount, e.terms.Account, e.inAccount)
	if e.terms.Account != nil {
		e.terms.Account.Give(e.size())
	}
	e.expiry.Stop()
}

// shrink drops the oldest entries of g, which may be nil, until it holds limit bytes at most. It needs the lock.
func (s *Store) shrink(g *group, limit int) {
	for g != nil && g.bytes > limit {
		s.drop(g.entries.Front().Value.(*entry))
	}
}

func (s *Store) expire(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[e.key] == e { // it may have been dropped while the timer fired
		s.drop(e)
	}
}

func (s *Store) find(ctx context.Context, owner Owner, id string) (text []byte, found bool) {
	s.mu.Lock()
	e := s.entries[entryKey{owner, id}]
	s.mu.Unlock()
	if e == nil || (e.terms.Readable != nil && !e.terms.Readable(ctx)) {
		return nil, false
	}
	return e.text, true
}

// Has reports whether any text is kept for the owner.
func (s *Store) Has(owner Owner) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byOwner[owner] != nil
}

// Forget drops a session's texts. An owner with no session stands for all sessions of its user.
func (s *Store) Forget(owner Owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if owner.Session != "" {
		s.shrink(s.byOwner[owner], 0)
		return
	}
	for other, texts := range s.byOwner {
		if other.User == owner.User {
			s.shrink(texts, 0)
		}
	}
}

// Clear drops all texts.
func (s *Store) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shrink(&s.all, 0)
}
