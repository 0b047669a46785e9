package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// maxLogins is the person's patience. The runtime never starts a login itself.
const maxLogins = 3

// host is a chat UI with an obliging person in front of it.
type host struct {
	*supervisor.Runtime
	logins int
}

// answer visits every login page, and accepts every form with its defaults.
func (h *host) answer(ctx context.Context, questions <-chan *commands.Elicitation) {
	for {
		select {
		case q := <-questions:
			err := q.Accept(nil)
			if q.Login {
				err = authtest.Visit(ctx, q.URL)
			}
			if err != nil {
				log.Printf("answering %q: %v", q.Message, err)
				q.Cancel()
			}
		case <-ctx.Done():
			return
		}
	}
}

// play connects, and then uses what the server offers.
func (h *host) play(ctx context.Context, s scenario) error {
	err := h.withLogin(ctx, func() error {
		if status := h.Statuses()[0]; status.State != commands.Connected {
			return fmt.Errorf("the server is %s: %w", status.State, status.Cause)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, c := range s.calls(h.Tools()) {
		err := h.withLogin(ctx, func() error {
			_, err := h.Call(ctx, c.Name, c.Arguments)
			return err
		})
		if err != nil {
			return err
		}
	}
	if s.Name == "http-standard-headers" {
		return h.browse(ctx)
	}
	return nil
}

// withLogin repeats try after a login for as long as it needs one.
func (h *host) withLogin(ctx context.Context, try func() error) error {
	err := try()
	for errors.Is(err, commands.ErrNeedsAuth) && h.logins < maxLogins {
		h.logins++
		if _, err = h.Authenticate(ctx, server); err == nil {
			err = try()
		}
	}
	return err
}

// calls returns the calls that the suite prescribes, or one of each tool.
func (s scenario) calls(tools []commands.Tool) []call {
	if s.ToolCalls != nil || s.Name == "json-schema-ref-no-deref" { // whose mock lists a tool but takes no call
		return s.ToolCalls
	}
	arguments := map[string]json.RawMessage{
		"tools_call":                json.RawMessage(`{"a":2,"b":40}`),
		"http-invalid-tool-headers": json.RawMessage(`{"region":"eu-north"}`),
	}[s.Name]
	var calls []call
	for _, tool := range tools {
		calls = append(calls, call{tool.Name, arguments})
	}
	if i := slices.IndexFunc(tools, func(t commands.Tool) bool { return t.Name == "json_schema_2020_12_tool" }); i >= 0 {
		return []call{{"json_schema_echo", fmt.Appendf(nil, `{"schema":%s}`, tools[i].InputSchema)}}
	}
	return calls
}

// browse reads every resource and gets every prompt.
func (h *host) browse(ctx context.Context) error {
	resources, err := h.ListResources(ctx, server)
	for _, resource := range resources {
		_, failed := h.ReadResource(ctx, server, resource.URI)
		err = errors.Join(err, failed)
	}
	for _, prompt := range h.Prompts() {
		_, failed := h.GetPrompt(ctx, prompt.Name, nil)
		err = errors.Join(err, failed)
	}
	return err
}
