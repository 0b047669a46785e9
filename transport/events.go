package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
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
	return resp.StatusCode/100 == 2 && strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// eventStream reads events below go-sdk, which would decode each message several
// times over and end the session on a bad one.
type eventStream struct {
	lines *lineReader // nil once the stream has ended
	limit int
	// shared says that the stream serves all requests, and so is read on past an
	// oversized event. Otherwise that is its last.
	shared bool
}

func newEventStream(body io.Reader, limit int, shared bool) *eventStream {
	return &eventStream{newLineReader(body, limit+len("data: ")), limit, shared}
}

// next returns the next event, if there is one. The last counts without its
// empty line, unless the stream was cut.
func (s *eventStream) next() (e event, ok bool) {
	if s.lines == nil {
		return e, false
	}
	err := s.read(&e)
	if err != nil {
		s.lines.release()
		s.lines = nil
	}
	return e, err == nil || errors.Is(err, io.EOF) || e.long
}

func (s *eventStream) read(e *event) error {
	for {
		line, err := s.lines.next()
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
		if e.long = e.long || long || len(e.data) > s.limit; e.long && !s.shared {
			return errLongLine
		}
		if long {
			e.tail, err = s.lines.skip()
		}
		if err != nil || len(line) == 0 {
			return err
		}
	}
}

// deliver hands over a shared stream's messages until it ends, or until other
// returns false for an event.
func (s *eventStream) deliver(r Receiver, other func(*event) bool) {
	for e, ok := s.next(); ok; e, ok = s.next() {
		if e.long {
			if id := sniffID(e.data, e.tail); id != 0 {
				r.Failed(id, tooLarge(s.limit))
			}
		} else if e.isMessage() {
			deliver(e.data, r)
		}
		if !other(&e) {
			return
		}
	}
}
