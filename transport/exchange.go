package transport

import (
	"context"
	"net/http"
	"net/url"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// exchange is one HTTP request, through all its tries, and its response. It is
// also their context, which ends when the request is recalled or the connection closed.
type exchange struct {
	context.Context
	cancel context.CancelFunc

	method string
	url    *url.URL
	header http.Header // the protocol's own headers
	body   []byte      // nil for a GET or DELETE
	// request is what body holds. It is nil for anything but a request.
	request *Request
	// caller is the context of the host's call that this is for, or nil.
	caller context.Context

	mu       sync.Mutex
	upload   *upload // of the try that the server may be acting on, or nil
	recalled bool
}

// Value also offers the caller's values, though not its end.
func (x *exchange) Value(key any) any {
	if value := x.Context.Value(key); value != nil || x.caller == nil {
		return value
	}
	return x.caller.Value(key)
}

// newUpload returns the body for the next try, or nil if the request was recalled.
func (x *exchange) newUpload() *upload {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.recalled {
		return nil
	}
	x.upload = &upload{rest: x.body}
	return x.upload
}

// turnedAway notes that there is proof that the server did not act on the latest try.
func (x *exchange) turnedAway() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.upload != nil {
		x.upload.stop()
		x.upload = nil
	}
}

// recall rules out further tries, and reports whether the server may have the request.
func (x *exchange) recall() (sent bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.recalled = true
	return x.upload != nil && x.upload.stop() == complete
}

// isReply reports whether m names the exchange's request as the one that it answers.
func (x *exchange) isReply(m *Message) bool {
	return x.request != nil && m.IsReply() && wire.NumericID(m.ID) == x.request.ID
}

// runsTool reports whether a second run of the request could do harm.
func (x *exchange) runsTool() bool { return x.request != nil && !x.request.Harmless }
