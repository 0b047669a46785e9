package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/budget"
	"github.com/mcpvisor/mcpvisor/internal/suspend"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// The default limits on the suspended calls of one scope, and those on all scopes together.
const (
	scopeCalls = 64
	scopeBytes = 128 << 20
	totalCalls = 16384
	totalBytes = 1 << 30
)

// waiter is a Start or a Resume that waits for a call.
type waiter struct {
	registry *Registry
	name     string
	args     json.RawMessage
	options  commands.CallOptions
}

type startedCall = suspend.Call[waiter, *commands.Elicitation, *commands.Result]

// suspendedCalls holds the calls that Start began.
type suspendedCalls struct {
	table  *suspend.Table[waiter, *commands.Elicitation, *commands.Result]
	limits suspend.Limits
}

func newSuspendedCalls(cfg Config) suspendedCalls {
	limits := suspend.Limits{
		Open:  cmp.Or(cfg.MaxSuspended, scopeCalls),
		Bytes: cmp.Or(cfg.MaxSuspendedBytes, scopeBytes),
	}
	limits.Budget = budget.New(max(totalBytes, limits.Bytes), nil)
	table := suspend.New[waiter](suspend.Config[*commands.Elicitation, *commands.Result]{
		TTL:          min(cmp.Or(cfg.ResumeTTL, wire.QuestionLife), wire.QuestionLife),
		MaxOpen:      max(totalCalls, limits.Open),
		QuestionSize: questionSize,
		ResultSize:   resultSize,
	})
	return suspendedCalls{table, limits}
}

func questionSize(q *commands.Elicitation) int { return len(q.Message) + len(q.Schema) + len(q.URL) }

func resultSize(res *commands.Result, err error) (size int) {
	if res != nil {
		size += len(res.Raw)
	}
	if refusal, ok := errors.AsType[*commands.ServerError](err); ok {
		size += len(refusal.Message) + len(refusal.Data)
	}
	return size
}

func (s suspendedCalls) request(scope string, w *waiter) suspend.Request[waiter] {
	return suspend.Request[waiter]{Owner: scope, Subject: w.name, Limits: s.limits, Size: len(w.args), Value: w}
}

// routeThrough has a call's questions suspend it, and sends its progress and
// log messages to whoever waits for it at the time.
func routeThrough(call *startedCall) commands.CallOption {
	return func(o *commands.CallOptions) {
		o.OnElicitation = call.Ask
		o.OnProgress = func(p commands.Progress) {
			if w := call.Waiting(); w != nil && w.options.OnProgress != nil {
				w.options.OnProgress(p)
			}
		}
		if o.OnLog == nil {
			return
		}
		o.OnLog = func(m commands.LogMessage) {
			if w := call.Waiting(); w != nil && w.options.OnLog != nil {
				w.options.OnLog(m)
			}
		}
	}
}

var errClosed error = closedError{}

type closedError struct{}

func (closedError) Error() string        { return "the registry is closed" }
func (closedError) Is(target error) bool { return target == commands.ErrClosed }

// tableError turns an error of the table into one of the kinds that callers know.
func tableError(name string, err error) error {
	var reason error
	switch {
	case errors.Is(err, suspend.ErrUnknownToken):
		return ErrInvalidToken
	case errors.Is(err, suspend.ErrClosed):
		reason = errClosed
	case errors.Is(err, suspend.ErrTooMany):
		reason = fmt.Errorf("%w: %w", commands.ErrBusy, suspend.ErrTooMany)
	case errors.Is(err, suspend.ErrNoRoom):
		reason = fmt.Errorf("%w: %w", commands.ErrBusy, suspend.ErrNoRoom)
	default:
		reason = err
	}
	if errors.Is(err, suspend.ErrNotStarted) {
		return refuse("%w", reason)
	}
	return fmt.Errorf("%s: %w: %w", name, commands.ErrOutcomeUnknown, reason)
}

// withDeadline makes the error of a call that ctx has cancelled match ctx's own
// error. The call runs under another context, which can only report Canceled.
func withDeadline(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return err
}
