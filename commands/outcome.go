package commands

import "errors"

// Outcome names how a call ended, in metrics, traces and the gateway's audit log.
type Outcome string

// The outcomes.
const (
	OutcomeOK Outcome = "ok"
	// OutcomeToolError is a [Result] with IsError.
	OutcomeToolError   Outcome = "tool_error"
	OutcomeServerError Outcome = "server_error"
	OutcomeNotSent     Outcome = "not_sent"
	OutcomeUnknown     Outcome = "outcome_unknown"
)

// OutcomeOf returns the outcome of a call that ended with err, which may be nil.
// An error that is none of the three kinds promises nothing, and so is OutcomeUnknown.
func OutcomeOf(err error) Outcome {
	_, answered := errors.AsType[*ServerError](err)
	switch {
	case err == nil:
		return OutcomeOK
	case errors.Is(err, ErrOutcomeUnknown):
		return OutcomeUnknown
	case errors.Is(err, ErrNotSent):
		return OutcomeNotSent
	case answered:
		return OutcomeServerError
	}
	return OutcomeUnknown
}
