package llm

import (
	"encoding/base64"
	"encoding/json"
	"strings"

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
	structured = canonical(structured)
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
	return strings.NewReplacer(replacements...).Replace(string(structured))
}

// canonical gives each string and number one spelling, where raw allows it.
func canonical(raw json.RawMessage) json.RawMessage {
	doc, err := schema.Parse(raw)
	if err != nil {
		return raw
	}
	return doc.Canonical
}

// valueSet holds JSON values, by their [schema.Document.Key].
type valueSet map[string]bool

// valuesOf returns the forms in which structured content can repeat a block: the
// block itself, its text as a string, and the JSON that its text spells.
func valuesOf(blocks []commands.Content) valueSet {
	set := valueSet{}
	for _, block := range blocks {
		for _, form := range [][]byte{block.Raw, encode(block.Text), []byte(block.Text)} {
			if doc, err := schema.Parse(form); err == nil {
				set[doc.Key()] = true
			}
		}
	}
	return set
}

func (s valueSet) has(raw json.RawMessage) bool {
	doc, err := schema.Parse(raw)
	return err == nil && s[doc.Key()]
}

// repeat reports whether the set has all of a value. Servers wrap what is no
// object in "result" or "content", and send a list as one block for each item.
func (s valueSet) repeat(value json.RawMessage) bool {
	if s.has(value) {
		return true
	}
	if members := asObject(value); len(members) == 1 && (members[0].Key == "result" || members[0].Key == "content") {
		value = members[0].Value
	}
	if s.has(value) {
		return true
	}
	items := read[[]json.RawMessage](value)
	for _, item := range items {
		if !s.has(item) {
			return false
		}
	}
	return len(items) > 0
}
