package transport

import (
	"context"
	"net/http"
	"net/url"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// httpRequest is one HTTP request, through all its tries, and its response. It is
// also their context, which ends when the request is recalled or the connection closed.
type httpRequest struct {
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

	// response reads the body of the latest response.
	response meteredBody

	mu       sync.Mutex
	upload   *upload // of the try that the server may be acting on, or nil
	recalled bool
}

// Value also offers the caller's values, though not its end.
func (hr *httpRequest) Value(key any) any {
	if value := hr.Context.Value(key); value != nil || hr.caller == nil {
		return value
	}
	return hr.caller.Value(key)
}

// newUpload returns the body for the next try, or nil if the request was recalled.
func (hr *httpRequest) newUpload() *upload {
	hr.mu.Lock()
	defer hr.mu.Unlock()
	if hr.recalled {
		return nil
	}
	hr.upload = &upload{rest: hr.body}
	return hr.upload
}

// markNotRun notes that there is proof that the server did not act on the latest try.
func (hr *httpRequest) markNotRun() {
	hr.mu.Lock()
	defer hr.mu.Unlock()
	if hr.upload != nil {
		hr.upload.stop()
		hr.upload = nil
	}
}

// recall rules out further tries, and reports whether the server may have the request.
func (hr *httpRequest) recall() (sent bool) {
	hr.mu.Lock()
	defer hr.mu.Unlock()
	hr.recalled = true
	return hr.upload != nil && hr.upload.stop() == complete
}

// isReply reports whether m names the JSON-RPC request in the body as the one that it answers.
func (hr *httpRequest) isReply(m *Message) bool {
	return hr.request != nil && m.IsReply() && wire.NumericID(m.ID) == hr.request.ID
}

// runsTool reports whether a second run of the request could do harm.
func (hr *httpRequest) runsTool() bool { return hr.request != nil && !hr.request.Harmless }
