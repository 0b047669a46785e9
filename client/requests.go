package client

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// GetPrompt fills in the prompt that the server calls name.
func (s *Session) GetPrompt(ctx context.Context, name string, arguments map[string]string, opts *commands.CallOptions) (*commands.PromptResult, error) {
	if arguments == nil {
		arguments = map[string]string{}
	}
	raw, err := s.Do(&Call{Context: ctx, Method: wire.GetPrompt, name: name, Options: opts, Params: members(struct {
		Name      string            `json:"name"`
		Arguments map[string]string `json:"arguments"`
	}{name, arguments})})
	if err != nil {
		return nil, err
	}
	return &commands.PromptResult{Raw: raw}, nil
}

// ReadResource reads a resource.
func (s *Session) ReadResource(ctx context.Context, uri string, opts *commands.CallOptions) (*commands.ResourceResult, error) {
	raw, err := s.Do(&Call{Context: ctx, Method: wire.ReadResource, name: uri, Params: member("uri", uri), Options: opts})
	if err != nil {
		return nil, err
	}
	return &commands.ResourceResult{Raw: raw}, nil
}

// Complete asks for the values that an argument could take. p.Prompt is the
// server's own name for the prompt.
func (s *Session) Complete(ctx context.Context, p commands.Partial) (*commands.Completion, error) {
	params := mcp.CompleteParams{
		Ref:      &mcp.CompleteReference{Type: "ref/prompt", Name: p.Prompt},
		Argument: mcp.CompleteParamsArgument{Name: p.Argument, Value: p.Value},
	}
	if p.Prompt == "" {
		params.Ref = &mcp.CompleteReference{Type: "ref/resource", URI: p.URITemplate}
	}
	if len(p.Filled) > 0 {
		params.Context = &mcp.CompleteContext{Arguments: p.Filled}
	}
	raw, err := s.Do(&Call{Context: ctx, Method: wire.Complete, Params: members(params), paramsMeta: p.Meta})
	if err != nil {
		return nil, err
	}
	completion := jsonx.Lenient[commands.Completion](jsonx.Field(raw, "completion"))
	completion.Raw = raw
	return &completion, nil
}

// members encodes a struct of strings, which cannot fail, and drops its braces.
func members[T any](params T) json.RawMessage {
	encoded := encode(params)
	return encoded[1 : len(encoded)-1]
}
