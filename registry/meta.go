package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// The names of the meta-tools.
const (
	SearchTool  = "search_tools"
	InspectTool = "inspect_tool"
	CallTool    = "call_tool"
)

type searchInput struct {
	Query  string `json:"query"`
	Group  string `json:"group"`
	Limit  int    `json:"limit"`
	Cursor string `json:"cursor"`
}

type callInput struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// Meta returns a registry of three tools that search, inspect and call the
// operations of r, under r's policy. A model that is given them needs no other
// definitions. What call_tool returns, errors included, is what Invoke does.
// Closing either registry closes both.
func (r *Registry) Meta() *Registry {
	r = r.forModels()
	own := map[string]*Operation{}
	for _, op := range r.metaTools() {
		own[op.Name] = op.withDefaults().shared()
	}
	return &Registry{
		policy:    Policy{Authorize: AllowRegistered().Authorize, ScopeKey: r.policy.ScopeKey},
		catalogue: newCatalogue(own, nil),
		suspended: r.suspended,
		target:    r,
	}
}

// Target returns the name and arguments that a call to call_tool is for, so that
// a host can record or invoke the call itself.
func Target(args json.RawMessage) (name string, arguments json.RawMessage, err error) {
	in, err := parseCallInput(args)
	if err != nil {
		return "", nil, refuse("%w for %s: %w", commands.ErrInvalidArguments, CallTool, err)
	}
	return in.Name, in.Arguments, nil
}

func parseCallInput(args json.RawMessage) (in callInput, err error) {
	doc, err := parseArguments(args)
	if err != nil {
		return in, err
	}
	if err := jsonx.Unmarshal(doc.Canonical, &in); err != nil {
		return in, err
	}
	if in.Name == "" {
		return in, errors.New("missing property 'name'")
	}
	// Models often send an object of no fixed shape as a string of JSON.
	if len(in.Arguments) > 0 && in.Arguments[0] == '"' {
		var encoded string
		err = jsonx.Unmarshal(in.Arguments, &encoded)
		in.Arguments = json.RawMessage(encoded)
	}
	return in, err
}

func (r *Registry) metaTools() []Operation {
	const name = `"name":{"type":"string","description":"The tool's name, from search_tools."}`
	search := Typed(Operation{
		Name: SearchTool, ReadOnly: true,
		Description: "Find tools for a task. Returns names and summaries, best first. Many more tools exist than you can see, so search before concluding that something cannot be done.",
		InputSchema: json.RawMessage(`{"type":"object","properties":{` +
			`"query":{"type":"string","description":"The task in a few words. Leave out to browse."},` +
			`"group":{"type":"string","description":"Only this group's tools."},` +
			`"limit":{"type":"integer","minimum":1,"maximum":50},` +
			`"cursor":{"type":"string","description":"next_cursor from the same query."}},"additionalProperties":false}`),
	}, func(ctx context.Context, _ Request, in searchInput) (string, error) {
		page, err := r.Search(ctx, Query{Text: in.Query, Group: in.Group, Limit: in.Limit, Cursor: in.Cursor})
		if err != nil {
			return "", err
		}
		raw, err := jsonx.Marshal(page)
		return string(raw), err
	})
	inspect := Typed(Operation{
		Name: InspectTool, ReadOnly: true,
		Description: "Get a tool's full description and the schema of its arguments. Do this before calling it.",
		InputSchema: fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":["name"],"additionalProperties":false}`, name),
	}, func(ctx context.Context, _ Request, in callInput) (string, error) {
		op, err := r.Inspect(ctx, in.Name)
		if err != nil {
			return "", err
		}
		return string(op.Definition()), nil
	})
	call := Operation{
		Name:        CallTool,
		Description: "Run a tool that search_tools found.",
		InputSchema: fmt.Appendf(nil, `{"type":"object","properties":{%s,`+
			`"arguments":{"type":["object","string"],"description":"An object that fits the tool's inputSchema, or its JSON text."}},`+
			`"required":["name"],"additionalProperties":false}`, name),
		Handler: func(ctx context.Context, req Request) (*commands.Result, error) {
			name, args, err := Target(req.Arguments)
			if err != nil {
				return nil, err
			}
			return r.Invoke(ctx, name, args, req.Options()...)
		},
	}
	return []Operation{search, inspect, call}
}
