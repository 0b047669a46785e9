package supervisor

import (
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/transport"
)

// The board's records of users and sessions. Its lock guards their fields, but
// for those that are atomic or never change. A record exists only while it holds
// something, so a view costs nothing until it is used.

// user is a person or a service. The runtime itself is the user "".
type user struct {
	id       string
	sessions map[string]*session
	accounts map[string]*account // by server
}

// account is what is known of one user at one server, with or without an instance.
type account struct {
	// offers are what a new instance lists for this user, if that is not what it lists for all.
	offers offers
	login  loginState
	// needsLogin is why the user's last instance could not connect, if it wanted a login.
	needsLogin error
	lastEnd    *commands.End
	// guest holds the user's cookies, for calls on a connection that is not theirs.
	guest  *transport.Guest
	usedAt time.Duration
}

// loginState says whether a user may have a login at a remote server.
type loginState int

const (
	loginUnknown loginState = iota // the token store has not been asked
	loginNone
	loginOwn // they have one, or have been asked for one
)

// session is one conversation of a user's.
type session struct {
	user     *user
	id       string
	bindings map[string]*binding // by server
	roots    *rootSet            // nil to follow the runtime's
	variants map[string]*variant // by server
	client   *sessionClient      // nil unless it has declared one

	clients   int                        // how many keep it alive
	watch     *watch                     // nil while nobody watches
	questions chan *commands.Elicitation // nil until somebody asks for it
}

// binding ties a session to the row whose instances serve it at one server.
type binding struct {
	session *session
	row     *row // nil before the first call, and after that row has ended
	ended   bool // by End, so its calls go to no other row
	lastEnd *commands.End
	// subscribed counts the session's subscriptions by URI. They follow it from row to row.
	subscribed map[string]int

	guest  atomic.Pointer[transport.Guest] // its account's, once it has been a guest
	state  stateRecord
	calls  atomic.Int64 // waiting or running
	usedAt atomic.Int64 // when a call last began or ended, by the runtime's clock
	// ask takes the questions of calls that have no handler of their own.
	ask func(*commands.Elicitation)
}

func (s *session) owner() commands.Owner { return commands.Owner{User: s.user.id, Session: s.id} }

// isPlain reports whether the session is the runtime's own.
func (s *session) isPlain() bool { return s.id == "" && s.user.id == "" }

// hasClient reports whether somebody is connected to the session, however idle.
func (s *session) hasClient() bool { return s.clients > 0 || s.isPlain() }

// account returns the user's account at a server, which it makes if need be.
func (u *user) account(server string, now time.Duration) *account {
	a := u.accounts[server]
	if a == nil {
		a = &account{}
		u.accounts[server] = a
	}
	a.usedAt = now
	return a
}

func (u *user) loginAt(server string) loginState {
	if a := u.accounts[server]; a != nil {
		return a.login
	}
	return loginUnknown
}

// findSession returns an owner's session, or a blank one that is not on the
// board. The caller holds the lock.
func (b *board) findSession(owner commands.Owner) *session {
	if owner == (commands.Owner{}) {
		return b.plain
	}
	u := b.users[owner.User]
	if u == nil {
		u = &user{id: owner.User}
	}
	if s := u.sessions[owner.Session]; s != nil {
		return s
	}
	return &session{user: u, id: owner.Session}
}

// openSession returns an owner's session, which it makes if need be. The caller holds the lock for writing.
func (b *board) openSession(owner commands.Owner) *session {
	u := b.users[owner.User]
	if u == nil {
		u = &user{id: owner.User, sessions: map[string]*session{}, accounts: map[string]*account{}}
		b.users[u.id] = u
	}
	s := u.sessions[owner.Session]
	if s == nil {
		s = &session{user: u, id: owner.Session, bindings: map[string]*binding{}}
		u.sessions[s.id] = s
	}
	return s
}

// forgetIfBlank drops the record of a session that holds nothing, and then of
// such a user. The caller holds the lock for writing.
func (b *board) forgetIfBlank(s *session) {
	declaredLately := s.client != nil && b.now()-s.client.declaredAt < idleLimit
	hasSettings := s.roots.isFromHost() || s.variants != nil || declaredLately
	inUse := s.hasClient() || s.watch != nil || s.questions != nil || hasSettings || len(s.bindings) > 0
	if !inUse && s.user.sessions[s.id] == s {
		delete(s.user.sessions, s.id)
	}
	b.forgetUserIfBlank(s.user)
}

func (b *board) forgetUserIfBlank(u *user) {
	if len(u.sessions)+len(u.accounts) == 0 && b.users[u.id] == u {
		delete(b.users, u.id)
	}
}
