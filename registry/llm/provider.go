package llm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/mcpvisor/mcpvisor/registry"
)

// Provider is a wire format.
type Provider int

// The formats.
const (
	// OpenAI is the Chat Completions API, and the many endpoints that copy it.
	OpenAI Provider = iota
	// OpenAIResponses is OpenAI's Responses API.
	OpenAIResponses
	// Anthropic is the Messages API.
	Anthropic
	// Gemini is the generateContent API.
	Gemini
)

// Tool is a definition for one provider. It encodes as an element of a
// request's tools, or for Gemini of its functionDeclarations.
type Tool struct {
	Name        string
	Description string
	Schema      json.RawMessage

	provider Provider
}

// Omission is an operation that a provider cannot be given. It can still be
// reached through [registry.Registry.Meta].
type Omission struct {
	Name   string
	Reason error
}

// maxTools is the most definitions that one request may have, where there is a limit.
var maxTools = map[Provider]int{OpenAI: 128, Gemini: 512}

// Tools returns the definitions of those operations that are neither deferred nor
// only for an app, in their order. Those past the provider's limit of tools are
// omitted. The same operations always give the same bytes.
func (p Provider) Tools(ops []*registry.Operation) (tools []Tool, omitted []Omission) {
	for _, op := range ops {
		if op.Deferred || op.AppOnly {
			continue
		}
		if limit, limited := maxTools[p]; limited && len(tools) == limit {
			omitted = append(omitted, Omission{op.Name, fmt.Errorf("the provider takes at most %d tools", limit)})
			continue
		}
		root, note, err := rewrite(op.InputSchema, p)
		if err == nil && p == Anthropic {
			err = checkKeys(root)
		}
		if err != nil {
			omitted = append(omitted, Omission{op.Name, err})
			continue
		}
		tools = append(tools, Tool{op.Name, paragraphs(cmp.Or(op.Description, op.Summary, op.Name), note), root.encode(), p})
	}
	return tools, omitted
}

var anthropicKey = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

func checkKeys(root object) error {
	for _, property := range root.object("properties") {
		if !anthropicKey.MatchString(property.Key) {
			return fmt.Errorf("the property name %q does not match %s", property.Key, anthropicKey)
		}
	}
	return nil
}

// MarshalJSON encodes the definition in its provider's format.
func (t Tool) MarshalJSON() ([]byte, error) {
	named := object{member("name", t.Name), member("description", t.Description)}
	switch t.provider {
	case OpenAIResponses:
		// This API is strict unless told otherwise, which would make every property required.
		return append(named, member("type", "function"), member("parameters", t.Schema), member("strict", false)).encode(), nil
	case Anthropic:
		return append(named, member("input_schema", t.Schema)).encode(), nil
	case Gemini:
		return append(named, member("parametersJsonSchema", t.Schema)).encode(), nil
	default:
		return object{member("type", "function"), member("function", append(named, member("parameters", t.Schema)))}.encode(), nil
	}
}
