package registry

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Policy decides what a caller may see and run. Both functions are required,
// get the caller's context, and are called concurrently.
type Policy struct {
	// Authorize returns nil to allow. For Discover it is called for many
	// operations and must be quick; any error hides the operation, and its text is
	// never shown. For Execute the caller is shown the error. No decision is cached.
	Authorize func(ctx context.Context, req Request) error
	// ScopeKey names the caller. A cursor or a resume token works only in the
	// scope that it was given to.
	ScopeKey func(ctx context.Context) string
}

var (
	errNotReadOnly = errors.New("it is not read-only")
	errNotListed   = errors.New("its name is not allowed")
)

// AllowRegistered lets everyone see and run everything, in one scope. It is for
// a program with a single user; the methods of [Policy] narrow it.
func AllowRegistered() Policy {
	return Policy{
		Authorize: func(context.Context, Request) error { return nil },
		ScopeKey:  func(context.Context) string { return "" },
	}
}

// And returns a policy that allows what both p and rule allow, asking in that order.
func (p Policy) And(rule func(ctx context.Context, req Request) error) Policy {
	if first := p.Authorize; first != nil {
		p.Authorize = func(ctx context.Context, req Request) error {
			if err := first(ctx, req); err != nil {
				return err
			}
			return rule(ctx, req)
		}
	}
	return p
}

func (p Policy) only(keep func(*Operation) bool, otherwise error) Policy {
	return p.And(func(_ context.Context, req Request) error {
		if keep(req.Operation) {
			return nil
		}
		return otherwise
	})
}

// ReadOnly also hides every operation that is not marked read-only.
func (p Policy) ReadOnly() Policy {
	return p.only(func(op *Operation) bool { return op.ReadOnly }, errNotReadOnly)
}

// Allow also hides every operation whose name fits none of the patterns, in
// which * is any run of characters and ? any one.
func (p Policy) Allow(patterns ...string) Policy {
	return p.only(func(op *Operation) bool { return fits(patterns, op.Name) }, errNotListed)
}

// Deny also hides every operation whose name fits one of the patterns. A tool
// whose name had to be cleaned or cut is also known as server__original.
func (p Policy) Deny(patterns ...string) Policy {
	return p.only(func(op *Operation) bool {
		if op.Tool != nil && fits(patterns, op.Tool.Server+"__"+op.Tool.OriginalName) {
			return false
		}
		return !fits(patterns, op.Name)
	}, errNotListed)
}

func fits(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return text.Match(pattern, name) })
}

// Confirm also asks a person before anything that is not read-only runs, showing
// them all its arguments. With nobody to ask, it denies. Since the answer may
// take minutes, p is asked again after it.
func (p Policy) Confirm() Policy {
	return p.And(func(ctx context.Context, req Request) error {
		if req.Action == Discover || req.Operation.ReadOnly {
			return nil
		}
		answer, err := req.Ask(ctx, commands.Question{
			Message: fmt.Sprintf("Run %s with %s?", req.Operation.Name, text.Line(string(req.Arguments))),
		})
		if err != nil {
			return fmt.Errorf("it needs confirmation: %w", err)
		}
		if answer.Action != commands.Accepted {
			return errors.New("the user did not confirm it")
		}
		return p.Authorize(ctx, req)
	})
}
