package gateway

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// prompts lists and fills in prompts.
type prompts struct {
	startup *startup
	relay   *relay
}

func (p *prompts) list(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, p.startup.await, "prompts", func() (definitions []json.RawMessage) {
		for _, prompt := range r.view.Prompts() {
			if r.profile.Reaches(prompt.Server) {
				definitions = append(definitions, withMember(prompt.Raw, "name", prompt.Name))
			}
		}
		return definitions
	})
}

func (p *prompts) get(ctx context.Context, r *request) (serve.Result, error) {
	var arguments map[string]string
	if r.Params.Arguments != nil && jsonx.Unmarshal(r.Params.Arguments, &arguments) != nil {
		return nil, serve.InvalidParams("the arguments of a prompt must be strings")
	}
	server, err := p.serverOf(ctx, r, r.Params.Name)
	if err != nil {
		return nil, err
	}
	p.relay.noteTarget(r, server)
	res, err := p.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		res, err := r.view.GetPrompt(ctx, r.Params.Name, arguments, opt)
		if err != nil {
			return serverResult{}, err
		}
		return r.serverResult(res.Raw), nil
	})
	if err != nil {
		return nil, err
	}
	return r.passOn(res), nil
}

// serverOf fails alike for a prompt that is not the caller's and for one that does not exist.
func (p *prompts) serverOf(ctx context.Context, r *request, name string) (string, error) {
	if err := p.startup.await(ctx, r); err != nil {
		return "", err
	}
	for _, prompt := range r.view.Prompts() {
		if prompt.Name == name && r.profile.Reaches(prompt.Server) {
			return prompt.Server, nil
		}
	}
	return "", unknownName("prompt", name)
}
