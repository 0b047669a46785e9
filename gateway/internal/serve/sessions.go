package serve

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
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
	hooks SessionHooks
	byID  table.Table[string, *Session]
}

// begin adds a session that keeps extraBytes of its client's, if the caller has room for it.
func (ss *sessions) begin(life context.Context, c Client, extraBytes int) (*Session, error) {
	bytes := sessionBytes + extraBytes
	ss.makeRoomForBytes(c.Account, bytes)
	if err := c.Account.TakeBytes(bytes); err != nil {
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

// takePlace ends the caller's longest-idle sessions if it must. Many clients never end theirs.
func (ss *sessions) takePlace(c Client) error {
	err := c.Account.Take(access.Sessions)
	if err == nil {
		return nil
	}
	for _, session := range ss.idleOf(c.Account) {
		ss.end(session)
		if c.Account.Take(access.Sessions) == nil {
			return nil
		}
	}
	return err
}

// makeRoomForBytes ends the caller's longest-idle sessions until the others and a
// new one fit in half of its budget, so that they cannot crowd out its requests.
func (ss *sessions) makeRoomForBytes(account *access.Account, bytes int) {
	room := account.Budget().Limit()/2 - bytes
	if account.Budget().Held() <= room {
		return
	}
	for _, session := range slices.Backward(ss.idleOf(account)) {
		room -= session.http.bytes
		if room < 0 {
			ss.end(session)
		}
	}
}

// idleOf returns the caller's sessions that have nothing open, longest-idle first.
func (ss *sessions) idleOf(account *access.Account) []*Session {
	idle := slices.DeleteFunc(ss.byID.Values(), func(s *Session) bool {
		return s.http.account != account || s.http.open.Load() > 0
	})
	slices.SortFunc(idle, func(a, b *Session) int { return cmp.Compare(a.http.lastUsed.Load(), b.http.lastUsed.Load()) })
	return idle
}

// enter returns the session with this id if it is c's, and keeps it from being idle until leave.
func (ss *sessions) enter(id string, c *access.Caller) *Session {
	session := ss.byID.Get(id)
	if session == nil || session.Caller().User != c.User {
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
	ss.hooks.Ended(session)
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
