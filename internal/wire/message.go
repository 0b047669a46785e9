package wire

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Message is a JSON-RPC request, notification or reply. Its raw fields share
// the memory of the bytes that it was read from.
type Message struct {
	ID     json.RawMessage // absent in a notification
	Method string          // empty in a reply
	Params json.RawMessage
	Result json.RawMessage
	Error  *Error
}

// IsReply reports whether m answers a request.
func (m *Message) IsReply() bool { return m.Method == "" }

// IsRequest reports whether m wants a reply.
func (m *Message) IsRequest() bool { return m.Method != "" && !jsonx.IsNull(m.ID) }

// Error is the error member of a reply.
type Error struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Append appends m to b as JSON on one line, without a line ending.
func (m *Message) Append(b []byte) []byte {
	start := len(b)
	b = append(b, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		b = appendMember(b, "id", m.ID)
	} else if m.IsReply() {
		b = append(b, `,"id":null`...)
	}
	switch {
	case !m.IsReply():
		b = append(b, `,"method":`...)
		b = jsonx.AppendString(b, m.Method)
		if m.Params != nil {
			b = appendMember(b, "params", m.Params)
		}
	case m.Error != nil:
		b = appendMember(b, "error", m.Error.encode())
	default:
		b = appendMember(b, "result", m.Result)
	}
	OneLine(b[start:])
	return append(b, '}')
}

// appendMember is [jsonx.AppendMember] for the fixed keys of every message, which need no escaping.
func appendMember(b []byte, key string, value []byte) []byte {
	b = append(b, ',', '"')
	b = append(b, key...)
	b = append(b, '"', ':')
	return append(b, value...)
}

func (e *Error) encode() []byte {
	b := strconv.AppendInt([]byte(`{"code":`), e.Code, 10)
	b = append(b, `,"message":`...)
	b = jsonx.AppendString(b, e.Message)
	if jsonx.Valid(e.Data) {
		b = appendMember(b, "data", e.Data)
	}
	return append(b, '}')
}

// OneLine blanks the line breaks of valid JSON in place. There they can only be white space.
func OneLine(b []byte) {
	for _, lineBreak := range [...]byte{'\n', '\r'} {
		for rest := b; ; {
			i := bytes.IndexByte(rest, lineBreak)
			if i < 0 {
				break
			}
			rest[i] = ' '
			rest = rest[i+1:]
		}
	}
}

// NumericID reads a positive integer id as a peer may echo it: 7, "7" or 7.0. It
// returns 0 for anything else.
func NumericID(raw json.RawMessage) int64 {
	digits := bytes.TrimSuffix(bytes.Trim(raw, `"`), []byte(".0"))
	if len(digits) == 0 {
		return 0
	}
	id, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil || id < 0 {
		return 0
	}
	return id
}

// envelope holds the members of a JSON-RPC object before anything is made of
// them. An absent member is nil.
type envelope struct {
	version, id, method, params, result, failure []byte
}

// scanEnvelope reads the object that data starts with, and returns what follows it.
func scanEnvelope(data []byte) (e envelope, rest []byte, err error) {
	rest, err = jsonx.ScanObject(data, func(key, value []byte) {
		switch string(key) {
		case "jsonrpc":
			e.version = value
		case "id":
			e.id = value
		case "method":
			e.method = value
		case "params":
			e.params = value
		case "result":
			e.result = value
		case "error":
			e.failure = value
		}
	})
	return e, rest, err
}

// readError reads an error member however it is written. wellFormed says that
// it is an object with a code, as JSON-RPC asks.
func readError(raw []byte) (e *Error, wellFormed bool) {
	e = new(Error)
	if json.Unmarshal(raw, e) == nil && e.Code != 0 {
		return e, true
	}
	if e.Message == "" && json.Unmarshal(raw, &e.Message) != nil {
		e.Message = string(raw)
	}
	return e, false
}
