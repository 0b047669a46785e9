package transport

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How a request is sent in a session that another connection has opened. A legacy
// server may know a task only in the session that started it.

// SessionID returns the id that a server over streamable HTTP has given, or "".
func SessionID(conn Conn) string {
	if c, ok := conn.(*streamable); ok && c.session.Load() != nil {
		return *c.session.Load()
	}
	return ""
}

// KeepSession has Close leave the session to expire at the server, so that it can be borrowed.
func KeepSession(conn Conn) {
	if c, ok := conn.(*streamable); ok {
		c.keepsSession.Store(true)
	}
}

// refusedBorrowed is [streamable.refused] for a borrowed session, whose end says nothing of the connection's own.
func (c *streamable) refusedBorrowed(hr *httpRequest, status *StatusError, err error) error {
	if c.deliverReplyIn(hr, status) {
		return nil
	}
	if status.mayMeanNoSession() {
		return fmt.Errorf("%w: %w", ErrSessionExpired, err)
	}
	return err
}

// borrowedID stands in for the id of a server's request in a borrowed session. It keeps
// that apart from the ids of the connection's own session, and says where the reply must go.
type borrowedID struct {
	Session string          `json:"borrowed"`
	ID      json.RawMessage `json:"id"`
}

// markBorrowed gives a message of a borrowed session a [borrowedID] wherever it names a server's request.
func markBorrowed(m Message, session string) Message {
	mark := func(id json.RawMessage) json.RawMessage {
		marked, _ := jsonx.Marshal(borrowedID{session, id}) // the id was read as JSON
		return marked
	}
	switch {
	case m.IsRequest():
		m.ID = mark(m.ID)
	case m.Method == wire.Cancelled:
		cancellation := jsonx.Lenient[wire.Cancellation](m.Params)
		cancellation.RequestID = mark(cancellation.RequestID)
		m.Params, _ = jsonx.Marshal(cancellation)
	}
	return m
}

// unmarkBorrowed undoes markBorrowed in a reply, and returns the session that it belongs in, or "".
func unmarkBorrowed(m *Message) (session string) {
	if !bytes.HasPrefix(m.ID, []byte(`{"borrowed":`)) {
		return ""
	}
	marked := jsonx.Lenient[borrowedID](m.ID)
	m.ID = marked.ID
	return marked.Session
}
