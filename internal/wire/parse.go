package wire

import (
	"bytes"
	"cmp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Parse reads exactly one JSON-RPC 2.0 message. Otherwise it returns the error
// to answer with, and a message that holds the id to answer to, if there is one.
func Parse(data []byte) (Message, *Error) {
	data = bytes.TrimSpace(data)
	e, rest, err := scanEnvelope(data)
	if err != nil || len(rest) > 0 {
		return Message{}, notAnObject(data)
	}
	if e.id != nil && !isStringOrNumber(e.id) {
		return Message{}, invalidRequest("an id must be a string or an integer")
	}

	m := Message{ID: e.id, Params: e.params, Result: e.result}
	version, _ := jsonx.String(e.version)
	method, isText := jsonx.String(e.method)
	if version != "2.0" || !isText || (method == "" && e.id == nil) {
		return m, invalidRequest("the message is not JSON-RPC 2.0")
	}
	m.Method = method
	if m.IsReply() && !jsonx.IsNull(e.failure) {
		m.Error, _ = readError(e.failure)
		m.Error.Code = cmp.Or(m.Error.Code, CodeInternalError)
	}
	return m, nil
}

func notAnObject(data []byte) *Error {
	switch {
	case !jsonx.Valid(data):
		return &Error{Code: CodeParseError, Message: "the message is not valid JSON"}
	case data[0] == '[':
		return invalidRequest("batches are not supported: send one message at a time")
	}
	return invalidRequest("the message is not JSON-RPC 2.0")
}

func invalidRequest(why string) *Error { return &Error{Code: CodeInvalidRequest, Message: why} }

func isStringOrNumber(raw []byte) bool {
	first := raw[0]
	return first == '"' || first == '-' || ('0' <= first && first <= '9')
}
