package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// message is a client's message, in its bytes.
type message struct {
	Version, Method           string
	ID, Params, Result, Error json.RawMessage
}

func parseMessage(data []byte) (m message, err *jsonrpc.Error) {
	var sc scanner
	data = bytes.TrimSpace(data)
	sound := len(data) > 0 && sc.object(data, func(key, value []byte) {
		switch string(key) {
		case "jsonrpc":
			m.Version = sc.text(value)
		case "method":
			m.Method = sc.text(value)
		case "id":
			m.ID = value
		case "params":
			m.Params = value
		case "result":
			m.Result = value
		case "error":
			m.Error = value
		}
	})
	invalid := func(why string) *jsonrpc.Error { return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: why} }
	switch {
	case !sound && !jsonx.Valid(data):
		return message{}, &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the message is not valid JSON"}
	case data[0] == '[':
		return message{}, invalid("batches are not supported: send one message at a time")
	case m.ID != nil && m.ID[0] != '"' && m.ID[0] != '-' && (m.ID[0] < '0' || m.ID[0] > '9'):
		return message{}, invalid("an id must be a string or an integer")
	case !sound || m.Version != "2.0" || m.Method == "" && m.ID == nil:
		return m, invalid("the message is not JSON-RPC 2.0")
	}
	return m, nil
}

func (m *message) isCall() bool  { return m.Method != "" && m.ID != nil }
func (m *message) isReply() bool { return m.Method == "" }

// maxPooled is the size of the largest buffer that is kept for reuse.
const maxPooled = 2 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// frame is an outgoing message as pieces to be written in a row, so that a result is copied only once.
type frame [][]byte

var null = []byte("null")

// requestFrame is a notification if id is nil.
func requestFrame(id []byte, method string, params []byte) frame {
	head := []byte(`{"jsonrpc":"2.0",`)
	if id != nil {
		head = append(append(append(head, `"id":`...), id...), ',')
	}
	return frame{append(jsonx.AppendString(append(head, `"method":`...), method), `,"params":`...), params, closeBrace}
}

var (
	replyHead  = []byte(`{"jsonrpc":"2.0","id":`)
	resultKey  = []byte(`,"result":`)
	errorKey   = []byte(`,"error":`)
	closeBrace = []byte("}")
)

func errorFrame(id []byte, err error) frame {
	wire := jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	if coded, ok := errors.AsType[*jsonrpc.Error](err); ok {
		wire.Code, wire.Data = coded.Code, coded.Data
	}
	if id == nil {
		id = null
	}
	return frame{replyHead, id, errorKey, encode(wire), closeBrace}
}

// join returns the message on one line between before and after, in a buffer to be given to release.
func (f frame) join(before, after string) *[]byte {
	buf, _ := buffers.Get().(*[]byte)
	b := append((*buf)[:0], before...)
	for _, piece := range f {
		b = append(b, piece...)
	}
	oneLine(b[len(before):])
	*buf = append(b, after...)
	return buf
}

func release(buf *[]byte) {
	if cap(*buf) <= maxPooled {
		buffers.Put(buf)
	}
}

// oneLine blanks the line breaks of valid JSON, where they can only be white space.
func oneLine(b []byte) {
	for _, c := range []byte("\n\r") {
		for rest, i := b, bytes.IndexByte(b, c); i >= 0; i = bytes.IndexByte(rest, c) {
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}

// encode is for the gateway's own types, which always encode.
func encode(v any) json.RawMessage {
	data, _ := jsonx.Marshal(v)
	return data
}

// withMember returns a copy of a valid object in which key has the given value.
func withMember(object json.RawMessage, key string, value json.RawMessage) json.RawMessage {
	members, _ := jsonx.Members(object)
	b := append(append(jsonx.AppendString([]byte("{"), key), ':'), value...)
	for _, m := range members {
		if m.Key != key {
			b = append(append(jsonx.AppendString(append(b, ','), m.Key), ':'), m.Value...)
		}
	}
	return append(b, '}')
}

// edge is how much of each end of a message is searched for its id.
const edge = 256

const (
	idMember     = `"id"\s*:\s*(-?\d+|"[\w.:-]*")\s*`
	otherMembers = `(?:"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,\s*)*`
)

var idAtEdge = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\{\s*` + otherMembers + idMember + `,|,\s*` + idMember + `(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}$`)
})

// sniffID finds the id of a message that is too long to parse, so that its
// sender need not wait for a timeout. SDKs put it before the params or after them.
func sniffID(line []byte) []byte {
	match := idAtEdge().FindSubmatch(slices.Concat(line[:min(len(line), edge)], line[max(0, len(line)-edge):]))
	if match == nil {
		return nil
	}
	return slices.Concat(match[1], match[2])
}
