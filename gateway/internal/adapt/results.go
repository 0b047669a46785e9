package adapt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// ToolResult returns a tool's result as a version allows it. One that needs no change costs no allocation.
func ToolResult(result []byte, version string) []byte {
	if wire.IsModern(version) {
		return result
	}
	if mayHaveOddStructure(result) {
		result = withoutOddStructure(result)
	}
	return withOlderBlocks(result, version)
}

// Messages is [ToolResult] for what has messages: a prompt's result, or a request for sampling.
func Messages(object []byte, version string) []byte { return withOlderBlocks(object, version) }

// Blocks rewrites the content blocks of a tool's result, or of some messages. What is malformed stays as it is.
func Blocks(rule Rewrite) Rewrite {
	content := func(value []byte) []byte {
		if jsonx.IsObject(value) {
			return rule(value)
		}
		return Lenient(Items(Lenient(rule)))(value)
	}
	message := Lenient(Members(map[string]Rewrite{"content": content}))
	return Lenient(Members(map[string]Rewrite{"content": content, "messages": Lenient(Items(message))}))
}

// mayHaveOddStructure reports, without parsing, whether some structuredContent at any depth is no object.
func mayHaveOddStructure(result []byte) bool {
	for {
		_, rest, found := bytes.Cut(result, []byte(`structuredContent"`))
		if !found {
			return false
		}
		if !bytes.HasPrefix(bytes.TrimLeft(rest, ": \t\r\n"), []byte("{")) {
			return true
		}
		result = rest
	}
}

// withoutOddStructure moves structured content that is no object into a text block, unless one has it already.
func withoutOddStructure(result []byte) []byte {
	value := jsonx.Field(result, "structuredContent")
	if value == nil || jsonx.IsObject(value) {
		return result
	}
	result = Members(map[string]Rewrite{"structuredContent": leaveOut})(result)
	blocks := itemsOf(jsonx.Field(result, "content"))
	text := compact(value)
	hasIt := func(block []byte) bool { return compact([]byte(textAt(block, "text"))) == text }
	if slices.ContainsFunc(blocks, hasIt) || (jsonx.IsNull(value) && blocks != nil) {
		return result
	}
	blocks = append(blocks, wire.AppendTextBlock(nil, text))
	return jsonx.WithMember(result, "content", jsonx.Array(blocks))
}

// compact returns "" for what is not JSON.
func compact(value []byte) string {
	var out bytes.Buffer
	_ = json.Compact(&out, value)
	return out.String()
}

func withOlderBlocks(object []byte, version string) []byte {
	oddAudio := version < withAudio && bytes.Contains(object, []byte(`audio"`))
	oddLinks := version < withLinks && bytes.Contains(object, []byte(`resource_link"`))
	if !oddAudio && !oddLinks {
		return object
	}
	return Blocks(func(block []byte) []byte {
		switch kind := textAt(block, "type"); {
		case kind == "audio" && oddAudio:
			return wire.AppendTextBlock(nil, fmt.Sprintf("[Audio (%s) was left out: protocol %s has none.]", textAt(block, "mimeType"), version))
		case kind == "resource_link" && oddLinks:
			words := fmt.Sprintf("Resource %q: %s\n%s", textAt(block, "name"), textAt(block, "uri"), textAt(block, "description"))
			return wire.AppendTextBlock(nil, strings.TrimSpace(words))
		}
		return block
	})(object)
}

// Error returns a server's error with a code that means the same to a client of this version. Its data stays.
func Error(e wire.Error, version string) *wire.Error {
	if !wire.IsModern(version) {
		return &e
	}
	switch e.Code {
	case wire.CodeLegacyNotFound:
		e.Code = wire.CodeInvalidParams
	case wire.CodeVisitRequired:
		e.Code = wire.CodeInternalError
		for _, question := range jsonx.Lenient[wire.VisitRequired](e.Data).Questions {
			e.Message += fmt.Sprintf("\n%s %s", textAt(question, "message"), textAt(question, "url"))
		}
	case wire.CodeHeaderMismatch, wire.CodeUnsupportedVersion:
		e.Code = wire.CodeInternalError // the headers and the version were the gateway's, so the client can mend neither
	}
	return &e
}
