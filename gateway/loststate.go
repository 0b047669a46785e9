package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// How a client is told that a server which it had written to has restarted blank.

// wordsForLostState does not say that a refused call did not run. A model takes
// that as permission to repeat it, without the steps before it.
func wordsForLostState(err error) string {
	if errors.Is(err, commands.ErrOutcomeUnknown) {
		return "the request may or may not have run; " + commands.ErrStateLost.Error()
	}
	return commands.ErrStateLost.Error()
}

// markUndelivered has the session's next write refused too, if err tells of lost state.
func markUndelivered(err error) {
	if lost, ok := errors.AsType[callerr.Undeliverable](err); ok {
		lost.Undelivered()
	}
}

var restartBlock = wire.AppendTextBlock(nil, commands.RestartNotice)

// withRestartNotice adds a text block to the end of a tool result's content. All other bytes stay as they are.
func withRestartNotice(result json.RawMessage) json.RawMessage {
	content, end := findMember(result, "content")
	switch {
	case content == nil:
		return prepend(`"content":[`+string(restartBlock)+`]`, result).Join()
	case content[0] != '[': // such as null
		return slices.Concat(result[:end-len(content)], []byte("["), restartBlock, []byte("]"), result[end:])
	case len(bytes.TrimSpace(content[1:])) == 1: // it is empty
		return slices.Concat(result[:end-1], restartBlock, result[end-1:])
	}
	return slices.Concat(result[:end-1], comma, restartBlock, result[end-1:])
}

// findMember is [jsonx.Field] that also tells where in the object the value ends.
func findMember(object json.RawMessage, key string) (value json.RawMessage, end int) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token() // the opening brace
	for err == nil && decoder.More() {
		name, _ := decoder.Token()
		var member json.RawMessage
		err = decoder.Decode(&member)
		if err == nil && name == key {
			value, end = member, int(decoder.InputOffset())
		}
	}
	return value, end
}
