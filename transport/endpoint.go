package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const (
	// maxHold is the longest Retry-After that a request waits out.
	maxHold = 30 * time.Second
	// maxRetries bounds the repeats of a request that was turned away unread.
	maxRetries = 2
)

// endpoint makes the HTTP requests of one connection: it adds credentials,
// renews tokens and honours Retry-After.
type endpoint struct {
	url     *url.URL
	headers http.Header
	opts    Options
	base    http.RoundTripper
	// stale is told when the server is unreachable or wants a login.
	stale func(error)

	holdUntil atomic.Pointer[time.Time]
}

func newEndpoint(s config.Server, opts Options, stale func(error)) (*endpoint, error) {
	u, err := url.Parse(s.URL)
	if err != nil {
		return nil, fmt.Errorf("%w: the URL is malformed", ErrHopeless)
	}
	opts.HTTPClient = cmp.Or(opts.HTTPClient, http.DefaultClient)
	e := &endpoint{url: u, headers: http.Header{}, opts: opts, base: opts.HTTPClient.Transport, stale: stale}
	for name, value := range s.Headers {
		e.headers.Set(name, value)
	}
	if e.base == nil {
		e.base = http.DefaultTransport
	}
	return e, nil
}

// client returns the host's client over another RoundTripper. Its timeout is
// left out, since it would cut streams.
func (e *endpoint) client(rt http.RoundTripper) *http.Client {
	return &http.Client{Transport: rt, Jar: e.opts.HTTPClient.Jar, CheckRedirect: e.opts.HTTPClient.CheckRedirect}
}

// owns reports whether u is the configured origin, or its upgrade to https.
func (e *endpoint) owns(u *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	if u.Scheme == e.url.Scheme && u.Host == e.url.Host {
		return true
	}
	same := u.Scheme == e.url.Scheme && port(u) == port(e.url)
	upgraded := u.Scheme == "https" && port(e.url) == "80" && port(u) == "443"
	return strings.EqualFold(u.Hostname(), e.url.Hostname()) && (same || upgraded)
}

// do sends req, with the body of x's request if it has one. It completes req in
// place, which a RoundTripper may only because all its callers are in this package
// or go-sdk, and use a request once.
func (e *endpoint) do(req *http.Request, x *exchange, extra http.Header) (*http.Response, error) {
	ctx := req.Context()
	if !e.owns(req.URL) {
		return nil, fmt.Errorf("the server points to another origin, %s://%s", req.URL.Scheme, req.URL.Host)
	}
	perCaller, err := e.addHeaders(req, extra)
	if err != nil {
		return nil, err
	}
	authorizer := e.opts.Authorizer
	if req.Header.Get("Authorization") != "" {
		authorizer = nil
	}
	if x.request != nil {
		body := x.encoded()
		req.ContentLength = int64(len(body))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	}
	for try := 0; ; try++ {
		if err := e.hold(ctx, x.request != nil && x.request.Probe); err != nil {
			return nil, err
		}
		if try > 0 {
			req = req.Clone(ctx) // the transport may still be reading the last
		}
		if req.GetBody != nil {
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
		var token string
		if authorizer != nil {
			if token, err = authorizer.Token(ctx); err != nil {
				return nil, e.unauthorized(err)
			} else if token != "" {
				req.Header.Set("Authorization", "Bearer "+token)
			}
		}
		resp, err := e.roundTrip(req, &x.delivery)
		if err != nil {
			return nil, err
		}
		switch code := resp.StatusCode; {
		case code == http.StatusTooManyRequests && try < maxRetries && retryAfter(resp) > 0:
		case code == http.StatusUnauthorized && perCaller && authorizer == nil:
			err = fmt.Errorf("%w: %w", commands.ErrNeedsAuth, &StatusError{Code: code})
		case authorizer == nil || (code != http.StatusUnauthorized && code != http.StatusForbidden):
			return resp, nil
		default:
			if err = authorizer.Rejected(ctx, token, resp); err == nil && try >= maxRetries {
				err = fmt.Errorf("%w: each new token was refused", commands.ErrNeedsAuth)
			}
			// A 403, or a 401 to a caller's own credentials, leaves other requests allowed.
			if code == http.StatusUnauthorized && req.Method == http.MethodPost && (token != "" || !perCaller) {
				err = e.unauthorized(err)
			}
		}
		discard(resp)
		if err != nil {
			return nil, err
		}
	}
}

func (e *endpoint) unauthorized(err error) error {
	if errors.Is(err, commands.ErrNeedsAuth) {
		e.stale(err)
	}
	return err
}

// addHeaders adds ours to the protocol's own, which win, and reports whether the
// caller's context supplied some, which may be credentials.
func (e *endpoint) addHeaders(req *http.Request, extra http.Header) (perCaller bool, err error) {
	var own http.Header
	if e.opts.Headers != nil {
		ctx := req.Context()
		own, err = guard.Call(ctx, e.opts.Logger, "the header hook", func() (http.Header, error) { return e.opts.Headers(ctx) })
		if err != nil {
			return false, fmt.Errorf("getting headers: %w", err)
		}
	}
	for _, from := range [...]http.Header{extra, own, e.headers} {
		for name, values := range from {
			if name = http.CanonicalHeaderKey(name); req.Header[name] == nil {
				req.Header[name] = values
			}
		}
	}
	return len(own) > 0, nil
}

func (e *endpoint) roundTrip(req *http.Request, sent *delivery) (*http.Response, error) {
	if !sent.begin() {
		return nil, context.Canceled
	}
	resp, err := e.base.RoundTrip(req)
	if err != nil {
		if unreachable(err) && req.Context().Err() == nil {
			sent.refused()
			err = fmt.Errorf("%w: %w", commands.ErrUnavailable, err)
			e.stale(err)
		}
		return nil, err
	}
	if turnedAway(resp.StatusCode) {
		sent.refused()
	}
	if wait := retryAfter(resp); wait > 0 {
		e.holdUntil.Store(new(time.Now().Add(wait)))
	}
	return resp, nil
}

// hold waits out the server's Retry-After. A probe fails as busy instead, or
// the silence that we keep ourselves would pass for a hang.
func (e *endpoint) hold(ctx context.Context, probe bool) error {
	until := e.holdUntil.Load()
	if until == nil {
		return nil
	}
	if wait := time.Until(*until); wait > maxHold || (wait > 0 && probe) {
		return &StatusError{Code: http.StatusTooManyRequests, RetryAfter: wait}
	} else if wait > 0 && !backoff.Sleep(ctx, wait) {
		return ctx.Err()
	}
	return nil
}
