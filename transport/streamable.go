package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// streamable is streamable HTTP: each message is a POST, and a request's reply
// comes in its response. In the legacy era there can also be a session id, and a
// stream on which the server speaks first.
type streamable struct {
	*httpConn
	version      atomic.Pointer[string] // nil until negotiated
	session      atomic.Pointer[string] // nil unless the server gave an id
	keepsSession atomic.Bool
	closing      sync.Once
	closed       chan struct{} // made by the first Close, and closed when that returns
}

func dialStreamable(s config.Server, opts Options, r Receiver) (Conn, error) {
	conn, err := newHTTPConn(s, opts, r)
	if err != nil {
		return nil, err
	}
	return &streamable{httpConn: conn}, nil
}

func (c *streamable) Send(r *Request) { c.start(r, c.endpoint.url, c.send) }

// send posts a request, and delivers its reply or says why there is none.
func (c *streamable) send(hr *httpRequest) error {
	c.addProtocolHeaders(hr)
	resp, err := c.endpoint.do(hr)
	if status, ok := errors.AsType[*StatusError](err); ok {
		return c.refused(hr, status, err)
	} else if err != nil {
		return err
	}
	if id := resp.Header[wire.HeaderSession]; len(id) > 0 && hr.request.Session == "" && !wire.IsModern(hr.request.Version) {
		c.keepSession(id[0], hr.request.Method == wire.Initialize)
	}
	reader := replyReader{conn: c, http: hr}
	return reader.read(resp)
}

// Sessionless reports whether conn is streamable HTTP on which the server has given no session id.
func Sessionless(conn Conn) bool {
	c, ok := conn.(*streamable)
	return ok && c.session.Load() == nil
}

// keepSession notes the session's id. Only a new handshake replaces one.
func (c *streamable) keepSession(id string, handshake bool) {
	if id != "" && (handshake || c.session.Load() == nil) {
		c.session.Store(new(id))
	}
}

// refused makes sense of an error status. err is the error that holds it.
func (c *streamable) refused(hr *httpRequest, status *StatusError, err error) error {
	if hr.request.Session != "" {
		return c.refusedBorrowed(hr, status, err)
	}
	if hr.header[wire.HeaderSession] != nil {
		if gone := c.checkSession(hr, status, c.addProtocolHeaders); gone != nil {
			return gone
		}
	}
	if c.deliverReplyIn(hr, status) {
		return nil
	}
	if hr.request.Method == wire.Initialize && status.mayMeanWrongTransport() {
		return fmt.Errorf("%w: %w", ErrWrongTransport, err)
	}
	return err
}

// addProtocolHeaders adds what the protocol has a client repeat outside the body.
func (c *streamable) addProtocolHeaders(hr *httpRequest) {
	r := hr.request
	version := c.negotiated()
	if r != nil {
		version = r.Version
	}
	if version == "" {
		return // it is initialize, which begins afresh
	}
	hr.header[wire.HeaderVersion] = []string{version}
	// A modern server has an id only if it also answered an initialize that was sent beside server/discover.
	if id := c.session.Load(); id != nil && !wire.IsModern(version) {
		hr.header[wire.HeaderSession] = []string{*id}
	}
	if r != nil && r.Session != "" {
		hr.header[wire.HeaderSession] = []string{r.Session}
	}
	if r == nil || !wire.IsModern(version) {
		return
	}
	hr.header[wire.HeaderMethod] = []string{r.Method}
	if r.Name != "" {
		hr.header[wire.HeaderName] = []string{wire.EncodeHeaderValue(r.Name)}
	}
	maps.Copy(hr.header, r.Header)
}

func (c *streamable) Post(ctx context.Context, m Message) error {
	if wire.IsModern(c.negotiated()) {
		return nil // there are no notifications, and closing a response cancels its request
	}
	borrowed := unmarkBorrowed(&m)
	err := c.post(ctx, c.endpoint.url, m, func(hr *httpRequest) {
		c.addProtocolHeaders(hr)
		if borrowed != "" {
			hr.header[wire.HeaderSession] = []string{borrowed}
		}
	})
	if m.Method == wire.Initialized {
		c.openServerStream()
	}
	return err
}

func (c *streamable) Negotiated(version string) { c.version.Store(&version) }

func (c *streamable) negotiated() string {
	if version := c.version.Load(); version != nil {
		return *version
	}
	return ""
}

// Close lets a second caller wait on a channel. Waiting inside the Once would
// stop the clock of testing/synctest, which the first needs for its grace to pass.
func (c *streamable) Close(grace time.Duration) {
	first := false
	c.closing.Do(func() { first, c.closed = true, make(chan struct{}) })
	if !first {
		<-c.closed
		return
	}
	defer close(c.closed)
	c.workers.stop()
	if c.session.Load() != nil && !c.keepsSession.Load() {
		c.endSession(grace)
	}
	c.receiver.Ended(errClosed)
}

// endSession tells the server that it can forget us.
func (c *streamable) endSession(grace time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	hr := newHTTPRequest(ctx, http.MethodDelete, c.endpoint.url)
	defer hr.cancel()
	hr.header[wire.HeaderSession] = []string{*c.session.Load()}
	c.addProtocolHeaders(hr)
	_ = c.doAndDiscard(hr) // a session that is not ended expires
}
