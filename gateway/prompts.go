package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/names"
)

// prompts lists and fills in prompts.
type prompts struct {
	startup   *startup
	relay     *relay
	resources *resources
}

func (p *prompts) list(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, p.startup.await, "prompts", func() (definitions []json.RawMessage) {
		all := r.view.Prompts()
		slices.SortFunc(all, func(a, b commands.Prompt) int {
			return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Position, b.Position))
		})
		for _, prompt := range all {
			if r.profile.Reaches(prompt.Server) {
				definition := r.noteChange("a prompt's definition", prompt.Server, prompt.OriginalName, prompt.Raw, adapt.Prompt(prompt.Raw))
				definition = jsonx.WithMember(definition, "name", jsonx.Quote(r.nameOfPrompt(prompt)))
				definitions = append(definitions, definition)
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
	prompt, err := p.find(ctx, r, r.Params.Name)
	if err != nil {
		return nil, err
	}
	p.relay.noteTarget(r, prompt.Server)
	res, err := p.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		res, err := r.view.GetPrompt(ctx, prompt.Name, arguments, opt)
		if err != nil {
			return serverResult{}, err
		}
		return r.serverResult(res.Raw), nil
	})
	if err != nil {
		return nil, err
	}
	res.raw = p.resources.withOwnLinks(ctx, r, prompt.Server, res.raw)
	res.raw = r.noteChange("a prompt", prompt.Server, prompt.OriginalName, res.raw, adapt.Messages(res.raw, r.Version()))
	return r.passOn(res), nil
}

// find fails alike for a prompt that is not the caller's and for one that does not exist.
func (p *prompts) find(ctx context.Context, r *request, name string) (commands.Prompt, error) {
	if prompt, found := r.promptNamed(name); found {
		return prompt, nil
	}
	inCatalogue := name
	if r.Server != "" {
		status, _ := r.view.Status(r.Server)
		inCatalogue = names.Join(status.Prefix, name)
	}
	isListed := func() bool {
		_, found := r.promptNamed(name)
		return found
	}
	if err := p.startup.awaitName(ctx, r, inCatalogue, r.view.bridge.IsYetToList, isListed); err != nil {
		return commands.Prompt{}, err
	}
	if prompt, found := r.promptNamed(name); found {
		return prompt, nil
	}
	return commands.Prompt{}, unknownName("prompt", name)
}

// promptNamed returns the prompt of r's profile that r's client knows by this name.
func (r *request) promptNamed(name string) (commands.Prompt, bool) {
	for _, prompt := range r.view.Prompts() {
		if r.nameOfPrompt(prompt) == name && r.profile.Reaches(prompt.Server) {
			return prompt, true
		}
	}
	return commands.Prompt{}, false
}
