package transport

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// delivery tracks whether the server may be acting on an HTTP request. Once a
// request has been recalled as not sent, it cannot go out any more.
type delivery struct{ state atomic.Int32 }

const (
	waiting int32 = iota
	underWay
	recalled
)

func (d *delivery) begin() bool {
	return d.state.CompareAndSwap(waiting, underWay) || d.state.Load() == underWay
}

func (d *delivery) refused() { d.state.CompareAndSwap(underWay, waiting) }

func (d *delivery) recall() (sent bool) {
	d.state.CompareAndSwap(waiting, recalled)
	return d.state.Load() == underWay
}

// exchange is one HTTP request with its response. It is also the context that
// go-sdk gets for it, which is how the RoundTripper below go-sdk finds it.
type exchange struct {
	context.Context
	cancel context.CancelFunc
	delivery

	request  *Request // nil for a notification, a reply or the standing stream
	answered atomic.Bool
	// Set by the RoundTripper.
	status        int
	body          []byte   // of an error status
	held          *Message // the reply to initialize
	lastID, retry string   // from the event stream, to resume it
	resumed       bool
}

func (x *exchange) encoded() []byte {
	var buf bytes.Buffer
	writeRequest(&buf, x.request)
	return buf.Bytes()
}

type exchangeKey struct{}

// Value also offers the caller's values, though not its end.
func (x *exchange) Value(key any) any {
	if key == (exchangeKey{}) {
		return x
	}
	if v := x.Context.Value(key); v != nil || x.request == nil || x.request.Caller == nil {
		return v
	}
	return x.request.Caller.Value(key)
}

func (x *exchange) header() http.Header {
	if x.request == nil {
		return nil
	}
	return x.request.Header
}

// exchangeOf returns an exchange for go-sdk's own requests too.
func exchangeOf(req *http.Request) *exchange {
	if x, ok := req.Context().Value(exchangeKey{}).(*exchange); ok {
		return x
	}
	return &exchange{Context: req.Context(), cancel: func() {}}
}

// web is what the two HTTP transports share: an endpoint, and a goroutine for
// each exchange.
type web struct {
	*endpoint
	receiver Receiver
	limit    int
	life     context.Context
	end      context.CancelFunc

	mu      sync.Mutex // orders the start of a goroutine and the end of life
	running sync.WaitGroup
	idle    chan func()
}

func (w *web) open() {
	w.life, w.end = context.WithCancel(context.Background())
	w.idle = make(chan func())
}

func (w *web) newExchange(r *Request) *exchange {
	ctx, cancel := context.WithCancel(w.life)
	return &exchange{Context: ctx, cancel: cancel, request: r}
}

// spawn runs f on a goroutine of its own: one that has just finished another
// exchange if possible, since growing a new stack for net/http is a tenth of a call.
func (w *web) spawn(f func()) {
	select {
	case w.idle <- f:
		return
	default:
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.life.Err() == nil {
		w.running.Go(func() { w.work(f) })
	}
}

func (w *web) work(f func()) {
	const linger = time.Second
	for unwanted := time.NewTimer(linger); ; {
		f()
		unwanted.Reset(linger)
		select {
		case f = <-w.idle:
		case <-unwanted.C:
			return
		case <-w.life.Done():
			return
		}
	}
}

// stop cancels all exchanges and waits for them.
func (w *web) stop() {
	w.mu.Lock()
	w.end()
	w.mu.Unlock()
	w.running.Wait()
}

func (w *web) Recall(r *Request) (sent bool) {
	sent = r.exchange.recall()
	r.exchange.cancel()
	return sent
}

func (w *web) PID() int { return 0 }

// fail ends an exchange that brought no reply.
func (w *web) fail(x *exchange, err error) {
	defer x.cancel()
	if x.answered.Load() || x.Err() != nil {
		return
	}
	if err = bare(err); x.recall() {
		w.receiver.Doubt()
	} else {
		err = notSent(err)
	}
	w.receiver.Failed(x.request.ID, err)
}

// bare drops go-sdk's and net/http's wrapping, which quotes the URL with its query.
func bare(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
