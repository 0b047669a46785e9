package registry

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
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
	return append(jsonx.AppendString([]byte(`{"content":[{"type":"text","text":`), text), "}]"...)
}
