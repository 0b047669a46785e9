package cut

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/kept"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

// fitStructured returns the structured content to pass on, or nil. id names the kept text, or is "".
//
// Where a schema demands it, long strings lose their middle, and say so there. No item or
// member is ever dropped, since nothing would tell a program that it is missing.
func (o Options) fitStructured(structured json.RawMessage, id string, left room) json.RawMessage {
	if structured == nil || left.take(structured) {
		return structured
	}
	if o.OutputSchema == nil || mayJudgeStrings(o.OutputSchema) {
		return nil
	}
	shortened := shortenStrings(structured, TextBytes(o.Limit), func(cut kept.Cut, size int) string {
		if id == "" {
			return cut.Note
		}
		return fmt.Sprintf("[cut here: %d of %d bytes. The tool %s reads the whole result, which has the id %s]", cut.Tail-cut.Head, size, o.Reader, id)
	})
	if !left.take(shortened) {
		return nil
	}
	output, err := schema.Compile(o.OutputSchema)
	if err != nil || output.Validate(shortened) != nil {
		return nil
	}
	return shortened
}

// mayJudgeStrings reports whether a schema may have a rule for strings that a client enforces and we do not.
func mayJudgeStrings(outputSchema json.RawMessage) bool {
	return jsonx.MayHave(outputSchema, `"format"`, `"`) || jsonx.MayHave(outputSchema, `"pattern"`, `"`)
}

// shortenStrings returns valid JSON in which each string of over limit bytes has a note for its middle.
func shortenStrings(value []byte, limit int, note func(cut kept.Cut, size int) string) (shortened []byte) {
	for {
		start := bytes.IndexByte(value, '"')
		if start < 0 {
			return append(shortened, value...)
		}
		end := start + stringLength(value[start:])
		shortened = append(shortened, value[:start]...)
		if text := jsonx.Lenient[string](value[start:end]); len(text) > limit {
			cut := kept.Discard(text, limit)
			cut.Note = note(cut, len(text))
			shortened = jsonx.AppendString(shortened, cut.Apply(text))
		} else {
			shortened = append(shortened, value[start:end]...)
		}
		value = value[end:]
	}
}

// stringLength returns the length of the valid JSON string that data starts with, quotes included.
func stringLength(data []byte) int {
	i := 1
	for data[i] != '"' {
		if data[i] == '\\' {
			i++
		}
		i++
	}
	return i + 1
}
