package serve

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// keepAlive is the longest silence in a response. Proxies cut one after a minute or less.
	keepAlive    = 20 * time.Second
	emptyComment = ":\n\n"
	// maxJoined is the size up to which copying a reply's pieces together is cheaper than writing each.
	maxJoined = 64 << 10
)

var errNoEvents = errors.New("the client takes no event stream, and so nothing ahead of the reply")

// formats says what a client takes as a response.
type formats struct{ json, events bool }

// response is an HTTP response: one JSON body, unless something must be sent
// ahead of the reply, which makes it an event stream. It may be used after it is
// closed, and then writes nothing.
type response struct {
	life    context.Context // the server's
	account *access.Account // pays for each message until it is written
	takes   formats

	mu        sync.Mutex
	w         http.ResponseWriter // nil once nothing more may be written
	streaming bool
	silence   *time.Timer
}

func newResponse(life context.Context, w http.ResponseWriter, account *access.Account, takes formats) *response {
	r := &response{life: life, account: account, takes: takes, w: w}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silence = time.AfterFunc(keepAlive, r.breakSilence)
	return r
}

func (r *response) breakSilence() {
	if !r.mu.TryLock() {
		return // a write is in progress, and starts the timer again when it ends
	}
	defer r.mu.Unlock()
	_ = r.writeStream([]byte(emptyComment)) // net/http cancels the request of a client that has gone
}

// close must be called before the HTTP handler returns.
func (r *response) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.w = nil
	r.silence.Stop()
}

func (r *response) setHeader(key, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.w.Header().Set(key, value)
}

// send sends a message ahead of the reply.
func (r *response) send(m outgoing) error {
	r.account.ForceBytes(m.size())
	defer r.account.GiveBytes(m.size())
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeEvent(m)
}

// sendRaw sends lines of an event stream that hold no message.
func (r *response) sendRaw(lines string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeStream([]byte(lines))
}

// finish sends the reply, or status 202 if that is nil. The status counts only if nothing was sent before.
func (r *response) finish(status int, reply outgoing) {
	size := reply.size()
	r.account.ForceBytes(size)
	defer r.account.GiveBytes(size)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.streaming && reply == nil:
	case r.streaming, !r.takes.json && reply != nil && status == http.StatusOK:
		_ = r.writeEvent(reply) // nothing more can be done for a client that has gone
	case reply == nil:
		setWriteDeadline(r.w, transferWait)
		r.w.WriteHeader(http.StatusAccepted)
	default:
		writeJSON(r.w, status, reply)
	}
	r.w = nil
}

// finishFor is finish for a reply that some requests must know the fate of.
// client is the HTTP request's context, which ends when the client hangs up.
func (r *response) finishFor(client context.Context, status int, reply outgoing, requests ...*Request) {
	mustKnow := slices.ContainsFunc(requests, func(req *Request) bool { return req.OnUndelivered != nil })
	if !mustKnow {
		r.finish(status, reply)
		return
	}
	// This is asked first, since a client may well hang up once it has the reply.
	gone := client.Err() != nil
	r.mu.Lock()
	w := r.w
	r.mu.Unlock()
	r.finish(status, reply)
	// A failed write shows in the flush too. A host's middleware may hide the means to flush.
	err := http.NewResponseController(w).Flush()
	if gone || (err != nil && !errors.Is(err, http.ErrNotSupported)) {
		for _, req := range requests {
			req.undelivered()
		}
	}
}

func (r *response) writeEvent(m outgoing) error {
	event := m.line(wire.EventStart, wire.EventEnd)
	defer event.Release()
	return r.writeStream(event.Bytes)
}

func (r *response) writeStream(data []byte) error {
	w := r.w
	if w == nil {
		return ErrGone
	}
	if !r.takes.events {
		return errNoEvents
	}
	if !r.streaming {
		r.streaming = true
		w.Header().Set("Content-Type", wire.ContentEvents)
		w.Header().Set("Cache-Control", "no-cache, no-transform")
		w.Header().Set("X-Accel-Buffering", "no")
	}
	defer r.silence.Reset(keepAlive)
	setWriteDeadline(w, transferWait)

	// A client that does not read must not hold up the server's end.
	shortened := make(chan struct{})
	unlink := context.AfterFunc(r.life, func() {
		defer close(shortened)
		setWriteDeadline(w, partingWait)
	})
	defer func() {
		if !unlink() {
			<-shortened
		}
	}()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}

var jsonType = []string{wire.ContentJSON}

func writeJSON(w http.ResponseWriter, status int, m outgoing) {
	size := m.size()
	header := w.Header()
	header["Content-Type"] = jsonType
	header["Content-Length"] = []string{strconv.Itoa(size)}
	setWriteDeadline(w, transferWait)
	w.WriteHeader(status)
	// Nothing can be done about a failed write: the client has gone.
	if size <= maxJoined {
		body := m.line("", "")
		defer body.Release()
		_, _ = w.Write(body.Bytes)
		return
	}
	for _, piece := range m {
		_, _ = w.Write(piece)
	}
}

// setWriteDeadline does nothing behind a host's middleware that hides the connection.
func setWriteDeadline(w http.ResponseWriter, wait time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(wait))
}
