package transport

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// errTaken tells go-sdk that it has nothing more to do for a request.
var errTaken = errors.New("the response was read")

// RoundTrip is the layer below go-sdk. It puts in a request's real body and
// reads the response. go-sdk gets back an error, which ends that request only,
// or else just what it needs: a session id, or the place to resume a stream from.
func (c *streamable) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	extra := x.header()
	if header := c.legacyHeader.Load(); header != nil {
		extra = *header
	}
	switch {
	case req.Method == http.MethodDelete:
		ctx, cancel := context.WithTimeout(req.Context(), time.Duration(c.farewell.Load()))
		defer cancel()
		req = req.WithContext(ctx)
	case req.Method == http.MethodGet && x.request != nil:
		return c.resume(req, extra, x)
	}
	resp, err := c.do(req, x, extra)
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode/100 == 3 && resp.Header.Get("Location") != "":
		return resp, nil
	case resp.StatusCode/100 != 2:
		x.status = max(resp.StatusCode, http.StatusBadRequest)
		x.body, _ = readBody(resp, min(c.limit, 1<<20))
		return nil, &StatusError{Code: resp.StatusCode, RetryAfter: retryAfter(resp)}
	case x.request == nil:
		return resp, nil
	}

	if x.status = resp.StatusCode; isEventStream(resp) {
		err = c.readStream(x, resp)
	} else {
		err = c.readJSON(x, resp)
	}
	if err != nil {
		return nil, err
	}
	if x.lastID != "" && !x.answered.Load() {
		// Unless the server names a delay, a broken stream is tried again at once.
		resp.Body = breakingAt(x.lastID, cmp.Or(x.retry, "10"))
		return resp, nil
	}
	if x.request.Method != "initialize" {
		return nil, errTaken
	}
	resp.Header.Set("Content-Type", "application/json")
	resp.Body = io.NopCloser(strings.NewReader(`{"jsonrpc":"2.0","id":0,"result":0}`))
	return resp, nil
}

func (c *streamable) readJSON(x *exchange, resp *http.Response) error {
	body, err := readBody(resp, c.limit)
	if err != nil || (len(body) == 0 && x.status == http.StatusAccepted) { // the reply may yet come on the standing stream
		return err
	}
	if err = c.receive(x, body); err == nil && !x.answered.Load() {
		return errors.New("the response is not a JSON-RPC reply")
	}
	return err
}

// readStream delivers the events that answer a request. Without an error it was
// answered, or can be resumed.
func (c *streamable) readStream(x *exchange, resp *http.Response) error {
	defer resp.Body.Close()
	stream := newEventStream(resp.Body, c.limit, false)
	for e, ok := stream.next(); ok; e, ok = stream.next() {
		x.lastID, x.retry = cmp.Or(e.id, x.lastID), cmp.Or(e.retry, x.retry)
		switch {
		case x.answered.Load():
		case e.long:
			return tooLarge(c.limit)
		case e.name == "endpoint":
			return ErrWrongTransport
		case e.isMessage():
			if err := c.receive(x, e.data); err != nil || x.held != nil {
				return err
			} else if x.answered.Load() {
				// The stream should end now, and reading to its end saves the TCP connection.
				defer time.AfterFunc(time.Second, x.cancel).Stop()
			}
		}
	}
	if !x.answered.Load() && (x.lastID == "" || c.legacyHeader.Load() == nil) {
		return errStreamEnded
	}
	return nil
}

// breakingAt returns a stream that has go-sdk resume from an event after a delay.
func breakingAt(id, milliseconds string) io.ReadCloser {
	return io.NopCloser(strings.NewReader("id: " + id + "\nretry: " + milliseconds + "\n\n"))
}

// resume carries go-sdk's attempt to pick up a request's broken stream. Whatever
// ends the request also ends its exchange, and go-sdk then gives up quietly.
func (c *streamable) resume(req *http.Request, extra http.Header, x *exchange) (*http.Response, error) {
	x.resumed = true
	resp, err := c.do(req, new(exchange), extra)
	if err == nil && !isEventStream(resp) {
		discard(resp)
		err = &StatusError{Code: resp.StatusCode}
	}
	if err != nil {
		// Flattened: why this request was turned away says nothing of the first.
		err = fmt.Errorf("%w, and resuming failed: %s", errStreamEnded, err.Error())
	} else if err = c.readStream(x, resp); err == nil && !x.answered.Load() {
		resp.Body = breakingAt(x.lastID, cmp.Or(x.retry, "1000"))
		return resp, nil
	}
	c.fail(x, err)
	return nil, errTaken
}

func readBody(resp *http.Response, limit int) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	buf := borrowBuffer()
	defer buffers.Put(buf)
	if _, err := buf.ReadFrom(io.LimitReader(resp.Body, int64(limit)+1)); err != nil {
		return nil, fmt.Errorf("%w: %w", errStreamEnded, err)
	}
	if buf.Len() > limit {
		return nil, tooLarge(limit)
	}
	return bytes.Clone(buf.Bytes()), nil
}
