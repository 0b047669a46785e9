package wire

import (
	"bytes"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// The values of resultType that the core protocol has. A legacy server gives none.
const (
	ResultComplete      = "complete"
	ResultInputRequired = "input_required"
)

// CompleteMember is the member that marks a modern result as final.
const CompleteMember = `"resultType":"complete"`

// ResultType returns a result's resultType, or "" if it has none. Results can be
// large, so it parses one only if a glance does not settle that.
func ResultType(result json.RawMessage) string {
	if bytes.HasPrefix(result, []byte("{"+CompleteMember)) || bytes.HasSuffix(result, []byte(","+CompleteMember+"}")) {
		return ResultComplete
	}
	if _, mentioned := afterResultTypeKey(result); !mentioned {
		return ""
	}
	value := jsonx.Field(result, "resultType")
	if text, isText := jsonx.String(value); isText {
		return text
	}
	return string(value)
}

// IsComplete reports whether a result is final: its type is "complete", or it has none.
func IsComplete(result json.RawMessage) bool {
	rest, mentioned := afterResultTypeKey(result)
	for mentioned && bytes.HasPrefix(bytes.TrimLeft(rest, ": "), []byte(`"complete"`)) {
		rest, mentioned = afterResultTypeKey(rest)
	}
	if !mentioned {
		return true
	}
	kind := ResultType(result)
	return kind == "" || kind == ResultComplete
}

// afterResultTypeKey returns what follows the first "resultType" in data, at any depth.
func afterResultTypeKey(data []byte) (rest []byte, found bool) {
	// The search is quickest from a rare byte.
	const start, end = `"result`, `Type"`
	for {
		before, after, found := bytes.Cut(data, []byte(end))
		if !found || bytes.HasSuffix(before, []byte(start)) {
			return after, found
		}
		data = after
	}
}

// AppendTextBlock appends a content block that holds text to b.
func AppendTextBlock(b []byte, text string) []byte {
	b = append(b, `{"type":"text","text":`...)
	b = jsonx.AppendString(b, text)
	return append(b, '}')
}
