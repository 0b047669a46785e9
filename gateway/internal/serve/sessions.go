package serve

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
)

// sessionBytes is about what a session holds, beside its client's capabilities.
const sessionBytes = 2 << 10

// httpState is the part of a [Session] that only HTTP uses.
type httpState struct {
	id      string
	account *access.Account
	bytes   int // taken from the account

	open      atomic.Int32 // HTTP requests in progress
	lastUsed  atomic.Int64 // when the latest ended, in Unix nanoseconds
	streaming atomic.Bool  // a GET is open
}

// sessions holds the sessions over HTTP.
type sessions struct {
	byID table.Table[string, *Session]
}

// begin adds a session that keeps extraBytes of its client's, if the caller has room for it.
func (ss *sessions) begin(life context.Context, c Client, extraBytes int) (*Session, error) {
	bytes := sessionBytes + extraBytes
	if err := ss.makeRoom(c, func() error { return c.Account.TakeBytes(bytes) }); err != nil {
		return nil, err
	}
	if err := ss.takePlace(c); err != nil {
		c.Account.GiveBytes(bytes)
		return nil, err
	}
	session := newSession(life, c)
	session.http.id = rand.Text()
	session.http.account = c.Account
	session.http.bytes = bytes
	session.http.open.Store(1) // the initialize request
	ss.byID.Add(session.http.id, session)
	return session, nil
}

// TakePlace counts a subscription stream among the client's [access.Sessions], which it must give back.
func (s *Server) TakePlace(c Client) error { return s.sessions.takePlace(c) }

func (ss *sessions) takePlace(c Client) error {
	return ss.makeRoom(c, func() error { return c.Account.Take(access.Sessions) })
}

// makeRoom ends the caller's longest-idle sessions until take succeeds. Many clients never end theirs.
func (ss *sessions) makeRoom(c Client, take func() error) error {
	for {
		err := take()
		if err == nil {
			return nil
		}
		oldest := ss.longestIdle(c.Account)
		if oldest == nil {
			return err
		}
		ss.end(oldest)
	}
}

func (ss *sessions) longestIdle(account *access.Account) (oldest *Session) {
	for _, session := range ss.byID.Values() {
		if session.http.account != account || session.http.open.Load() > 0 {
			continue
		}
		if oldest == nil || session.http.lastUsed.Load() < oldest.http.lastUsed.Load() {
			oldest = session
		}
	}
	return oldest
}

// enter returns the session with this id if it is c's, and keeps it from being idle until leave.
func (ss *sessions) enter(id string, c *access.Caller) *Session {
	session := ss.byID.Get(id)
	if session == nil || session.Caller().ID != c.ID {
		return nil
	}
	session.caller.Store(c)
	session.http.open.Add(1)
	return session
}

func (ss *sessions) leave(session *Session) {
	session.http.lastUsed.Store(time.Now().UnixNano())
	session.http.open.Add(-1)
}

// end can be repeated.
func (ss *sessions) end(session *Session) {
	if ss.byID.Take(session.http.id) == nil {
		return
	}
	session.end()
	session.http.account.GiveBytes(session.http.bytes)
	session.http.account.Give(access.Sessions)
}

func (ss *sessions) endIdleSince(t time.Time) {
	for _, session := range ss.byID.Values() {
		if session.http.open.Load() == 0 && session.http.lastUsed.Load() < t.UnixNano() {
			ss.end(session)
		}
	}
}

func (ss *sessions) endAll() {
	for _, session := range ss.byID.Values() {
		ss.end(session)
	}
}
