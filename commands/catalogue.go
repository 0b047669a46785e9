package commands

import (
	"encoding/json"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// Tool is a tool in the catalogue. Its raw fields hold the server's bytes, are
// shared between snapshots and must not be changed.
type Tool struct {
	// Name is unique in the runtime and legal for every model provider.
	Name string `json:"name"`
	// Server and OriginalName say whose tool it is, and what it is called there.
	Server       string `json:"server"`
	OriginalName string `json:"original_name"`

	Title        string          `json:"title,omitempty"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"input_schema"`
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`

	// ReadOnly and Idempotent are the server's own claims.
	ReadOnly   bool `json:"read_only"`
	Idempotent bool `json:"idempotent"`
	// TaskSupport says whether a legacy server runs the tool as a task.
	TaskSupport TaskSupport `json:"task_support,omitempty"`
	// Deferred says that config offers the tool through search only.
	Deferred bool `json:"deferred,omitempty"`
	// Examples are requests that config wants a search to find the tool by.
	// They are not for models or clients.
	Examples []string `json:"-"`
	// Position is its index in the server's own list. The catalogue is sorted by name.
	Position int `json:"-"`

	// Raw is the whole definition as the server listed it, but for a description that config replaces.
	Raw json.RawMessage `json:"-"`
}

// AppOnly reports whether the tool is only for an MCP App's page to call: it has
// a _meta.ui.visibility, and "model" is not in it.
func (t *Tool) AppOnly() bool {
	if !jsonx.MayHave(t.Raw, `"visibility"`, "[") {
		return false
	}
	visibility := jsonx.Lenient[struct {
		Meta struct {
			UI struct {
				Visibility []string `json:"visibility"`
			} `json:"ui"`
		} `json:"_meta"`
	}](t.Raw).Meta.UI.Visibility
	return visibility != nil && !slices.Contains(visibility, "model")
}

// Prompt is a prompt in the catalogue, named like a [Tool].
type Prompt struct {
	Name         string           `json:"name"`
	Server       string           `json:"server"`
	OriginalName string           `json:"original_name"`
	Title        string           `json:"title,omitempty"`
	Description  string           `json:"description,omitempty"`
	Arguments    []PromptArgument `json:"arguments,omitempty"`
	// Position is its index in the server's own list.
	Position int `json:"-"`
	// Raw is the whole definition as the server listed it.
	Raw json.RawMessage `json:"-"`
}

// PromptArgument is a blank in a prompt.
type PromptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
}

// Resource is something that a server offers for reading.
type Resource struct {
	Server      string `json:"server"`
	URI         string `json:"uri"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mime_type,omitempty"`
	// Raw is the whole definition as the server listed it.
	Raw json.RawMessage `json:"-"`
}

// ResourceTemplate is a family of resources, whose URIs follow an RFC 6570 template.
type ResourceTemplate struct {
	Server      string `json:"server"`
	URITemplate string `json:"uri_template"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	MIMEType    string `json:"mime_type,omitempty"`
	// Raw is the whole definition as the server listed it.
	Raw json.RawMessage `json:"-"`
}

// Instructions is what a server wants a model to know about it.
type Instructions struct {
	Server string `json:"server"`
	// Text is empty on a watch channel when the instructions are withdrawn.
	Text string `json:"text"`
}
