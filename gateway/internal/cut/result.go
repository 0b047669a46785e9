// Package cut makes a tool's result small enough for its client, and leaves it valid.
//
// All text becomes one block that has lost its middle, and is kept for the reader
// tool. Everything else passes in the server's bytes for as long as there is room.
// The text says what was left out.
package cut

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/kept"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

const (
	// MinLimit is the lowest [Options.Limit].
	MinLimit = 16 << 10
	// maxEscape is how many bytes of JSON one byte of text can take.
	maxEscape = 6
	// noteBytes is room for all that this package says in a result, and for its punctuation.
	noteBytes = 2 << 10

	tooLargeNote = "[This result has %d bytes, and the gateway passes on %d at most.]\n"
	// notFailedNote keeps a model from repeating a call that has had its effect.
	notFailedNote = "[The call succeeded. It is marked as an error only because its structured content is too large to pass on.]\n"
)

// TextBytes is how much text a result of limit bytes is given, however that must be escaped.
func TextBytes(limit int) int { return min(64<<10, limit/(maxEscape+2)) }

// Options say how a result is cut.
type Options struct {
	// Limit is the size that the result may have.
	Limit int
	// OutputSchema is what the client will hold the structured content to, or nil.
	OutputSchema json.RawMessage
	// Store keeps the text under Terms. Reader is the name of the tool that reads it.
	Store  *kept.Store
	Terms  kept.Terms
	Reader string
}

// room counts the bytes that a result may still take.
type room int

// take reports whether a value fits, with the comma before it.
func (r *room) take(value []byte) bool {
	if len(value) >= int(*r) {
		return false
	}
	*r -= room(len(value) + 1)
	return true
}

// Result returns a tool's result in [Options.Limit] bytes at most.
func Result(raw json.RawMessage, o Options) json.RawMessage {
	res := commands.NewResult(raw)
	structured := res.Structured()
	textBytes := TextBytes(o.Limit)
	left := room(o.Limit - noteBytes - maxEscape*textBytes)
	members := otherMembers(raw, &left)
	passed, rendered := sortBlocks(res.Content(), &left)

	text := textOf(rendered, structured)
	var id string
	if len(text) > textBytes {
		cut := o.Store.Cut(text, textBytes, o.Reader, o.Terms)
		text, id = cut.Apply(text), cut.ID
	}
	left += room(maxEscape*textBytes - len(wire.AppendTextBlock(nil, text))) // what the text has not used

	heading := fmt.Sprintf(tooLargeNote, len(raw), o.Limit)
	isError := res.IsError
	if fitted := o.fitStructured(structured, id, left); fitted != nil {
		members = append(members, member("structuredContent", fitted))
	} else if structured != nil && o.OutputSchema != nil && !isError {
		// A client that knows the schema takes a result without structured content only as an error.
		heading, isError = heading+notFailedNote, true
	}
	if isError {
		members = append(members, member("isError", []byte("true")))
	}
	blocks := append([][]byte{wire.AppendTextBlock(nil, heading+text)}, passed...)
	members = append(members, member("content", jsonx.Array(blocks)))
	return jsonx.Object(members)
}

// otherMembers returns those members of a result, such as _meta, that fit and that [Result] does not write itself.
func otherMembers(raw json.RawMessage, left *room) (members []jsonx.Member) {
	if wire.ResultType(raw) != "" {
		members = append(members, member("resultType", jsonx.Quote(wire.ResultComplete)))
	}
	_, _ = jsonx.ScanObject(raw, func(key, value []byte) { // what is no object has no members
		switch name := string(key); name {
		case "content", "structuredContent", "isError", "resultType":
		default:
			if left.take(jsonx.AppendMember([]byte("{"), name, value)) {
				members = append(members, member(name, value))
			}
		}
	})
	return members
}

// sortBlocks returns the blocks that pass as they are, and those that the text is made from.
func sortBlocks(blocks []commands.Content, left *room) (passed, rendered [][]byte) {
	for i, block := range blocks {
		isText := block.Type == "text" || block.Text != ""
		switch {
		case i == len(blocks)-1 && block.Text == commands.RestartNotice:
			passed = append(passed, wire.AppendTextBlock(nil, block.Text)) // it is never cut
		case block.UserOnly:
			if left.take(block.Raw) {
				passed = append(passed, block.Raw)
			}
			rendered = append(rendered, block.Raw) // the text then lacks its copies in the structured content too
		case !isText && left.take(block.Raw):
			passed = append(passed, block.Raw)
		default:
			rendered = append(rendered, block.Raw)
		}
	}
	return passed, rendered
}

// textOf returns all that a model may read of some blocks and of structured content, which may be nil.
func textOf(blocks [][]byte, structured json.RawMessage) string {
	members := []jsonx.Member{member("content", jsonx.Array(blocks))}
	if structured != nil {
		members = append(members, member("structuredContent", structured))
	}
	res := &commands.Result{Raw: jsonx.Object(members)}
	return llm.Render(res, nil, llm.Limits{Text: math.MaxInt, Images: -1}).Text
}

func member(key string, value []byte) jsonx.Member { return jsonx.Member{Key: key, Value: value} }
