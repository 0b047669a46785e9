package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
	"github.com/mcpvisor/mcpvisor/registry/llm"
)

const (
	maxTurns = 25
	// maxListed is the most tools that the model is sent. It searches a larger catalogue.
	maxListed = 40
	// maxRemembered is how many bytes of earlier exchanges the model is sent, and a user holds.
	maxRemembered = 256 << 10
	// maxResultText is how much of a result the model gets at once. It can read the rest in parts.
	maxResultText = 16 << 10
	// maxKept is how many bytes of such long results are kept for one user.
	maxKept = 16 << 20
)

type sayRequest struct{ Text string }

// say gives the model a message.
func (u *user) say(in sayRequest) error {
	if u.model.name == "" {
		return errors.New("there is no model: pick a tool to call it yourself")
	}
	if strings.TrimSpace(in.Text) == "" {
		return errors.New("the message is empty")
	}
	return u.start(in.Text, func(ctx context.Context) error {
		err := u.converse(ctx, in.Text)
		u.messages = latest(u.messages, maxRemembered)
		return err
	})
}

// converse is the tool loop. Every call gets its result, also after ctx has
// ended, since an endpoint refuses a conversation in which one has none.
func (u *user) converse(ctx context.Context, text string) error {
	if err := u.view.Wait(ctx); err != nil {
		return err
	}
	tools, definitions := u.offer(ctx)
	system := message{Role: "system", Content: "Use the tools where they help.\n\n" + llm.Instructions(u.view.Instructions())}
	showText := func(text string) { u.transcript.add(fromModel, text) }

	u.messages = append(u.messages, message{Role: "user", Content: text})
	for range maxTurns {
		u.transcript.setActivity(u.model.name + " is answering")
		reply, err := u.model.complete(ctx, slices.Concat([]message{system}, u.messages), definitions, showText)
		// Half an answer is kept too: the user has read it, and may refer to it.
		if reply.Content != "" || len(reply.ToolCalls) > 0 {
			u.messages = append(u.messages, reply)
		}
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		}
		if err != nil {
			// The endpoint's words may tell of the operator's key or account.
			log.Print(commands.PrintableLine(err.Error()))
			return errors.New("the model failed: the chat's log says why")
		}
		if len(reply.ToolCalls) == 0 {
			return nil
		}
		for _, call := range reply.ToolCalls {
			content := u.callForModel(ctx, tools, call.Function.Name, call.Function.Arguments)
			u.messages = append(u.messages, message{Role: "tool", Content: content.String(), ToolCallID: call.ID})
		}
	}
	return fmt.Errorf("no answer after %d turns", maxTurns)
}

// offer returns every tool's definition if they are few and all can be given,
// and else those of the meta-tools, with the registry that runs them.
func (u *user) offer(ctx context.Context) (*registry.Registry, []llm.Tool) {
	definitions, omitted := llm.OpenAI.Tools(u.tools.List(ctx))
	if len(definitions) <= maxListed && len(omitted) == 0 {
		return u.tools, definitions
	}
	meta := u.tools.Meta()
	definitions, _ = llm.OpenAI.Tools(meta.List(ctx))
	return meta, definitions
}

// callForModel returns a failure to the model too, which can often correct its call.
func (u *user) callForModel(ctx context.Context, tools *registry.Registry, name, args string) llm.Content {
	u.transcript.add(note, fmt.Sprintf("→ %s %.200s", name, args))
	res, err := tools.Invoke(ctx, name, json.RawMessage(args), u.showProgress(name))
	u.showResult(res, err, llm.Limits{Text: 400})
	return u.keeper.Render(ctx, res, err)
}

// latest returns the end of a conversation that fits in limit bytes. If the last exchange
// alone is too long, the tool calls go, so that the model still knows what it has just answered.
func latest(messages []message, limit int) []message {
	if firstToKeep(messages, limit) == len(messages) {
		messages = slices.DeleteFunc(messages, func(m message) bool { return m.Role == "tool" || len(m.ToolCalls) > 0 })
	}
	return slices.Delete(messages, 0, firstToKeep(messages, limit))
}

// firstToKeep picks a message of the user's, so that no result is parted from its call.
func firstToKeep(messages []message, limit int) int {
	first, size := len(messages), 0
	for i, m := range slices.Backward(messages) {
		encoded, _ := json.Marshal(m)
		size += len(encoded)
		if size > limit {
			break
		}
		if m.Role == "user" {
			first = i
		}
	}
	return first
}
