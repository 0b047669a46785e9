package gateway

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

func (s *Server) listPrompts(ctx context.Context, x *exchange) (frame, error) {
	return s.list(ctx, x, "prompts", func() (definitions []json.RawMessage) {
		for _, p := range s.rt.Prompts() {
			if x.profile.reaches(p.Server) {
				definitions = append(definitions, withMember(p.Raw, "name", encode(p.Name)))
			}
		}
		return definitions
	})
}

// findPrompt notes that x uses the prompt's server. It fails
// alike for a prompt that is not the caller's and for one that does not exist.
func (s *Server) findPrompt(ctx context.Context, x *exchange, name string) error {
	if err := s.awaitStart(ctx); err != nil {
		return err
	}
	prompts := s.rt.Prompts()
	i := slices.IndexFunc(prompts, func(p commands.Prompt) bool { return p.Name == name && x.profile.reaches(p.Server) })
	if i < 0 {
		return unknownName("prompt", name)
	}
	s.use(x, prompts[i].Server)
	return nil
}

func (s *Server) getPrompt(ctx context.Context, x *exchange) (frame, error) {
	var arguments map[string]string
	if x.params.Arguments != nil && jsonx.Unmarshal(x.params.Arguments, &arguments) != nil {
		return nil, invalidParams("the arguments of a prompt must be strings")
	}
	if err := s.findPrompt(ctx, x, x.params.Name); err != nil {
		return nil, err
	}
	raw, err := s.relay(ctx, x, func(ctx context.Context, opts ...commands.CallOption) (json.RawMessage, error) {
		res, err := s.rt.GetPrompt(ctx, x.params.Name, arguments, opts...)
		if err != nil {
			return nil, err
		}
		return res.Raw, nil
	})
	if err != nil {
		return nil, err
	}
	return x.passed(raw, x.resultType(raw)), nil
}

func (s *Server) complete(ctx context.Context, x *exchange) (frame, error) {
	var asked struct {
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
	if jsonx.Unmarshal(x.Params, &asked) != nil || asked.Ref.Type == "" || asked.Argument.Name == "" {
		return nil, invalidParams("a completion needs a ref and the name of an argument")
	}
	partial := commands.Partial{Argument: asked.Argument.Name, Value: asked.Argument.Value, Filled: asked.Context.Arguments}
	if asked.Ref.Type == "ref/prompt" {
		if err := s.findPrompt(ctx, x, asked.Ref.Name); err != nil {
			return nil, err
		}
		partial.Prompt = asked.Ref.Name
	} else {
		owners, err := s.owners(ctx, x, asked.Ref.URI)
		if err != nil {
			return nil, err
		}
		s.use(x, owners[0])
		partial.Server, partial.URITemplate = owners[0], asked.Ref.URI
	}
	completion, err := s.rt.Complete(ctx, partial)
	if unsupported(err) { // the gateway declares completion for all its servers
		completion, err = &commands.Completion{}, nil
	}
	if err != nil {
		return nil, err
	}
	if completion.Values == nil {
		completion.Values = []string{}
	}
	return x.own([]byte(`"completion":`), encode(completion)), nil
}
