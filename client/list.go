package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const (
	maxPages = 100_000
	// optionalWait bounds a request that a server may ignore and still be of use.
	optionalWait = 2 * time.Second
)

// Listing is a server's tools and prompts, in its own bytes.
type Listing struct {
	Tools   []json.RawMessage
	Prompts []json.RawMessage
}

// List asks for the tools, whether or not the server declares any, and for the
// prompts. Undeclared tools and prompts do not hold it up for long: those of
// previous then stay, and Follow tries again.
func (s *Session) List(ctx context.Context, previous Listing) (Listing, error) {
	return s.list(ctx, previous, optionalWait)
}

func (s *Session) list(ctx context.Context, previous Listing, wait time.Duration) (Listing, error) {
	select {
	case <-s.changed:
	default:
	}
	optional, cancel := context.WithTimeout(ctx, wait)
	var both sync.WaitGroup
	defer both.Wait()
	defer cancel()

	var prompts []json.RawMessage
	caps := s.greeting.Capabilities
	if caps.Prompts != nil {
		both.Go(func() {
			var err error
			if prompts, err = s.pages(optional, "prompts/list", "prompts"); err != nil {
				prompts = previous.Prompts
				s.markChanged()
			}
		})
	}
	toolCtx := ctx
	if caps.Tools == nil {
		toolCtx = optional
	}
	tools, err := s.pages(toolCtx, "tools/list", "tools")
	_, refused := errors.AsType[*commands.ServerError](err)
	switch {
	case err == nil, refused && caps.Tools == nil:
	case ctx.Err() == nil && toolCtx.Err() != nil:
		tools = previous.Tools
		s.markChanged()
	default:
		return Listing{}, fmt.Errorf("listing tools: %w", err)
	}
	both.Wait()
	return Listing{tools, prompts}, nil
}

// pages gathers a paged list. An empty cursor is followed once, since it may be
// a real one, and a repeated cursor ends the list.
func (s *Session) pages(ctx context.Context, method, key string) ([]json.RawMessage, error) {
	var items []json.RawMessage
	var params []byte
	seen := map[string]bool{}
	for size, limit := 0, s.server().Limits.MessageBytes; ; {
		raw, err := s.Do(&Call{Context: ctx, Method: method, Params: params})
		if refusal, ok := errors.AsType[*commands.ServerError](err); ok &&
			(seen[`""`] || (params == nil && refusal.Code == jsonrpc.CodeMethodNotFound)) {
			return items, nil
		} else if err != nil {
			return nil, err
		}
		var page map[string]json.RawMessage
		var more []json.RawMessage
		if jsonx.Unmarshal(raw, &page) != nil {
			page = map[string]json.RawMessage{key: raw} // some servers send the bare list
		}
		if !jsonx.IsNull(page[key]) && jsonx.Unmarshal(page[key], &more) != nil {
			return nil, fmt.Errorf("%w: %q in the reply to %s is not a list", commands.ErrOutcomeUnknown, key, method)
		}
		items = append(items, more...)

		cursor := page["nextCursor"]
		if jsonx.IsNull(cursor) || seen[string(cursor)] {
			return items, nil
		}
		if size += len(raw); size > limit || len(seen) >= maxPages {
			return nil, fmt.Errorf("%w: %w: the list goes on past %d bytes or %d pages",
				commands.ErrOutcomeUnknown, commands.ErrTooLarge, limit, maxPages)
		}
		seen[string(cursor)] = true
		params = append([]byte(`"cursor":`), cursor...)
	}
}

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
	items, err := s.pages(ctx, method, key)
	var list []T
	seen := map[string]bool{"": true}
	for _, raw := range items {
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
	if s.greeting.Capabilities.Resources == nil {
		return nil, nil
	}
	return listOnce(ctx, s, "resources/list", "resources", func(d definition, raw json.RawMessage) (string, commands.Resource) {
		return d.URI, commands.Resource{Server: s.server().Name, URI: d.URI, Name: d.Name, Description: d.Description, MIMEType: d.MIMEType, Raw: raw}
	})
}

// ResourceTemplates lists the server's resource templates.
func (s *Session) ResourceTemplates(ctx context.Context) ([]commands.ResourceTemplate, error) {
	if s.greeting.Capabilities.Resources == nil {
		return nil, nil
	}
	return listOnce(ctx, s, "resources/templates/list", "resourceTemplates", func(d definition, raw json.RawMessage) (string, commands.ResourceTemplate) {
		return d.URITemplate, commands.ResourceTemplate{Server: s.server().Name, URITemplate: d.URITemplate, Name: d.Name, Description: d.Description, MIMEType: d.MIMEType, Raw: raw}
	})
}

// Prompts lists the server's prompts.
func (s *Session) Prompts(ctx context.Context) ([]commands.Prompt, error) {
	if s.greeting.Capabilities.Prompts == nil {
		return nil, nil
	}
	items, err := s.pages(ctx, "prompts/list", "prompts")
	return NewCatalogue(*s.server(), "", Listing{Prompts: items}).Prompts, err
}
