package serve

import (
	"bytes"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Result is a JSON object, in pieces that are written in a row. So members can be
// added to a server's result without copying it.
type Result [][]byte

// Join returns the object in one piece.
func (r Result) Join() json.RawMessage { return bytes.Join(r, nil) }

// Encode is for the gateway's own types, which always encode.
func Encode(v any) json.RawMessage {
	data, _ := jsonx.Marshal(v)
	return data
}

// outgoing is a whole message, in pieces like a [Result].
type outgoing [][]byte

var (
	replyStart = []byte(`{"jsonrpc":"2.0","id":`)
	resultKey  = []byte(`,"result":`)
	replyEnd   = []byte("}")
)

// newReply returns the reply with err, or with result if err is nil. id may be nil.
func newReply(id json.RawMessage, result Result, err *wire.Error) outgoing {
	if err != nil {
		return newMessage(wire.Message{ID: id, Error: err})
	}
	reply := make(outgoing, 0, len(result)+4)
	reply = append(reply, replyStart, id, resultKey)
	reply = append(reply, result...)
	return append(reply, replyEnd)
}

func newMessage(m wire.Message) outgoing { return outgoing{m.Append(nil)} }

func (m outgoing) size() (n int) {
	for _, piece := range m {
		n += len(piece)
	}
	return n
}

// line returns the message on one line between before and after, in a buffer to be released.
func (m outgoing) line(before, after string) *wire.Buffer {
	b := wire.NewBuffer()
	b.Bytes = append(b.Bytes, before...)
	for _, piece := range m {
		b.Add(piece)
	}
	wire.OneLine(b.Bytes[len(before):])
	b.Bytes = append(b.Bytes, after...)
	return b
}

// sender is a stream to a client.
type sender interface {
	send(outgoing) error
}
