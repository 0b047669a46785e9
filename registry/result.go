package registry

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// TextResult returns a result of one text block.
func TextResult(text string) *commands.Result {
	return &commands.Result{Raw: append(textContent(text), '}')}
}

// ErrorResult returns a result that reports a failure in the given words.
func ErrorResult(text string) *commands.Result {
	return &commands.Result{Raw: append(textContent(text), `,"isError":true}`...), IsError: true}
}

// StructuredResult returns a result with v as its structured content, and as its text.
func StructuredResult(v any) (*commands.Result, error) {
	var encoded bytes.Buffer
	enc := json.NewEncoder(&encoded)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	raw := bytes.TrimSpace(encoded.Bytes())
	return &commands.Result{Raw: fmt.Appendf(textContent(string(raw)), `,"structuredContent":%s}`, raw)}, nil
}

// textContent returns a result object that is still open.
func textContent(text string) []byte {
	const overhead = 64 // enough for the keys, and for what closes the result
	result := make([]byte, 0, len(text)+overhead)
	result = append(result, `{"content":[`...)
	result = wire.AppendTextBlock(result, text)
	return append(result, ']')
}
