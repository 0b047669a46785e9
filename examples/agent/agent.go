package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

const (
	maxTurns = 25
	// maxListed is the most tools that the model is sent. It searches a larger catalogue.
	maxListed = 40
)

type agent struct {
	client openai.Client
	model  string
	tools  *registry.Registry
	keeper *llm.Keeper
	user   *terminal
}

// solve is the tool loop.
func (a agent) solve(ctx context.Context, instructions, task string) (string, error) {
	request := openai.ChatCompletionNewParams{Model: a.model, Messages: []openai.ChatCompletionMessageParamUnion{
		openai.SystemMessage("Use the tools to do what the user asks.\n\n" + instructions),
		openai.UserMessage(task),
	}}
	tools, definitions := a.offer(ctx)
	for _, definition := range definitions {
		request.Tools = append(request.Tools, param.Override[openai.ChatCompletionToolUnionParam](definition))
	}

	for range maxTurns {
		reply, err := a.client.Chat.Completions.New(ctx, request)
		if err != nil {
			return "", err
		}
		if len(reply.Choices) == 0 {
			return "", errors.New("the model's reply is empty")
		}
		message := reply.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return message.Content + message.Refusal, nil
		}
		request.Messages = append(request.Messages, message.ToParam())
		for _, call := range message.ToolCalls {
			a.user.say("→ %s", call.Function.Name)
			// A failure goes back to the model too, which can often mend it.
			res, err := tools.Invoke(ctx, call.Function.Name, json.RawMessage(call.Function.Arguments))
			content := a.keeper.Render(ctx, res, err)
			request.Messages = append(request.Messages, openai.ToolMessage(content.String(), call.ID))
		}
	}
	return "", fmt.Errorf("no answer after %d turns", maxTurns)
}

// offer returns every tool's definition if they are few and all can be given,
// and else those of the meta-tools, with the registry that runs them.
func (a agent) offer(ctx context.Context) (*registry.Registry, []llm.Tool) {
	if ops := a.tools.List(ctx); len(ops) <= maxListed {
		if definitions, _ := llm.OpenAI.Tools(ops); len(definitions) == len(ops) {
			return a.tools, definitions
		}
	}
	meta := a.tools.Meta()
	definitions, _ := llm.OpenAI.Tools(meta.List(ctx))
	return meta, definitions
}
