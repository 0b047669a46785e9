// Package callerr makes the errors that say whether a failed call may have run.
// Package commands exports its two sentinels.
package callerr

import (
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/internal/errorkind"
)

// No error of a call matches both.
var (
	ErrNotSent        = errorkind.New("not_sent", "not sent")
	ErrOutcomeUnknown = errorkind.New("outcome_unknown", "outcome unknown")
)

// NotSent returns the error of a call that did not run, and so can be repeated.
func NotSent(reason error) error { return fmt.Errorf("%w: %w", ErrNotSent, reason) }

// OutcomeUnknown returns the error of a call that may have run.
func OutcomeUnknown(reason error) error {
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, WithoutNotSent(reason))
}

// WithoutNotSent returns a reason that is safe to give for a call that may have run.
// If it says that something else was not sent, such as a request of the host's
// own code, only its text is kept. Otherwise the call would be sent again.
func WithoutNotSent(reason error) error {
	if errors.Is(reason, ErrNotSent) {
		return errors.New(reason.Error())
	}
	return reason
}

// Undeliverable is found, with errors.As, in an error that matches commands.ErrStateLost.
// That error counts as told once a call returns it. Whoever then cannot pass it
// on calls Undelivered, so that the session's next write is refused too.
type Undeliverable interface {
	error
	Undelivered()
}
