package transport

import (
	"errors"
	"slices"
	"strconv"

	"github.com/mcpvisor/mcpvisor/internal/wire"
)

var errMalformed = errors.New("the reply is not valid JSON")

// appendTo appends the request to b as JSON on one line.
func (r *Request) appendTo(b []byte) []byte {
	var digits [20]byte
	m := Message{ID: strconv.AppendInt(digits[:0], r.ID, 10), Method: r.Method, Params: r.Params}
	const envelopeSize = 64
	return m.Append(slices.Grow(b, envelopeSize+len(r.Method)+len(r.Params)))
}

// deliver hands r the messages in one line or event of a stream that all
// requests share. If the text is a broken reply, its request fails now and does
// not wait for a timeout.
func deliver(text []byte, r Receiver) {
	foundAny := false
	wire.Find(text, func(m Message) {
		foundAny = true
		r.Receive(m, 0)
	}, r.Noise)
	if foundAny {
		return
	}
	if id := wire.BrokenReplyID(text); id != 0 {
		r.Failed(id, errMalformed)
	}
}

// deliverEvent is deliver for an event of a shared stream.
func deliverEvent(e *wire.Event, limit int, r Receiver) {
	if e.TooLong {
		if id := wire.SniffReplyID(e.Data, e.Tail); id != 0 {
			r.Failed(id, tooLarge(limit))
		}
	} else if e.IsMessage() {
		deliver(e.Data, r)
	}
}
