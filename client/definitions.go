package client

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// definition has the members of tools, prompts, resources and templates.
type definition struct {
	Name         string                    `json:"name"`
	Title        string                    `json:"title"`
	Description  string                    `json:"description"`
	InputSchema  json.RawMessage           `json:"inputSchema"`
	OutputSchema json.RawMessage           `json:"outputSchema"`
	Arguments    []commands.PromptArgument `json:"arguments"`
	URI          string                    `json:"uri"`
	URITemplate  string                    `json:"uriTemplate"`
	MIMEType     string                    `json:"mimeType"`
	Annotations  struct {
		Title      string `json:"title"`
		ReadOnly   bool   `json:"readOnlyHint"`
		Idempotent bool   `json:"idempotentHint"`
	} `json:"annotations"`
	Execution struct {
		TaskSupport commands.TaskSupport `json:"taskSupport"`
	} `json:"execution"`
}

// taskSupport takes "forbidden", and any word that it does not know, for none.
func (d *definition) taskSupport() commands.TaskSupport {
	if support := d.Execution.TaskSupport; support == commands.TaskOptional || support == commands.TaskRequired {
		return support
	}
	return ""
}

// readDefinition returns what it could read even with an error.
func readDefinition(raw json.RawMessage) (d definition, err error) {
	if jsonx.Unmarshal(raw, &d) != nil {
		d = definition{}
		err = json.Unmarshal(raw, &d)
	}
	return d, err
}

// listOnce converts the first item of each key.
func listOnce[T any](ctx context.Context, s *Session, method, key string, convert func(definition, json.RawMessage) (string, T)) ([]T, error) {
	paged, err := s.lists.pages(ctx, method, key)
	var list []T
	seen := map[string]bool{"": true}
	for _, raw := range paged.items {
		d, _ := readDefinition(raw)
		if id, item := convert(d, raw); !seen[id] {
			seen[id] = true
			list = append(list, item)
		}
	}
	return list, err
}

// Resources lists the server's resources.
func (s *Session) Resources(ctx context.Context) ([]commands.Resource, error) {
	if s.InitializeResult().Capabilities.Resources == nil {
		return nil, nil
	}
	return listOnce(ctx, s, wire.ListResources, "resources", func(d definition, raw json.RawMessage) (string, commands.Resource) {
		return d.URI, commands.Resource{Server: s.core.server().Name, URI: d.URI, Name: d.Name, Description: d.Description, MIMEType: d.MIMEType, Raw: raw}
	})
}

// ResourceTemplates lists the server's resource templates.
func (s *Session) ResourceTemplates(ctx context.Context) ([]commands.ResourceTemplate, error) {
	if s.InitializeResult().Capabilities.Resources == nil {
		return nil, nil
	}
	return listOnce(ctx, s, wire.ListTemplates, "resourceTemplates", func(d definition, raw json.RawMessage) (string, commands.ResourceTemplate) {
		return d.URITemplate, commands.ResourceTemplate{Server: s.core.server().Name, URITemplate: d.URITemplate, Name: d.Name, Description: d.Description, MIMEType: d.MIMEType, Raw: raw}
	})
}

// Prompts lists the server's prompts.
func (s *Session) Prompts(ctx context.Context) ([]commands.Prompt, error) {
	if s.InitializeResult().Capabilities.Prompts == nil {
		return nil, nil
	}
	paged, err := s.lists.pages(ctx, wire.ListPrompts, "prompts")
	return NewCatalogue(*s.core.server(), "", Listing{Prompts: paged.items}).Prompts, err
}
