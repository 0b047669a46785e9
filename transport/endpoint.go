package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
)

const (
	// maxHold is the longest Retry-After that a request waits out.
	maxHold = 30 * time.Second
	// maxRetries bounds the repeats of a request that was turned away, for each kind of reason.
	maxRetries = 2
)

// endpoint makes the HTTP requests of one connection. It adds credentials and
// cookies, follows redirects, renews tokens and honours Retry-After. It sends a
// request again only with proof that the server did not act on it.
type endpoint struct {
	url     *url.URL
	headers http.Header // the entry's, and our user agent
	opts    Options
	network http.RoundTripper
	cookies cookies
	reading *readBudget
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
	e := &endpoint{url: u, headers: entryHeaders(s, u), opts: opts, network: opts.HTTPClient.Transport, reading: newReadBudget(), stale: stale}
	if e.network == nil {
		e.network = http.DefaultTransport
	}
	e.cookies.hostJar = opts.HTTPClient.Jar
	return e, nil
}

// do sends hr, and returns its response if that is a success. Otherwise the error
// is a *StatusError, or says why there is no response.
func (e *endpoint) do(hr *httpRequest) (*http.Response, error) {
	creds, err := e.addHeaders(hr)
	if err != nil {
		return nil, err
	}
	var redirects []*http.Request
	for retries := 0; ; {
		if err := e.awaitHold(hr); err != nil {
			return nil, err
		}
		if err := e.addToken(hr, &creds); err != nil {
			return nil, err
		}
		req, resp, err := e.roundTrip(hr, creds)
		if err != nil || resp.StatusCode/100 == 2 {
			return resp, err
		}

		status := e.readStatus(hr, resp)
		if status.RetryAfter > 0 {
			e.holdUntil.Store(new(time.Now().Add(status.RetryAfter)))
		}
		mayRepeat := !hr.runsTool() || provesNotRun(resp, status)
		if mayRepeat {
			hr.markNotRun()
		}
		switch {
		case mayRepeat && isRedirect(resp):
			redirects = append(redirects, req)
			err = e.follow(hr, resp, redirects)
		case mayRepeat && wantsToken(resp):
			err = e.renewToken(hr, creds, resp, status, retries)
			retries++
		case mayRepeat && status.Code == http.StatusTooManyRequests && status.RetryAfter > 0 && retries < maxRetries:
			retries++
		case wantsToken(resp) && resp.Header.Get("WWW-Authenticate") != "":
			// This call is not sent again, but the next should have a better token.
			_ = e.renewToken(hr, creds, resp, status, 0)
			err = status
		case isRedirect(resp):
			err = unfollowed(hr, resp, status)
		default:
			err = status
		}
		if err != nil {
			return nil, err
		}
		hr.header = hr.header.Clone() // net/http may still be reading the last try's
	}
}

// awaitHold waits out the server's Retry-After. A probe fails as busy instead, or
// the silence that we keep ourselves would pass for a hang.
func (e *endpoint) awaitHold(hr *httpRequest) error {
	until := e.holdUntil.Load()
	if until == nil {
		return nil
	}
	wait := time.Until(*until)
	switch {
	case wait <= 0:
		return nil
	case wait > maxHold || (hr.request != nil && hr.request.Probe):
		return &StatusError{Code: http.StatusTooManyRequests, RetryAfter: wait}
	case !backoff.Sleep(hr, wait):
		return hr.Err()
	}
	return nil
}

// roundTrip gets a response to hr. It tries again while the request provably does
// not get through, as when a kept connection turns out to be closed.
func (e *endpoint) roundTrip(hr *httpRequest, creds credentials) (*http.Request, *http.Response, error) {
	var dialling *dialWatch // only a repeat pays for watching
	for try := 0; ; try++ {
		req := e.newRequest(dialling.context(hr), hr)
		var body *upload
		if hr.body != nil {
			body = hr.newUpload()
			if body == nil {
				return nil, nil, context.Canceled
			}
			req.Body, req.ContentLength = body, int64(len(hr.body))
		}
		resp, err := e.network.RoundTrip(req)
		if err == nil {
			e.cookiesFor(hr).keep(hr, creds, resp)
			return req, resp, nil
		}

		refused := refusedUnread(err)
		mayHaveBegun := body != nil && body.stop() != untouched && !refused
		if hr.Err() != nil || mayHaveBegun {
			return nil, nil, err
		}
		hr.markNotRun()
		if isDialError(err) || dialling.foundNoConnection() || (refused && try == maxRetries) {
			err = fmt.Errorf("%w: %w", commands.ErrUnavailable, err)
			e.stale(err)
			return nil, nil, err
		}
		if try == maxRetries {
			return nil, nil, err
		}
		dialling = new(dialWatch)
	}
}

func (e *endpoint) newRequest(ctx context.Context, hr *httpRequest) *http.Request {
	req := &http.Request{
		Method: hr.method, URL: hr.url, Host: hr.url.Host, Header: hr.header,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}
	req = req.WithContext(ctx)
	e.cookiesFor(hr).add(req)
	return req
}

// staleIfLoginNeeded passes err on, and ends the connection's use if only a person can mend it.
func (e *endpoint) staleIfLoginNeeded(err error) error {
	if errors.Is(err, commands.ErrNeedsAuth) {
		e.stale(err)
	}
	return err
}
