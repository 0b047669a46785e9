package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

const (
	maxTurns = 25
	// maxListed is the most tools that the model is sent. It searches a larger catalogue.
	maxListed = 40
)

// converse is the tool loop. Every call gets its result, also after ctx has
// ended, since an endpoint refuses a conversation in which one has none.
func (s *session) converse(ctx context.Context, line string) error {
	s.send(doing("waiting for the servers"))
	if err := s.rt.Wait(ctx); err != nil {
		return err
	}
	tools, definitions := s.offer(ctx)
	system := message{Role: "system", Content: "Use the tools where they help.\n\n" + llm.Instructions(s.rt.Instructions())}
	showText := func(text string) { s.send(modelText(text)) }

	s.messages = append(s.messages, message{Role: "user", Content: line})
	for range maxTurns {
		s.send(doing(s.model.name + " is answering"))
		reply, err := s.model.complete(ctx, slices.Concat([]message{system}, s.messages), definitions, showText)
		// Half an answer is kept too: the person has read it, and may refer to it.
		if reply.Content != "" || len(reply.ToolCalls) > 0 {
			s.messages = append(s.messages, reply)
		}
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("%w\nCheck -model, $OPENAI_BASE_URL and $OPENAI_API_KEY", err))
		}
		if len(reply.ToolCalls) == 0 {
			return nil
		}
		for _, call := range reply.ToolCalls {
			content := s.callForModel(ctx, tools, call.Function.Name, call.Function.Arguments)
			s.messages = append(s.messages, message{Role: "tool", Content: content.String(), ToolCallID: call.ID})
		}
	}
	return fmt.Errorf("no answer after %d turns", maxTurns)
}

// offer returns every tool's definition if they are few and all can be given,
// and else those of the meta-tools, with the registry that runs them.
func (s *session) offer(ctx context.Context) (*registry.Registry, []llm.Tool) {
	definitions, omitted := llm.OpenAI.Tools(s.tools.List(ctx))
	if len(definitions) <= maxListed && len(omitted) == 0 {
		return s.tools, definitions
	}
	meta := s.tools.Meta()
	definitions, _ = llm.OpenAI.Tools(meta.List(ctx))
	return meta, definitions
}
