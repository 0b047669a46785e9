package wire

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// The parts of a server-sent event around a message on one line.
const (
	EventStart = "event: message\ndata: "
	EventEnd   = "\n\n"
)

// Event is a server-sent event.
type Event struct {
	Name string // "message" if the server gave none
	ID   string
	// Retry is how long the server wants a client to wait before it reconnects, or 0.
	Retry time.Duration
	// Data is the reader's to keep.
	Data []byte

	// TooLong says that the data was over the limit. Data is then its start, and Tail its end.
	TooLong bool
	Tail    []byte
}

// IsMessage reports whether the event's data is meant to be JSON-RPC.
func (e *Event) IsMessage() bool { return len(e.Data) > 0 && e.Name == "message" }

// EventReader reads a stream of server-sent events.
type EventReader struct {
	// SkipLong makes the reader go on past an event that is too long, as a stream
	// that serves many requests must. Otherwise that event is the last.
	SkipLong bool

	lines *LineReader
	limit func() int
	begun bool
	ended bool
}

// NewEventReader returns a reader, which the caller should Release. limit gives
// the length of the longest data.
func NewEventReader(r io.Reader, limit func() int) *EventReader {
	lineLimit := func() int { return limit() + len("data: ") }
	return &EventReader{lines: NewLineReader(r, lineLimit), limit: limit}
}

// Release gives the reader's buffers back for reuse.
func (r *EventReader) Release() { r.lines.Release() }

// Next returns the next event, if there is one. The last counts without its
// empty line, unless the stream was cut.
func (r *EventReader) Next() (e Event, ok bool) {
	if r.ended {
		return e, false
	}
	e.Name = "message"
	err := r.read(&e)
	r.ended = err != nil
	return e, err == nil || errors.Is(err, io.EOF) || e.TooLong
}

// read fills e from the lines up to the next empty one.
func (r *EventReader) read(e *Event) error {
	for {
		line, err := r.lines.Next()
		longLine := errors.Is(err, ErrLongLine)
		if !r.begun {
			line = bytes.TrimPrefix(line, []byte("\uFEFF")) // a stream may begin with a byte order mark
			r.begun = true
		}
		e.addField(line)
		if longLine || len(e.Data) > r.limit() {
			e.TooLong = true
		}
		if e.TooLong && !r.SkipLong {
			return ErrLongLine
		}
		if longLine {
			e.Tail, err = r.lines.Skip()
		} else if e.TooLong && bytes.HasPrefix(line, []byte("data:")) {
			e.Tail = bytes.Clone(lastBytes(line))
		}
		if err != nil || len(line) == 0 {
			return err
		}
	}
}

func (e *Event) addField(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "event":
		if len(value) > 0 && string(value) != e.Name {
			e.Name = string(value)
		}
	case "id":
		e.ID = string(value)
	case "retry":
		if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			e.Retry = time.Duration(ms) * time.Millisecond
		}
	case "data":
		if e.Data == nil {
			e.Data = bytes.Clone(value)
		} else if !e.TooLong {
			e.Data = append(e.Data, '\n')
			e.Data = append(e.Data, value...)
		}
	}
}
