package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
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
	// freshFor is how long the listing can be trusted with no word from the server. With 0 there is no limit.
	freshFor time.Duration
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

	prompts := pagedList{ttl: never}
	caps := s.greeting.Capabilities
	if caps.Prompts != nil {
		both.Go(func() {
			var err error
			if prompts, err = s.pages(optional, wire.ListPrompts, "prompts"); err != nil {
				prompts = pagedList{items: previous.Prompts, ttl: never}
				s.markChanged()
			}
		})
	}
	toolCtx := ctx
	if caps.Tools == nil {
		toolCtx = optional
	}
	tools, err := s.pages(toolCtx, wire.ListTools, "tools")
	_, refused := errors.AsType[*commands.ServerError](err)
	switch {
	case err == nil, refused && caps.Tools == nil:
	case ctx.Err() == nil && toolCtx.Err() != nil:
		tools = pagedList{items: previous.Tools, ttl: never}
		s.markChanged()
	default:
		return Listing{}, fmt.Errorf("listing tools: %w", err)
	}
	both.Wait()
	return Listing{Tools: tools.items, Prompts: prompts.items, freshFor: s.freshFor(tools.ttl, prompts.ttl)}, nil
}

// pagedList is all pages of a list.
type pagedList struct {
	items []json.RawMessage
	// ttl is the shortest time for which a modern server says that a page stays fresh.
	ttl time.Duration
}

// pages gathers a paged list, whose items are under key. An empty cursor is
// followed once, since it may be a real one, and a repeated cursor ends the list.
func (s *Session) pages(ctx context.Context, method, key string) (pagedList, error) {
	list := pagedList{ttl: never}
	var params []byte
	followed := map[string]bool{}
	size := 0
	for {
		raw, err := s.Do(&Call{Context: ctx, Method: method, Params: params})
		if refusal, refused := errors.AsType[*commands.ServerError](err); refused {
			hasNoList := params == nil && refusal.Code == wire.CodeMethodNotFound
			if hasNoList || followed[`""`] {
				return list, nil
			}
		}
		if err != nil {
			return pagedList{}, err
		}
		size += len(raw)
		if limit := s.server().Limits.MessageBytes; size > limit || len(followed) >= maxPages {
			return pagedList{}, fmt.Errorf("%w: %w: the list goes on past %d bytes or %d pages",
				commands.ErrOutcomeUnknown, commands.ErrTooLarge, limit, maxPages)
		}
		cursor, ok := list.addPage(raw, key)
		if !ok {
			return pagedList{}, fmt.Errorf("%w: %q in the reply to %s is not a list", commands.ErrOutcomeUnknown, key, method)
		}
		if method == wire.ListTools {
			s.hasListed.Store(true)
		}
		if jsonx.IsNull(cursor) || followed[string(cursor)] {
			return list, nil
		}
		followed[string(cursor)] = true
		params = append([]byte(`"cursor":`), cursor...)
	}
}

// addPage takes a page's items and returns its next cursor. It reports false if they are no list.
func (l *pagedList) addPage(raw json.RawMessage, key string) (cursor json.RawMessage, ok bool) {
	var page map[string]json.RawMessage
	if jsonx.Unmarshal(raw, &page) != nil {
		page = map[string]json.RawMessage{key: raw} // some servers send the bare list
	}
	var items []json.RawMessage
	if !jsonx.IsNull(page[key]) && jsonx.Unmarshal(page[key], &items) != nil {
		return nil, false
	}
	l.items = append(l.items, items...)
	milliseconds := min(max(jsonx.Lenient[float64](page["ttlMs"]), 0), float64(longestTTL.Milliseconds()))
	l.ttl = min(l.ttl, time.Duration(milliseconds)*time.Millisecond)
	return page["nextCursor"], true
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
	paged, err := s.pages(ctx, method, key)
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
	if s.greeting.Capabilities.Resources == nil {
		return nil, nil
	}
	return listOnce(ctx, s, wire.ListResources, "resources", func(d definition, raw json.RawMessage) (string, commands.Resource) {
		return d.URI, commands.Resource{Server: s.server().Name, URI: d.URI, Name: d.Name, Description: d.Description, MIMEType: d.MIMEType, Raw: raw}
	})
}

// ResourceTemplates lists the server's resource templates.
func (s *Session) ResourceTemplates(ctx context.Context) ([]commands.ResourceTemplate, error) {
	if s.greeting.Capabilities.Resources == nil {
		return nil, nil
	}
	return listOnce(ctx, s, wire.ListTemplates, "resourceTemplates", func(d definition, raw json.RawMessage) (string, commands.ResourceTemplate) {
		return d.URITemplate, commands.ResourceTemplate{Server: s.server().Name, URITemplate: d.URITemplate, Name: d.Name, Description: d.Description, MIMEType: d.MIMEType, Raw: raw}
	})
}

// Prompts lists the server's prompts.
func (s *Session) Prompts(ctx context.Context) ([]commands.Prompt, error) {
	if s.greeting.Capabilities.Prompts == nil {
		return nil, nil
	}
	paged, err := s.pages(ctx, wire.ListPrompts, "prompts")
	return NewCatalogue(*s.server(), "", Listing{Prompts: paged.items}).Prompts, err
}
