package registry

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/suspend"
)

// Step is where a call stands. If Suspended is set it waits for an answer;
// otherwise it has ended, and Result is as from [Registry.Invoke].
type Step struct {
	Result    *commands.Result
	Suspended *Suspension
}

// Suspension is a call that waits for a person.
type Suspension struct {
	// Token resumes the call once, for the same scope and user in the same process,
	// together with the same Name and Arguments.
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
// of ctx, its [commands.Owner] among them, and is cancelled by ctx only until
// Start returns.
func (r *Registry) Start(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (_ Step, err error) {
	defer recoverInto(&err)
	if err := ctx.Err(); err != nil {
		return Step{}, refuse("%w", err)
	}
	w := &waiter{registry: r, name: name, args: slices.Clone(args), options: applyOptions(opts)}
	req := r.suspended.request(r.resumeScope(ctx), w)
	step, err := r.suspended.table.Start(ctx, req, func(ctx context.Context, call *startedCall) (*commands.Result, error) {
		return r.Invoke(ctx, name, w.args, append(slices.Clip(opts), routeThrough(call))...)
	})
	return w.result(ctx, step, err)
}

// Resume answers a suspended call's question, and waits as Start does. The
// operation goes on from where it stopped, so no part of it runs twice. Of the
// options, OnProgress and OnLog count. If the policy now hides the operation
// from the caller, the call is cancelled.
//
// After [commands.ErrInvalidAnswer] the token is still good. If the question was
// withdrawn meanwhile, the answer is dropped and the call's next step returned.
func (r *Registry) Resume(ctx context.Context, s *Suspension, given commands.Answer, opts ...commands.CallOption) (_ Step, err error) {
	defer recoverInto(&err)
	if err := ctx.Err(); err != nil {
		return Step{}, err
	}
	if s == nil {
		return Step{}, ErrInvalidToken
	}
	scope := r.resumeScope(ctx)
	parked, err := r.suspended.table.Find(scope, s.Name, s.Token)
	if err != nil || !sameArguments(parked.First().args, s.Arguments) {
		return Step{}, ErrInvalidToken
	}
	w := *parked.First()
	w.options = applyOptions(opts)
	if w.registry.hides(ctx, w.name, w.args) {
		parked.Abandon()
		return Step{}, ErrInvalidToken
	}
	// A trial on a copy lets a bad answer be refused before the token is spent.
	trial := commands.NewElicitation(parked.Question().Question)
	if err := trial.Respond(given); err != nil {
		return Step{}, err
	}
	step, err := parked.Resume(ctx, r.suspended.request(scope, &w), func(question *commands.Elicitation) {
		_ = question.Respond(given) // after the trial, it fails only if the question was withdrawn
	})
	return w.result(ctx, step, err)
}

// resumeScope names who may resume the caller's calls. Users are apart even
// under a policy that has one scope for all.
func (r *Registry) resumeScope(ctx context.Context) string {
	return strconv.Quote(commands.OwnerOf(ctx).User) + r.policy.ScopeKey(ctx)
}

// result is what Start or Resume returns for what the table did.
func (w *waiter) result(ctx context.Context, step suspend.Step[*commands.Elicitation, *commands.Result], err error) (Step, error) {
	if err != nil {
		return Step{}, tableError(w.name, err)
	}
	if step.Token == "" {
		return Step{Result: step.Result}, withDeadline(ctx, step.Err)
	}
	return Step{Suspended: &Suspension{
		Token:     step.Token,
		Name:      w.name,
		Arguments: slices.Clone(w.args),
		Question:  step.Question.Question,
		Expires:   step.Expires,
	}}, nil
}

// hides reports whether the policy hides the operation that a call is for.
func (r *Registry) hides(ctx context.Context, name string, args json.RawMessage) bool {
	if r.target != nil {
		r = r.target
		name, _, _ = Target(args) // only call_tool can suspend
	}
	op := r.catalogue.lookup(name)
	return op != nil && !r.visible(ctx, op)
}

func sameArguments(a, b json.RawMessage) bool {
	first, err := parseArguments(a)
	if err != nil {
		return false
	}
	second, err := parseArguments(b)
	return err == nil && first.Equal(second)
}
