package transport

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
)

// event is a server-sent event. If its data was over the limit, long is set,
// data is its start and tail its end.
type event struct {
	name, id, retry string
	data, tail      []byte
	long            bool
}

func (e *event) isMessage() bool { return len(e.data) > 0 && (e.name == "" || e.name == "message") }

func isEventStream(resp *http.Response) bool {
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return resp.StatusCode/100 == 2 && kind == "text/event-stream"
}

// eventStream takes messages out of an event stream below go-sdk, which would
// decode each one several times over and end the session on a bad one. go-sdk
// reads from it only what handle returns for it.
type eventStream struct {
	body  io.Closer
	lines *lineReader
	limit int
	// handle returns what go-sdk is to read of an event.
	handle func(*event) string
	// skipLong reads past an oversized event. Otherwise it ends the stream.
	skipLong bool
	closed   func()

	forSDK string
}

func newEventStream(body io.ReadCloser, limit int) *eventStream {
	return &eventStream{body: body, lines: newLineReader(body, limit+len("data: ")), limit: limit, closed: func() {}}
}

func (s *eventStream) Read(p []byte) (int, error) {
	for s.forSDK == "" {
		if s.lines.r == nil {
			return 0, io.EOF
		}
		e, err := s.next()
		if err != nil {
			s.lines.release()
		}
		// A last event counts without its empty line, unless the stream was cut.
		if err == nil || errors.Is(err, io.EOF) || e.long {
			s.forSDK = s.handle(&e)
		}
	}
	n := copy(p, s.forSDK)
	s.forSDK = s.forSDK[n:]
	return n, nil
}

func (s *eventStream) Close() error {
	defer s.closed()
	return s.body.Close()
}

func (s *eventStream) next() (e event, err error) {
	for {
		var line []byte
		line, err = s.lines.next()
		long := errors.Is(err, errLongLine)
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			e.name = string(value)
		case "id":
			e.id = string(value)
		case "retry":
			e.retry = string(value)
		case "data":
			if e.tail = value; e.data == nil {
				e.data = value
			} else if !e.long {
				e.data = append(append(e.data, '\n'), value...)
			}
		}
		if e.long = e.long || long || len(e.data) > s.limit; e.long && !s.skipLong {
			return e, errLongLine
		}
		if long {
			e.tail, err = s.lines.skip()
		}
		if err != nil || len(line) == 0 {
			return e, err
		}
	}
}

// deliverEvent hands over an event of a stream that all requests share.
func deliverEvent(e *event, limit int, r Receiver) {
	if !e.long {
		if e.isMessage() {
			deliver(e.data, r)
		}
	} else if id := sniffID(e.data, e.tail); id != 0 {
		r.Failed(id, tooLarge(limit))
	}
}
