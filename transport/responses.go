package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// RoundTrip is the layer below go-sdk. It keeps each response for its exchange
// and gives go-sdk a stand-in, or an error, which fails one request only.
func (c *streamable) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	extra := x.header()
	if version := c.negotiated(); version != "" && version < Modern {
		extra = http.Header{"Mcp-Protocol-Version": {version}}
	}
	if req.Method == http.MethodDelete {
		ctx, cancel := context.WithTimeout(req.Context(), time.Duration(c.farewell.Load()))
		defer cancel()
		req = req.WithContext(ctx)
	}
	if req.Method == http.MethodGet && x.request != nil {
		return c.resume(req, extra, x)
	}
	resp, err := c.do(req, extra, &x.delivery)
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
	case isEventStream(resp):
		stream := c.replyStream(x, resp.Body)
		// Unless the server names a delay, a broken stream is tried again at once.
		stream.forSDK = "retry: 10\n\n"
		resp.Body = stream
		return resp, nil
	}
	if x.body, err = readBody(resp, c.limit); err != nil {
		return nil, err
	}
	x.status = resp.StatusCode
	resp.Header.Set("Content-Type", "application/json")
	resp.Body = io.NopCloser(strings.NewReader(standIn(x)))
	return resp, nil
}

// resume carries go-sdk's attempt to pick up a request's broken stream. One
// failure ends the request, and go-sdk then gives up quietly.
func (c *streamable) resume(req *http.Request, extra http.Header, x *exchange) (*http.Response, error) {
	resp, err := c.do(req, extra, new(delivery))
	if err == nil && !isEventStream(resp) {
		discard(resp)
		err = &StatusError{Code: resp.StatusCode}
	}
	if err != nil {
		c.fail(x, fmt.Errorf("%w, and resuming failed: %s", errStreamEnded, err.Error()))
		return nil, err
	}
	resp.Body = c.replyStream(x, resp.Body)
	return resp, nil
}

// replyStream delivers the events that answer a request. go-sdk gets their ids,
// to resume from, and a stand-in for the reply.
func (c *streamable) replyStream(x *exchange, body io.ReadCloser) *eventStream {
	stream := newEventStream(body, c.limit)
	stream.handle = func(e *event) string {
		switch {
		case x.answered.Load():
			return ""
		case e.long:
			c.fail(x, tooLarge(c.limit))
		case e.name == "endpoint":
			c.fail(x, ErrWrongTransport)
		case e.isMessage():
			c.receive(x, e.data)
		}
		if x.answered.Load() {
			// The stream should end now; reading to its end saves the TCP connection.
			linger := time.AfterFunc(time.Second, x.cancel)
			stream.closed = func() { linger.Stop(); x.cancel() }
			return "data: " + standIn(x) + "\n\n"
		}
		var forSDK string
		if e.id != "" && c.negotiated() < Modern {
			forSDK += "id: " + e.id + "\n"
		}
		if e.retry != "" {
			forSDK += "retry: " + e.retry + "\n"
		}
		if forSDK != "" {
			forSDK += "\n"
		}
		return forSDK
	}
	return stream
}

func standIn(x *exchange) string {
	return `{"jsonrpc":"2.0","id":` + strconv.FormatInt(x.request.ID, 10) + `,"result":0}`
}

func readBody(resp *http.Response, limit int) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	buf := borrowBuffer()
	defer buffers.Put(buf)
	if _, err := buf.ReadFrom(io.LimitReader(resp.Body, int64(limit)+1)); err != nil {
		return nil, errors.Join(errStreamEnded, err)
	}
	if buf.Len() > limit {
		return nil, tooLarge(limit)
	}
	return bytes.Clone(buf.Bytes()), nil
}
