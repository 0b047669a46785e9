package gateway

import (
	"context"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// completion completes the arguments of prompts and resource templates.
type completion struct {
	prompts   *prompts
	resources *resources
	relay     *relay
}

type completionParams struct {
	Ref struct {
		Type string `json:"type"`
		Name string `json:"name"`
		URI  string `json:"uri"`
	} `json:"ref"`
	Argument struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"argument"`
	Context struct {
		Arguments map[string]string `json:"arguments"`
	} `json:"context"`
}

func (c *completion) complete(ctx context.Context, r *request) (serve.Result, error) {
	var params completionParams
	if jsonx.Unmarshal(r.Params.Raw, &params) != nil || params.Ref.Type == "" || params.Argument.Name == "" {
		return nil, serve.InvalidParams("a completion needs a ref and the name of an argument")
	}
	partial := commands.Partial{Argument: params.Argument.Name, Value: params.Argument.Value, Filled: params.Context.Arguments}
	partial.Meta = adapt.UnrelatedMeta(r.Params.Meta.ForServers)
	if params.Ref.Type == "ref/prompt" {
		prompt, err := c.prompts.find(ctx, r, params.Ref.Name)
		if err != nil {
			return nil, err
		}
		c.relay.noteTarget(r, prompt.Server)
		partial.Prompt = prompt.Name
	} else {
		at, err := c.resources.find(ctx, r, params.Ref.URI)
		if err != nil {
			return nil, err
		}
		c.relay.noteTarget(r, at.server)
		partial.Server, partial.URITemplate = at.server, at.uri
	}

	completion, err := r.view.Complete(ctx, partial)
	if hasCode(err, wire.CodeMethodNotFound) { // the gateway declares completion for all its servers
		completion, err = &commands.Completion{}, nil
	}
	if err != nil {
		return nil, err
	}
	if completion.Values != nil {
		return r.passOn(r.serverResult(completion.Raw)), nil
	}
	completion.Values = []string{} // strict clients refuse a result without them
	return r.ownResult(struct {
		Completion *commands.Completion `json:"completion"`
	}{completion}), nil
}
