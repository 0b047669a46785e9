package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/registry/llm"
)

const (
	maxTurns = 25
	// maxListed is the most tools that the model is sent. It searches a larger catalogue.
	maxListed = 40
)

// model is a conversation with an OpenAI-compatible endpoint.
type model struct {
	name, url, key string
	history        []message
}

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// converse is the tool loop. Every call gets its result, also after ctx has
// ended, since an endpoint refuses a history in which one has none.
func (s *session) converse(ctx context.Context, line string) error {
	s.send(doing("waiting for the servers"))
	if err := s.rt.Wait(ctx); err != nil {
		return err
	}
	tools := s.tools
	definitions, omitted := llm.OpenAI.Tools(tools.List(ctx))
	if len(definitions) > maxListed || len(omitted) > 0 {
		tools = tools.Meta()
		definitions, _ = llm.OpenAI.Tools(tools.List(ctx))
	}
	system := message{Role: "system", Content: "Use the tools where they help.\n\n" + llm.Instructions(s.rt.Instructions())}

	m := s.model
	m.history = append(m.history, message{Role: "user", Content: line})
	for range maxTurns {
		s.send(doing(m.name + " is thinking"))
		reply, err := m.complete(ctx, slices.Concat([]message{system}, m.history), definitions)
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("%w\nCheck -model, $OPENAI_BASE_URL and $OPENAI_API_KEY", err))
		}
		m.history = append(m.history, reply)
		if reply.Content != "" {
			s.send(entry{plain, reply.Content})
		}
		if len(reply.ToolCalls) == 0 {
			return nil
		}
		for _, call := range reply.ToolCalls {
			content := s.callForModel(ctx, tools, call.Function.Name, call.Function.Arguments)
			m.history = append(m.history, message{Role: "tool", Content: content.String(), ToolCallID: call.ID})
		}
	}
	return fmt.Errorf("no answer after %d turns", maxTurns)
}

func (m *model) complete(ctx context.Context, messages []message, tools []llm.Tool) (message, error) {
	body, err := json.Marshal(struct {
		Model    string     `json:"model"`
		Messages []message  `json:"messages"`
		Tools    []llm.Tool `json:"tools,omitempty"`
	}{m.name, messages, tools})
	if err != nil {
		return message{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(m.url, "/")+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	if m.key != "" {
		req.Header.Set("Authorization", "Bearer "+m.key)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return message{}, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, 16<<20))
	if err != nil {
		return message{}, err
	}
	var reply struct{ Choices []struct{ Message message } }
	if json.Unmarshal(body, &reply) != nil || len(reply.Choices) == 0 {
		return message{}, fmt.Errorf("the endpoint answered %s: %.400s", resp.Status, body)
	}
	return reply.Choices[0].Message, nil
}
