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

// readBody reads a response's body and closes it.
func readBody(resp *http.Response, limit int) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	buf := wire.NewBuffer()
	defer buf.Release()
	for {
		err := buf.ReadOnce(resp.Body)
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
