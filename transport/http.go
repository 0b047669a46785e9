package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

var (
	contentJSON        = []string{wire.ContentJSON}
	acceptEvents       = []string{wire.ContentEvents}
	acceptJSONOrEvents = []string{wire.ContentJSON + ", " + wire.ContentEvents}
)

// httpConn is what the two HTTP transports share.
type httpConn struct {
	endpoint *endpoint
	workers  *workers
	receiver Receiver
	// checks numbers the requests of checkSession. A session's own ids are far higher.
	checks atomic.Int64
}

func newHTTPConn(s config.Server, opts Options, r Receiver) (*httpConn, error) {
	e, err := newEndpoint(s, opts, r.Stale)
	if err != nil {
		return nil, err
	}
	return &httpConn{endpoint: e, workers: newWorkers(), receiver: r}, nil
}

func (c *httpConn) limit() int { return c.endpoint.opts.MessageLimit() }

// newHTTPRequest returns an HTTP request that ends with ctx. Its caller must cancel it.
func newHTTPRequest(ctx context.Context, method string, target *url.URL) *httpRequest {
	hr := &httpRequest{method: method, url: target, header: make(http.Header, 8)}
	hr.Context, hr.cancel = context.WithCancel(ctx)
	switch method {
	case http.MethodPost:
		hr.header["Content-Type"] = contentJSON
		hr.header["Accept"] = acceptJSONOrEvents
	case http.MethodGet:
		hr.header["Accept"] = acceptEvents
	}
	return hr
}

// contain runs f, which may call the host's RoundTripper or token store. A panic there becomes f's error.
func (c *httpConn) contain(f func() error) error {
	return contain(c.endpoint.opts.Logger, "the HTTP client", f)
}

// start runs send for a request on a goroutine of its own, and fails the request if send does.
func (c *httpConn) start(r *Request, target *url.URL, send func(*httpRequest) error) {
	hr := newHTTPRequest(c.workers.life, http.MethodPost, target)
	hr.request, hr.caller = r, r.Caller
	r.http = hr
	c.workers.run(func() {
		defer hr.cancel()
		err := c.contain(func() error {
			hr.body = r.appendTo(nil)
			return send(hr)
		})
		if err == nil || hr.Err() != nil {
			return
		}
		if hr.recall() {
			err = callerr.WithoutNotSent(err)
			c.receiver.ProbeNow()
		} else {
			err = callerr.NotSent(err)
		}
		c.receiver.Failed(r.ID, err)
	})
}

// post sends a notification or a reply. prepare adds the transport's headers.
func (c *httpConn) post(ctx context.Context, target *url.URL, m Message, prepare func(*httpRequest)) error {
	hr := newHTTPRequest(c.workers.life, http.MethodPost, target)
	defer hr.cancel()
	defer context.AfterFunc(ctx, hr.cancel)()
	hr.body = m.Append(nil)
	prepare(hr)
	return c.doAndDiscard(hr)
}

// doAndDiscard sends a request of whose response only the status matters.
func (c *httpConn) doAndDiscard(hr *httpRequest) error {
	return c.contain(func() error {
		resp, err := c.endpoint.do(hr)
		if err == nil {
			discard(resp)
		}
		return err
	})
}

// checkSession finds out whether a request was refused because its session is
// gone. Servers give a tool's own failure the same statuses, so a request that
// cannot be bad is sent too. If that is refused as well, the connection is stale.
// If it is refused in the same words, the first never got to its tool, and
// checkSession returns the error that has it sent again. Otherwise it returns nil.
func (c *httpConn) checkSession(hr *httpRequest, status *StatusError, prepare func(*httpRequest)) error {
	if !status.mayMeanNoSession() {
		return nil
	}
	check := newHTTPRequest(hr, http.MethodPost, hr.url)
	defer check.cancel()
	check.request = &Request{ID: c.checks.Add(1), Method: wire.ListTools, Params: []byte("{}"), Version: hr.request.Version, Harmless: true}
	check.body, check.caller = check.request.appendTo(nil), hr.caller
	prepare(check)
	again, refused := errors.AsType[*StatusError](c.doAndDiscard(check))
	if !refused || !again.mayMeanNoSession() {
		return nil
	}

	c.receiver.Stale(ErrSessionExpired)
	if hr.runsTool() && !status.sameRefusal(again) {
		return nil
	}
	hr.markNotRun()
	return fmt.Errorf("%w: %w", commands.ErrUnavailable, ErrSessionExpired)
}

// deliverReplyIn gives the receiver the reply in an error response, and reports whether there was one.
// A refusal for a limit is not the reply to a request of our own, which must be tried again later.
func (c *httpConn) deliverReplyIn(hr *httpRequest, status *StatusError) bool {
	limited := status.RetryAfter > 0 || status.Code == http.StatusTooManyRequests
	if status.reply == nil || (limited && !hr.runsTool()) {
		return false
	}
	c.receiver.Receive(*status.reply, hr.request.ID)
	return true
}

func (c *httpConn) Recall(r *Request) (sent bool) {
	sent = r.http.recall()
	r.http.cancel()
	return sent
}

// Unread cannot tell, since a server's machine takes bytes that the server has not read.
func (c *httpConn) Unread(*Request) bool { return false }

func (c *httpConn) PID() int { return 0 }
