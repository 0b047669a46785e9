package serve

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
)

const (
	// sessionBytes is about what a session holds, beside its client's capabilities.
	sessionBytes = 2 << 10
	// writerIdleFactor times [Limits.SessionIdle] is how long a session that has written is kept. By default that is a week.
	writerIdleFactor = 7 * 24
)

// httpState is the part of a [Session] that only HTTP uses.
type httpState struct {
	id      string
	account *access.Account
	bytes   int // taken from the account

	open      atomic.Int32 // HTTP requests in progress
	lastUsed  atomic.Int64 // when the latest ended, in Unix nanoseconds
	streaming atomic.Bool  // a GET is open
	written   atomic.Bool  // see [Session.MarkWritten]
	overdue   atomic.Bool  // it is kept only because it has written
}

// MarkWritten says that the session may have left state in a server. If we end it,
// its client begins another unasked, whose next write would run on a blank server.
// So such a session is kept far longer, and is the last to make room.
func (s *Session) MarkWritten() { s.http.written.Store(true) }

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
	if err := ss.takeSlot(c); err != nil {
		c.Account.GiveBytes(bytes)
		return nil, err
	}
	session := newSession(life, c, ss.hooks)
	session.http.id = rand.Text()
	session.http.account = c.Account
	session.http.bytes = bytes
	session.http.open.Store(1) // the initialize request
	ss.byID.Add(session.http.id, session)
	return session, nil
}

// TakeSessionSlot counts a subscription stream among the client's [access.Sessions], which it must give back.
func (s *Server) TakeSessionSlot(c Client) error { return s.sessions.takeSlot(c) }

// takeSlot ends idle sessions if it must, since many clients never end theirs. They
// are the caller's own, or if all callers have too many, another's that is overdue.
func (ss *sessions) takeSlot(c Client) error {
	err := c.Account.Take(access.Sessions)
	if err == nil {
		return nil
	}
	limit, _ := errors.AsType[*access.LimitError](err)
	anyones := limit != nil && limit.Limit == "maxSessions"
	mayGo := func(s *Session) bool { return s.http.account == c.Account || (anyones && s.http.overdue.Load()) }
	for _, session := range ss.idle(mayGo) {
		ss.end(session)
		if c.Account.Take(access.Sessions) == nil {
			return nil
		}
	}
	return err
}

// makeRoomForBytes ends the caller's idle sessions until the others and a
// new one fit in half of its budget, so that they cannot crowd out its requests.
func (ss *sessions) makeRoomForBytes(account *access.Account, bytes int) {
	room := account.Budget().Limit()/2 - bytes
	if account.Budget().Held() <= room {
		return
	}
	isOwn := func(s *Session) bool { return s.http.account == account }
	for _, session := range slices.Backward(ss.idle(isOwn)) {
		room -= session.http.bytes
		if room < 0 {
			ss.end(session)
		}
	}
}

// idle returns the matching sessions that have nothing open, in the order in which
// they make room: those that have not written first, and then the longest idle.
func (ss *sessions) idle(match func(*Session) bool) []*Session {
	var readers, writers []*Session
	for _, s := range ss.byID.Values() {
		switch {
		case s.http.open.Load() > 0 || !match(s):
		case s.http.written.Load():
			writers = append(writers, s)
		default:
			readers = append(readers, s)
		}
	}
	byLastUse := func(a, b *Session) int { return cmp.Compare(a.http.lastUsed.Load(), b.http.lastUsed.Load()) }
	slices.SortFunc(readers, byLastUse)
	slices.SortFunc(writers, byLastUse)
	return append(readers, writers...)
}

// enter returns the session with this id if it is c's, and keeps it from being idle until leave.
func (ss *sessions) enter(id string, c Client) *Session {
	session := ss.byID.Get(id)
	if session == nil || session.Caller().User != c.Caller.User || session.Server != c.Server {
		return nil
	}
	session.caller.Store(c.Caller)
	session.http.open.Add(1)
	session.http.overdue.Store(false)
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

func (ss *sessions) endIdle(limit time.Duration) {
	now := time.Now()
	for _, session := range ss.byID.Values() {
		idleFor := now.Sub(time.Unix(0, session.http.lastUsed.Load()))
		switch {
		case session.http.open.Load() > 0 || idleFor <= limit:
		case session.http.written.Load() && idleFor/writerIdleFactor <= limit:
			if !session.http.overdue.Swap(true) {
				ss.hooks.Overdue(session)
			}
		default:
			ss.end(session)
		}
	}
}

func (ss *sessions) endAll() {
	for _, session := range ss.byID.Values() {
		ss.end(session)
	}
}
