package commands

import (
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Result is what a tool returned. It is decoded only when asked.
type Result struct {
	// Raw is the result object, byte for byte as the server sent it.
	Raw json.RawMessage
	// IsError says that the tool ran and reported a failure.
	IsError bool
	// Restarted says that the session had written to a server which is gone, and
	// that this result comes from a new, blank one. Show a model [RestartNotice] with it.
	Restarted bool
	// Task is set if a call with [Detach] has started one. Raw is then the result that says so, and not the tool's.
	Task *Task
}

// RestartNotice is what a model or a person is told beside a result with Restarted.
const RestartNotice = "The server restarted blank before this call, and what earlier calls left in it is gone. The earlier steps of this job must be checked or redone."

// NewResult returns the Result for a raw tools/call result.
func NewResult(raw json.RawMessage) *Result {
	r := &Result{Raw: raw}
	if jsonx.MayHave(raw, `"isError"`, "true") {
		r.IsError = jsonx.Lenient[struct {
			IsError bool `json:"isError"`
		}](raw).IsError
	}
	return r
}

// Content is one block of a result, a prompt or a resource.
type Content struct {
	// Type is "text", "image", "audio", "resource", "resource_link" or a kind
	// that this package does not know, of which Raw has everything.
	Type     string
	Text     string
	Data     []byte // binary content, decoded
	MIMEType string
	URI      string
	// Name and Description say what a link points at.
	Name        string
	Description string
	// UserOnly says that the block names its audience, and the model is not in it.
	UserOnly bool
	Raw      json.RawMessage
}

// Text returns the text blocks and embedded text resources, a line apart. If
// there are none, it returns the structured content as JSON, unless a block is
// binary: servers repeat an image there.
func (r *Result) Text() string {
	if text := readText(r.Raw, "content"); text != "" {
		return text
	}
	if structured := r.Structured(); !jsonx.IsNull(structured) &&
		!slices.ContainsFunc(r.Content(), func(c Content) bool { return c.Data != nil }) {
		return string(structured)
	}
	return ""
}

// Content returns every block, of whatever type.
func (r *Result) Content() []Content {
	return readBlocks(jsonx.Lenient[struct {
		Content json.RawMessage `json:"content"`
	}](r.Raw).Content)
}

// Structured returns the structured content, or nil.
func (r *Result) Structured() json.RawMessage {
	return jsonx.Lenient[struct {
		Structured json.RawMessage `json:"structuredContent"`
	}](r.Raw).Structured
}

// Typed returns go-sdk's form of the result. It fails on content types that
// go-sdk does not know.
func (r *Result) Typed() (*mcp.CallToolResult, error) { return typed[mcp.CallToolResult](r.Raw) }

// PromptResult is a filled-in prompt.
type PromptResult struct {
	// Raw is the result object, byte for byte as the server sent it.
	Raw json.RawMessage
}

// PromptMessage is one turn of a prompt.
type PromptMessage struct {
	Role    string
	Content Content
}

// Messages returns the turns of the prompt.
func (r *PromptResult) Messages() []PromptMessage {
	var messages []PromptMessage
	for _, m := range jsonx.Lenient[struct {
		Messages []struct {
			Role    string          `json:"role"`
			Content json.RawMessage `json:"content"`
		} `json:"messages"`
	}](r.Raw).Messages {
		for _, block := range readBlocks(m.Content) {
			messages = append(messages, PromptMessage{m.Role, block})
		}
	}
	return messages
}

// Typed returns go-sdk's form of the result.
func (r *PromptResult) Typed() (*mcp.GetPromptResult, error) {
	return typed[mcp.GetPromptResult](r.Raw)
}

// ResourceResult is a resource that was read.
type ResourceResult struct {
	// Raw is the result object, byte for byte as the server sent it.
	Raw json.RawMessage
}

// Content returns the parts of the resource.
func (r *ResourceResult) Content() []Content {
	var parts []Content
	for _, raw := range jsonx.Lenient[struct {
		Contents []json.RawMessage `json:"contents"`
	}](r.Raw).Contents {
		part := readBlock(raw)
		part.Type = "resource"
		parts = append(parts, part)
	}
	return parts
}

// Text returns the text parts, a line apart.
func (r *ResourceResult) Text() string { return readText(r.Raw, "contents") }

// Typed returns go-sdk's form of the result.
func (r *ResourceResult) Typed() (*mcp.ReadResourceResult, error) {
	return typed[mcp.ReadResourceResult](r.Raw)
}

// Completion holds values that an argument could take.
type Completion struct {
	Values []string `json:"values"`
	// Total is how many there are in all, or 0 if the server does not say.
	Total   int  `json:"total,omitempty"`
	HasMore bool `json:"hasMore,omitempty"`
	// Raw is the whole result as the server sent it.
	Raw json.RawMessage `json:"-"`
}

func typed[T any](raw json.RawMessage) (*T, error) {
	v := new(T)
	if err := json.Unmarshal(raw, v); err != nil {
		return nil, err
	}
	return v, nil
}
