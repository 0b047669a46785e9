package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// Action is what a caller wants to do with an operation.
type Action int

// The actions. The zero value is the one that needs the most care.
const (
	// Execute is running it, with the request's arguments.
	Execute Action = iota
	// Discover is knowing that it exists: in a list, a search, an inspection or a call.
	Discover
)

// Request is what a policy decides on, and what a handler runs.
type Request struct {
	Action    Action
	Operation *Operation
	// Arguments is nil for Discover. Otherwise it is a valid, canonical object,
	// the same bytes for the policy and the tool, and must not be changed.
	Arguments json.RawMessage

	opts          []commands.CallOption
	onElicitation func(*commands.Elicitation)
}

// Options returns the caller's options, for a handler that passes its call on.
func (r Request) Options() []commands.CallOption { return slices.Clip(r.opts) }

func applyOptions(opts []commands.CallOption) (all commands.CallOptions) {
	for _, opt := range opts {
		opt(&all)
	}
	return all
}

// Report tells the caller how far the operation has come.
func (r Request) Report(p commands.Progress) {
	if report := applyOptions(r.opts).OnProgress; report != nil {
		report(p)
	}
}

// Ask puts a question to the caller's person, and waits for the answer. Under
// [Registry.Start] it suspends the call. After ten minutes the answer is
// Cancelled. A question with neither a schema nor a URL asks for yes or no.
func (r Request) Ask(ctx context.Context, q commands.Question) (commands.Answer, error) {
	q.Tool = cmp.Or(q.Tool, r.Operation.Name)
	if q.URL != "" {
		if u, err := url.Parse(q.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" {
			return commands.Answer{}, fmt.Errorf("%s: a question's URL must be http or https", r.Operation.Name)
		}
	} else if q.Schema == nil {
		q.Schema = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	open, cancel := context.WithTimeout(ctx, wire.QuestionLife)
	defer cancel()
	q.Expires, _ = open.Deadline()
	question := commands.NewElicitation(q)
	question.Owner = commands.OwnerOf(ctx)
	defer question.Cancel()
	context.AfterFunc(open, question.Cancel)

	options := applyOptions(r.opts)
	toClient := bridge.Options(&options).Relay
	switch {
	case toClient != nil && toClient.Serve != nil:
		if err := relay(open, toClient, question); err != nil && open.Err() == nil {
			return commands.Answer{}, err
		}
	case options.OnElicitation != nil:
		options.OnElicitation(question)
	case r.onElicitation != nil:
		r.onElicitation(question)
	default:
		return commands.Answer{}, ErrCannotAsk
	}
	return question.Answer(), ctx.Err()
}

// relay asks a proxy's client, as a server would.
func relay(ctx context.Context, to *bridge.Relay, question *commands.Elicitation) error {
	params := wire.Question{Mode: "form", Message: question.Message, Schema: question.Schema}
	if question.URL != "" {
		params = wire.Question{Mode: "url", Message: question.Message, URL: question.URL, ID: rand.Text()}
	}
	raw, err := jsonx.Marshal(params)
	if err != nil {
		return err
	}
	raw, err = to.Serve(ctx, wire.Elicit, raw)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCannotAsk, err)
	}
	var given commands.Answer
	if err := jsonx.Unmarshal(raw, &given); err != nil {
		return fmt.Errorf("%w: %w", commands.ErrInvalidAnswer, err)
	}
	return question.Respond(given)
}
