package wire

import (
	"encoding/base64"
	"strings"
)

// The headers of streamable HTTP, spelt as the keys of an http.Header.
const (
	HeaderSession     = "Mcp-Session-Id"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
	HeaderLastEventID = "Last-Event-Id"
)

// The content types of streamable HTTP.
const (
	ContentJSON   = "application/json"
	ContentEvents = "text/event-stream"
)

// SubjectKey returns the member of a request's params that [HeaderName] repeats, or "".
func SubjectKey(method string) string {
	switch {
	case method == CallTool || method == GetPrompt:
		return "name"
	case method == ReadResource:
		return "uri"
	case strings.HasPrefix(method, "tasks/"): // the tasks extension routes by it
		return "taskId"
	}
	return ""
}

const base64Start, base64End = "=?base64?", "?="

// EncodeHeaderValue wraps text that a header cannot carry as it is.
func EncodeHeaderValue(text string) string {
	notPrintable := func(r rune) bool { return r < ' ' || r > '~' }
	plain := strings.TrimSpace(text) == text && !strings.ContainsFunc(text, notPrintable)
	looksWrapped := strings.HasPrefix(text, base64Start) && strings.HasSuffix(text, base64End)
	if plain && !looksWrapped {
		return text
	}
	return base64Start + base64.StdEncoding.EncodeToString([]byte(text)) + base64End
}

// DecodeHeaderValue undoes [EncodeHeaderValue]. It reports false if the wrapping is broken.
func DecodeHeaderValue(value string) (text string, ok bool) {
	encoded, wrapped := strings.CutPrefix(value, base64Start)
	if wrapped {
		encoded, wrapped = strings.CutSuffix(encoded, base64End)
	}
	if !wrapped {
		return value, true
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	return string(decoded), err == nil
}
