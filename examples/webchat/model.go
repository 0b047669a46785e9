package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/mcpvisor/mcpvisor/registry/llm"
)

// model is a model at an OpenAI-compatible endpoint.
type model struct {
	name, url, key string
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

// complete returns the model's next message, and gives its text to onText as it arrives.
// Beside an error, the message has the text so far and no tool calls.
func (m model) complete(ctx context.Context, messages []message, tools []llm.Tool, onText func(string)) (message, error) {
	body, err := json.Marshal(struct {
		Model    string     `json:"model"`
		Messages []message  `json:"messages"`
		Tools    []llm.Tool `json:"tools,omitempty"`
		Stream   bool       `json:"stream"`
	}{m.name, messages, tools, true})
	if err != nil {
		return message{}, err
	}
	url := strings.TrimSuffix(m.url, "/") + "/chat/completions"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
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
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 400))
		return message{}, fmt.Errorf("the endpoint answered %s: %s", resp.Status, bytes.TrimSpace(reason))
	}
	return readStream(resp.Body, onText)
}
