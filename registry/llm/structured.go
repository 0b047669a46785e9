package llm

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

// structuredText returns structured content as JSON, or "" if it only repeats
// the blocks. A string or object in it that copies a binary or private block is left out.
func structuredText(structured json.RawMessage, blocks []commands.Content) string {
	if jsonx.IsNull(structured) {
		return ""
	}
	if len(blocks) > 0 && valuesOf(blocks).repeat(structured) {
		return ""
	}

	var replacements []string
	leaveOut := func(s string) {
		if s != "" {
			replacements = append(replacements, string(canonical(encode(s))), `"[left out]"`)
		}
	}
	for _, block := range blocks {
		leaveOut(base64.StdEncoding.EncodeToString(block.Data))
		if !block.UserOnly {
			continue
		}
		leaveOut(block.Text)
		leaveOut(block.URI)
		if doc, err := schema.Parse([]byte(block.Text)); err == nil && len(asObject(doc.Canonical)) > 0 {
			replacements = append(replacements, string(doc.Canonical), `"[left out]"`)
		}
	}
	return strings.NewReplacer(replacements...).Replace(string(canonical(structured)))
}

// canonical gives each string and number one spelling, where raw allows it.
func canonical(raw json.RawMessage) json.RawMessage {
	doc, err := schema.Parse(raw)
	if err != nil {
		return raw
	}
	return doc.Canonical
}

// blockValues holds the forms in which structured content can repeat a block: its
// text as a string, the JSON that its text spells, and the block itself.
//
// Parsing takes many times a value's size, so it is done only if the bytes do not settle the matter.
type blockValues struct {
	texts map[string]bool
	// compacted has the texts that are JSON, without their white space.
	compacted map[string]bool
	// These hold each value's [schema.Document.Key].
	spelled, whole func() map[string]bool
}

func valuesOf(blocks []commands.Content) blockValues {
	keysOf := func(form func(commands.Content) []byte) func() map[string]bool {
		return sync.OnceValue(func() map[string]bool {
			keys := map[string]bool{}
			for _, block := range blocks {
				if doc, err := schema.Parse(form(block)); err == nil {
					keys[doc.Key()] = true
				}
			}
			return keys
		})
	}
	values := blockValues{
		texts:     map[string]bool{},
		compacted: map[string]bool{},
		spelled:   keysOf(func(block commands.Content) []byte { return []byte(block.Text) }),
		whole:     keysOf(func(block commands.Content) []byte { return block.Raw }),
	}
	for _, block := range blocks {
		values.texts[block.Text] = true
		var compacted bytes.Buffer
		if json.Compact(&compacted, []byte(block.Text)) == nil {
			values.compacted[compacted.String()] = true
		}
	}
	return values
}

// hasBytes reports whether a text is this string, or is this JSON but for white space.
func (v blockValues) hasBytes(raw json.RawMessage) bool {
	if v.texts[string(raw)] || v.compacted[string(raw)] {
		return true
	}
	return raw[0] == '"' && v.texts[read[string](raw)]
}

func (v blockValues) has(raw json.RawMessage) bool {
	if v.hasBytes(raw) {
		return true
	}
	doc, err := schema.Parse(raw)
	if err != nil {
		return false
	}
	key := doc.Key()
	return v.spelled()[key] || v.whole()[key]
}

// repeat reports whether the blocks have all of a value. Servers wrap what is no
// object in "result" or "content", and send a list as one block for each item.
func (v blockValues) repeat(value json.RawMessage) bool {
	if v.hasBytes(value) {
		return true
	}
	if members := asObject(value); len(members) == 1 && (members[0].Key == "result" || members[0].Key == "content") {
		wrapped := members[0].Value
		return v.has(wrapped) || v.hasItems(wrapped) || v.has(value)
	}
	return v.has(value) || v.hasItems(value)
}

// hasItems reports whether a value is a list, and the blocks have each of its items.
func (v blockValues) hasItems(value json.RawMessage) bool {
	items := read[[]json.RawMessage](value)
	for _, item := range items {
		if !v.has(item) {
			return false
		}
	}
	return len(items) > 0
}
