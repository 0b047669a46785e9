package wire

import (
	"bytes"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// maxFalseStarts keeps the search for a message in a line linear.
const maxFalseStarts = 8

var messageStart = lazy.Regexp(`\{\s*"(?:jsonrpc|id|result|error|method|params)"`)

// Find gives found the messages in one line or body of a server's. That is
// usually just one, but can be a batch, several in a row, or one behind stray
// text. Each stretch of other text goes to noise.
func Find(data []byte, found func(Message), noise func([]byte)) {
	data = bytes.TrimSpace(data)
	unclaimed := data // what follows the last value that held a message
	falseStarts := 0
	for len(data) > 0 {
		// After a false start we may be inside a broken message. An object there counts only if it says "jsonrpc".
		mustBeTagged := falseStarts > 0
		heldMessage := false
		rest, ok := readValue(data, mustBeTagged, func(m Message) {
			if skipped := unclaimed[:len(unclaimed)-len(data)]; !heldMessage && len(skipped) > 0 {
				noise(skipped)
			}
			heldMessage = true
			found(m)
		})
		if !ok {
			falseStarts++
			rest = nextStart(data, falseStarts)
		}
		data = bytes.TrimSpace(rest)
		if heldMessage {
			unclaimed = data
		}
	}
	if len(unclaimed) > 0 {
		noise(unclaimed)
	}
}

// nextStart passes over text that is not JSON, to where a message may begin.
func nextStart(data []byte, falseStarts int) []byte {
	if falseStarts > maxFalseStarts {
		return nil
	}
	at := messageStart().FindIndex(data[1:])
	if at == nil {
		return nil
	}
	return data[1+at[0]:]
}

// readValue gives found the messages of the object or batch that data starts
// with. It reports false, having found nothing, if data starts with neither.
func readValue(data []byte, mustBeTagged bool, found func(Message)) (rest []byte, ok bool) {
	switch data[0] {
	case '{':
		e, rest, err := scanEnvelope(data)
		if err != nil {
			return nil, false
		}
		if m, ok := e.lenient(mustBeTagged); ok {
			found(m)
		}
		return rest, true
	case '[':
		var objects [][]byte
		rest, err := jsonx.ScanArray(data, func(item []byte) {
			if item[0] == '{' {
				objects = append(objects, item)
			}
		})
		if err != nil {
			return nil, false
		}
		for _, object := range objects {
			readValue(object, mustBeTagged, found)
		}
		return rest, true
	}
	return nil, false
}

// lenient returns the message that e is meant to be. Without "jsonrpc", only an
// object that cannot be mistaken for a JSON log line is one.
func (e *envelope) lenient(mustBeTagged bool) (m Message, ok bool) {
	tagged := e.version != nil
	if mustBeTagged && !tagged {
		return m, false
	}
	m = Message{ID: e.id, Params: e.params, Result: e.result}
	if !jsonx.IsNull(e.result) && !isFailure(e.failure) {
		return m, e.id != nil // a reply, whatever else it carries
	}
	if m.Method, _ = jsonx.String(e.method); m.Method != "" {
		return m, tagged
	}
	if !jsonx.IsNull(e.failure) {
		var wellFormed bool
		m.Error, wellFormed = readError(e.failure)
		return m, tagged || wellFormed
	}
	return m, e.id != nil && (tagged || e.result != nil)
}

// isFailure tells an error from the empty value that some servers send beside a result.
func isFailure(raw []byte) bool {
	if jsonx.IsNull(raw) {
		return false
	}
	e := jsonx.Lenient[Error](raw)
	return e.Code != 0 || e.Message != "" || jsonx.Lenient[string](raw) != ""
}
