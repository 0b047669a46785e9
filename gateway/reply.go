package gateway

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// keepAlive is the longest silence in a response. Proxies cut one after a minute or less.
const keepAlive = 20 * time.Second

// reply is an HTTP response: one JSON body, unless something must be sent ahead
// of the result, which makes it an event stream. It may be used after its
// handler has returned, and then writes nothing.
type reply struct {
	mu        sync.Mutex
	w         http.ResponseWriter // nil once ended
	streaming bool
	silence   *time.Timer

	life context.Context // the gateway's
}

func (s *Server) newReply(w http.ResponseWriter) *reply {
	r := &reply{w: w, life: s.life}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silence = time.AfterFunc(keepAlive, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		_ = r.stream([]byte(":\n\n")) // net/http cancels the request of a client that has gone
	})
	return r
}

func (r *reply) setHeader(key string, values []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.w.Header()[key] = values
}

func (r *reply) send(f frame) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.event(f)
}

func (r *reply) event(f frame) error {
	buf := f.join("event: message\ndata: ", "\n\n")
	defer release(buf)
	return r.stream(*buf)
}

func (r *reply) stream(b []byte) error {
	if r.w == nil {
		return errGone
	}
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache, no-transform")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	r.silence.Reset(keepAlive)
	control := http.NewResponseController(r.w)
	_ = control.SetWriteDeadline(time.Now().Add(transferWait))
	// A client that does not read must not hold up the gateway's end.
	hastened := make(chan struct{})
	stop := context.AfterFunc(r.life, func() {
		defer close(hastened)
		_ = control.SetWriteDeadline(time.Now().Add(partingWait))
	})
	_, err := r.w.Write(b)
	if err == nil {
		err = control.Flush()
	}
	if !stop() {
		<-hastened
	}
	return err
}

// finish sends the last message. The status counts only if it is also the first.
func (r *reply) finish(status int, f frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streaming {
		_ = r.event(f) // nothing more can be done for a client that has gone
	} else {
		writeJSON(r.w, cmp.Or(status, http.StatusOK), f)
	}
	r.w = nil
}

// replay sends a response of go-sdk's that holds no message.
func (r *reply) replay(t *transcript) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.streaming {
		maps.Copy(r.w.Header(), t.header)
		r.w.WriteHeader(cmp.Or(t.status, http.StatusOK))
		_, _ = r.w.Write(t.body)
	}
	r.w = nil
}

func (r *reply) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.w = nil
	r.silence.Stop()
}

var jsonType = []string{"application/json"}

func writeJSON(w http.ResponseWriter, status int, f frame) {
	buf := f.join("", "")
	defer release(buf)
	w.Header()["Content-Type"] = jsonType
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(*buf))}
	w.WriteHeader(status)
	if len(*buf) > smallMessage {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferWait))
	}
	_, _ = w.Write(*buf)
}

// transcript is the ResponseWriter that go-sdk gets for a POST.
type transcript struct {
	header http.Header
	status int
	body   []byte
}

func (t *transcript) Header() http.Header {
	if t.header == nil {
		t.header = http.Header{}
	}
	return t.header
}

func (t *transcript) WriteHeader(status int) { t.status = status }

func (t *transcript) Write(b []byte) (int, error) {
	t.body = append(t.body, b...)
	return len(b), nil
}

// message returns the body, which for subscriptions/listen is wrapped in an event.
func (t *transcript) message() []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(t.body, []byte("event: message\ndata: ")))
}

// passed reports whether the response has the placeholder for its result.
func (t *transcript) passed() bool {
	return t.status == 0 && bytes.HasSuffix(t.message(), []byte(`,"result":{}}`))
}

// passThrough lets go-sdk write a stream itself, between a reply's signs of life.
type passThrough struct{ *reply }

func (p passThrough) Header() http.Header { return p.w.Header() }

func (p passThrough) WriteHeader(status int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.w.Header().Set("X-Accel-Buffering", "no")
	p.w.WriteHeader(status)
	p.streaming = true
}

func (p passThrough) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(b), p.stream(b)
}
