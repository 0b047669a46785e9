package registry

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/schema"
)

// Outcome is where a call stands. If Suspended is set it waits for an answer;
// otherwise it has ended, and Result is as from [Registry.Invoke].
type Outcome struct {
	Result    *commands.Result
	Suspended *Suspension
}

// Suspension is a call that waits for a person.
type Suspension struct {
	// Token resumes the call once, in the same scope and process, together with
	// the same Name and Arguments.
	Token     string          `json:"token"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`

	Question commands.Question `json:"question"`
	// Expires is when the call is cancelled.
	Expires time.Time `json:"expires"`
}

// Start is [Registry.Invoke] for a caller that cannot be called back, such as
// an HTTP client: a question from the policy, the handler or the server suspends
// the call, and [Registry.Resume] continues it. The operation keeps the values
// of ctx, and is cancelled by ctx only until Start returns.
func (r *Registry) Start(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (Outcome, error) {
	if err := ctx.Err(); err != nil {
		return Outcome{}, refuse("%w", err)
	}
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &flight{
		registry: r, scope: r.policy.ScopeKey(ctx), name: name, args: slices.Clone(args), cancel: cancel,
		questions: make(chan *commands.Elicitation, maxQueuedQuestions), done: make(chan struct{}),
	}
	f.listener.Store(new(sum(opts)))
	if !r.suspended.launch(f, func() {
		defer close(f.done)
		defer cancel()
		f.result, f.err = r.Invoke(own, name, f.args, append(slices.Clip(opts), f.intercept)...)
	}) {
		cancel()
		return Outcome{}, refuse("%w", errClosed)
	}
	return r.attend(ctx, f)
}

// Resume answers a suspended call's question, and waits as Start does. The
// operation goes on from where it stopped, so no part of it runs twice. Of the
// options, OnProgress and OnLog count. If the policy now hides the operation
// from the caller, the call is cancelled.
//
// After [commands.ErrInvalidAnswer] the token is still good. If the question was
// withdrawn meanwhile, the answer is dropped and the call's outcome returned.
func (r *Registry) Resume(ctx context.Context, s *Suspension, given commands.Answer, opts ...commands.CallOption) (Outcome, error) {
	if err := ctx.Err(); err != nil {
		return Outcome{}, err
	}
	if s == nil {
		return Outcome{}, ErrInvalidToken
	}
	spot := r.suspended.find(s.Token)
	if spot == nil || spot.scope != r.policy.ScopeKey(ctx) || spot.name != s.Name || !sameArguments(spot.args, s.Arguments) {
		return Outcome{}, ErrInvalidToken
	}
	if spot.registry.hides(ctx, spot.name, spot.args) {
		r.suspended.abandon(s.Token)
		return Outcome{}, ErrInvalidToken
	}
	// A trial on a copy lets a bad answer be refused before the token is spent.
	if err := answer(commands.NewElicitation(spot.question.Question), given); err != nil {
		return Outcome{}, err
	}
	if r.suspended.take(s.Token) == nil {
		return Outcome{}, ErrInvalidToken
	}
	spot.listener.Store(new(sum(opts)))
	_ = answer(spot.question, given) // it can only have been withdrawn
	return r.attend(ctx, spot.flight)
}

// hides reports whether the caller has lost sight of what a call is for.
func (r *Registry) hides(ctx context.Context, name string, args json.RawMessage) bool {
	if r.behind != nil {
		r = r.behind
		name, _, _ = Target(args) // only call_tool can suspend
	}
	op := r.catalogue.lookup(name)
	return op != nil && !r.visible(ctx, op)
}

func sameArguments(a, b json.RawMessage) bool {
	var docs [2]schema.Document
	for i, raw := range []json.RawMessage{a, b} {
		var err error
		if docs[i], err = parseArguments(raw); err != nil {
			return false
		}
	}
	return docs[0].Equal(docs[1])
}
