package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

var errCutShort = errors.New("the response ended before the reply")

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), wire.ContentEvents)
}

// meter returns the reader for the body of a response to hr. Its caller must end each message.
func (e *endpoint) meter(hr *httpRequest, resp *http.Response) *meteredBody {
	hr.response = meteredBody{ctx: hr, body: resp.Body, budget: e.reading}
	return &hr.response
}

// readBody reads a response's body and closes it.
func (e *endpoint) readBody(hr *httpRequest, resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	limit := e.opts.MessageLimit()
	if resp.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	body := e.meter(hr, resp)
	defer body.endMessage()
	buf := wire.NewBuffer()
	defer buf.Release()
	for {
		err := buf.ReadOnce(body)
		switch {
		case len(buf.Bytes) > limit:
			return nil, tooLarge(limit)
		case errors.Is(err, io.EOF):
			return bytes.Clone(buf.Bytes), nil
		case err != nil:
			return nil, fmt.Errorf("%w: %w", errCutShort, err)
		}
	}
}

// discard closes a response. It reads a short body first, so that its connection is used again.
func discard(resp *http.Response) {
	if resp.ContentLength > 0 && resp.ContentLength <= 4<<10 {
		_, _ = io.Copy(io.Discard, resp.Body)
	}
	resp.Body.Close()
}
