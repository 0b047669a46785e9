package supervisortest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
)

var errCrashed = errors.New("the staged server crashed")

// network carries requests to one server, and to no other host. Its waits are on channels only,
// and a handler, which may hold a lock, never waits to write: that is what lets
// time pass under testing/synctest.
type network struct{ server *Server }

func (n network) RoundTrip(req *http.Request) (*http.Response, error) {
	s := n.server
	if req.URL.Host != s.host {
		return nil, refuse(req, errors.New("no staged server has this address"))
	}
	// The handler gets the request's end, but none of the caller's values.
	ctx, cut := context.WithCancelCause(context.Background())
	x := &exchange{
		server: s, ctx: ctx, cut: cut,
		header: http.Header{}, headed: make(chan *http.Response, 1), written: make(chan struct{}, 1),
	}
	if !s.admit(x) {
		cut(nil)
		return nil, refuse(req, errCrashed)
	}
	unwatch := context.AfterFunc(req.Context(), func() { cut(req.Context().Err()) })
	context.AfterFunc(ctx, func() {
		unwatch()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.exchanges, x)
	})
	go x.serve(req.Clone(ctx))

	select {
	case resp := <-x.headed:
		if s.awake(ctx) == nil {
			resp.Request = req
			return resp, nil
		}
	case <-ctx.Done():
	}
	return nil, context.Cause(ctx)
}

func refuse(req *http.Request, why error) error {
	if req.Body != nil {
		req.Body.Close()
	}
	return &net.OpError{Op: "dial", Net: "staged", Err: why}
}

func (s *Server) admit(x *exchange) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unnoticed {
		s.unnoticed = false
		return false
	}
	s.exchanges[x] = true
	return true
}

// exchange is one request. It is the handler's ResponseWriter and the client's Body.
type exchange struct {
	server  *Server
	ctx     context.Context
	cut     context.CancelCauseFunc
	header  http.Header
	head    sync.Once
	headed  chan *http.Response
	written chan struct{} // wakes the reader

	mu   sync.Mutex
	body bytes.Buffer
	done bool
}

func (x *exchange) serve(req *http.Request) {
	if req.Body == nil {
		req.Body = http.NoBody
	}
	defer req.Body.Close()
	if x.server.awake(x.ctx) == nil {
		x.server.handler().ServeHTTP(x, req)
		x.Flush()
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.done = true
	close(x.written)
}

func (x *exchange) Header() http.Header { return x.header }

func (x *exchange) WriteHeader(status int) {
	x.head.Do(func() {
		x.headed <- &http.Response{StatusCode: status, Header: x.header.Clone(), Body: x, ContentLength: -1}
	})
}

func (x *exchange) Flush() { x.WriteHeader(http.StatusOK) }

func (x *exchange) Write(p []byte) (int, error) {
	x.Flush()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.done {
		return 0, io.ErrClosedPipe
	}
	select {
	case x.written <- struct{}{}:
	default:
	}
	return x.body.Write(p)
}

func (x *exchange) Read(p []byte) (int, error) {
	for x.server.awake(x.ctx) == nil {
		x.mu.Lock()
		n, err := x.body.Read(p)
		done := x.done
		x.mu.Unlock()
		if err == nil || done {
			return n, err
		}
		select {
		case <-x.written:
		case <-x.ctx.Done():
		}
	}
	return 0, context.Cause(x.ctx)
}

func (x *exchange) Close() error {
	x.cut(context.Canceled)
	return nil
}
