package client

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

func (h *handlers) elicit(ctx context.Context, params json.RawMessage, from origin) (json.RawMessage, error) {
	q, err := h.readQuestion(params, from)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, wire.QuestionLife)
	defer cancel()
	q.Expires, _ = ctx.Deadline()

	handler, relay := h.core.opts.Elicit, h.relayFor(from)
	if from.owner != nil && from.owner.Options.OnElicitation != nil {
		handler = h.callsOwnHandler(from.owner)
	}
	switch {
	case relay != nil:
		answer, err := h.delegate(ctx, func() (json.RawMessage, error) { return relay(ctx, wire.Elicit, params) })
		if ctx.Err() == nil {
			return answer, err
		}
	case handler != nil && ctx.Err() == nil:
		return jsonx.Marshal(h.ask(ctx, q, handler))
	}
	return jsonx.Marshal(commands.Answer{Action: commands.Cancelled})
}

func (h *handlers) callsOwnHandler(c *Call) func(*commands.Elicitation) {
	owner, handler := commands.OwnerOf(c.Context), c.Options.OnElicitation
	return func(e *commands.Elicitation) {
		if h.core.opts.Asked != nil {
			h.core.opts.Asked(owner, e)
		}
		handler(e)
	}
}

func (h *handlers) readQuestion(params json.RawMessage, from origin) (commands.Question, error) {
	asked := jsonx.Lenient[wire.Question](params)
	q := commands.Question{Server: h.core.server().Name, Message: asked.Message}
	if len(from.candidates) == 1 && from.owner != nil && from.owner.Tool != nil {
		q.Tool = from.owner.Tool.Name
	}
	if !asked.IsVisit() {
		if q.Schema = asked.Schema; !jsonx.IsObject(q.Schema) {
			q.Schema = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		return q, nil
	}
	u, err := url.Parse(asked.URL)
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Host == "" {
		return q, &commands.ServerError{Code: wire.CodeInvalidParams, Message: "the URL of a question must be http or https"}
	}
	q.URL = asked.URL
	return q, nil
}

// ask puts a question to handler, and withdraws it when ctx ends.
func (h *handlers) ask(ctx context.Context, q commands.Question, handler func(*commands.Elicitation)) commands.Answer {
	e := commands.NewElicitation(q)
	go func() {
		if guard.Run(h.core.log, "the elicitation handler", func() { handler(e) }) != nil {
			e.Cancel()
		}
	}()
	select {
	case <-e.Done():
	case <-ctx.Done():
		e.Cancel()
	}
	return e.Answer()
}
