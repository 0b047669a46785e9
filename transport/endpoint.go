package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// StatusError is an HTTP response that carried no reply.
type StatusError struct {
	Code int
	// RetryAfter is how long the server asked to be left alone, or 0.
	RetryAfter time.Duration
}

// Error gives the status.
func (e *StatusError) Error() string {
	s := fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
	if e.RetryAfter > 0 {
		s += fmt.Sprintf(", retry after %v", e.RetryAfter.Round(time.Second))
	}
	return s
}

// Is makes a 429 match commands.ErrBusy, and a 413 commands.ErrTooLarge.
func (e *StatusError) Is(target error) bool {
	return (target == commands.ErrBusy && e.Code == http.StatusTooManyRequests) ||
		(target == commands.ErrTooLarge && e.Code == http.StatusRequestEntityTooLarge)
}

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
	headers map[string]string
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
	e := &endpoint{url: u, headers: s.Headers, opts: opts, base: opts.HTTPClient.Transport, stale: stale}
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

// do sends req, with the body of x's request if it has one.
func (e *endpoint) do(req *http.Request, x *exchange, extra http.Header) (*http.Response, error) {
	ctx := req.Context()
	if !e.owns(req.URL) {
		return nil, fmt.Errorf("the server points to another origin, %s://%s", req.URL.Scheme, req.URL.Host)
	}
	header, perCaller, err := e.header(req, extra)
	if err != nil {
		return nil, err
	}
	authorizer := e.opts.Authorizer
	if header.Get("Authorization") != "" {
		authorizer = nil
	}
	for try := 0; ; try++ {
		if err := e.hold(ctx, x.request != nil && x.request.Probe); err != nil {
			return nil, err
		}
		attempt := *req
		attempt.Header = header
		if try > 0 {
			attempt.Header = header.Clone()
		}
		if x.request != nil {
			body := x.encoded()
			attempt.ContentLength = int64(len(body))
			attempt.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		}
		if attempt.GetBody != nil {
			if attempt.Body, err = attempt.GetBody(); err != nil {
				return nil, err
			}
		}
		var token string
		if authorizer != nil {
			if token, err = authorizer.Token(ctx); err != nil {
				return nil, e.unauthorized(err)
			} else if token != "" {
				attempt.Header.Set("Authorization", "Bearer "+token)
			}
		}
		resp, err := e.roundTrip(&attempt, &x.delivery)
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

// header returns the request's headers with ours, and whether the caller's
// context supplied some, which may be credentials.
func (e *endpoint) header(req *http.Request, extra http.Header) (header http.Header, perCaller bool, err error) {
	header = make(http.Header, len(req.Header)+len(e.headers)+2)
	add := func(from http.Header) {
		for name, values := range from {
			header[http.CanonicalHeaderKey(name)] = values
		}
	}
	for name, value := range e.headers {
		header.Set(name, value)
	}
	if e.opts.Headers != nil {
		ctx := req.Context()
		own, err := guard.Call(ctx, e.opts.Logger, "the header hook", func() (http.Header, error) { return e.opts.Headers(ctx) })
		if err != nil {
			return nil, false, fmt.Errorf("getting headers: %w", err)
		}
		add(own)
		perCaller = len(own) > 0
	}
	add(req.Header) // the protocol's own win
	add(extra)
	return header, perCaller, nil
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

// turnedAway reports whether a status says that the request was not acted on.
// A gateway's 5xx, or a 408, can follow work that was done.
func turnedAway(code int) bool {
	return code == http.StatusTemporaryRedirect || code == http.StatusPermanentRedirect || code == http.StatusMovedPermanently ||
		(code >= 400 && code <= http.StatusUnavailableForLegalReasons && code != http.StatusRequestTimeout)
}

func unreachable(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op == "dial" || op.Op == "proxyconnect"
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

func retryAfter(resp *http.Response) time.Duration {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	// A mistaken date must not switch a server off for good.
	const longest = time.Hour
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(max(time.Duration(seconds)*time.Second, time.Millisecond), longest)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(at), time.Millisecond), longest)
	}
	return 0
}

// discard reads a short body to its end, so that its connection is used again.
func discard(resp *http.Response) {
	if resp.ContentLength > 0 && resp.ContentLength <= 4<<10 {
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	resp.Body.Close()
}
