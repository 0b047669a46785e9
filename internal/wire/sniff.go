package wire

import (
	"bytes"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
)

// A message that is too long or too broken to parse still has a sender who waits.
// SDKs write the id either before the params or result, or after them, so it can
// be found at one of the message's ends.

// edge is how much of each end of a message is searched.
const edge = 256

const (
	idValue  = `-?\d+|"[\w.:-]*"`
	idMember = `"id"\s*:\s*(` + idValue + `)\s*`
	// tagMember is a short member that can stand between the id and either end.
	tagMember = `"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*`
)

var (
	idAtStart  = lazy.Regexp(`^\s*\{\s*(?:` + tagMember + `,\s*)*` + idMember + `,`)
	idAtEnd    = lazy.Regexp(`,\s*` + idMember + `(?:,\s*` + tagMember + `)*\}\s*$`)
	replyStart = lazy.Regexp(`^\s*\{\s*(?:"(?:jsonrpc|id)"\s*:\s*(?:` + idValue + `)\s*,\s*)*"(?:result|error)"`)
)

func firstBytes(b []byte) []byte { return b[:min(len(b), edge)] }
func lastBytes(b []byte) []byte  { return b[max(0, len(b)-edge):] }

// SniffID returns the id of a message from its start and its end, or nil.
func SniffID(head, tail []byte) json.RawMessage {
	match := idAtStart().FindSubmatch(firstBytes(head))
	if match == nil {
		match = idAtEnd().FindSubmatch(lastBytes(tail))
	}
	if match == nil || !json.Valid(match[1]) {
		return nil
	}
	return bytes.Clone(match[1])
}

// StartsAsReply reports whether head is the start of a reply.
func StartsAsReply(head []byte) bool { return replyStart().Match(firstBytes(head)) }

// SniffReplyID returns the [NumericID] of a reply from its start and its end, or 0.
func SniffReplyID(head, tail []byte) int64 {
	if !StartsAsReply(head) {
		return 0
	}
	return NumericID(SniffID(head, tail))
}

// BrokenReplyID returns the [NumericID] of text that is a reply but for its syntax, or 0.
func BrokenReplyID(text []byte) int64 {
	if !bytes.Contains(text, []byte(`"jsonrpc"`)) {
		return 0
	}
	return SniffReplyID(text, text)
}
