package registry

import (
	"fmt"
	"runtime/debug"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/errorkind"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// Reasons for a failure, beside [commands.ErrUnknownTool],
// [commands.ErrInvalidArguments] and whatever a handler or the runtime returns.
// A call that the registry refuses also matches [commands.ErrNotSent].
var (
	// ErrDenied means that the policy refused. The error for a hidden operation
	// matches it too, but reads exactly like that for an unknown one: test for
	// commands.ErrUnknownTool first when answering the caller, and for ErrDenied
	// first when writing an audit record.
	ErrDenied = errorkind.New("denied", "denied")
	// ErrFailed comes with a result that has IsError set.
	ErrFailed = errorkind.New("tool_failed", "the tool reported a failure")
	// ErrInvalidOutput means that the operation ran, and its result breaks its output schema.
	ErrInvalidOutput = errorkind.New("invalid_output", "invalid output")
	// ErrCannotAsk means that a question had nobody to go to.
	ErrCannotAsk = errorkind.New("cannot_ask", "there is nobody to ask")
	// ErrInvalidCursor means that the search must begin again without its cursor.
	ErrInvalidCursor = errorkind.New("invalid_cursor", "invalid cursor")
	// ErrInvalidToken means that a resume token is unknown, used, expired or for another call.
	ErrInvalidToken = errorkind.New("invalid_resume_token", "the resume token is unknown, used, expired or for another call")
)

// refusal is the error of a call that did not run. It matches hidden too, but
// takes its text from shown alone.
type refusal struct{ shown, hidden error }

func (r *refusal) Error() string { return r.shown.Error() }

func (r *refusal) Unwrap() []error {
	if r.hidden == nil {
		return []error{commands.ErrNotSent, r.shown}
	}
	return []error{commands.ErrNotSent, r.shown, r.hidden}
}

func refuse(format string, args ...any) error { return &refusal{shown: fmt.Errorf(format, args...)} }

func unknown(name string, hidden error) error {
	return &refusal{fmt.Errorf("%w %q", commands.ErrUnknownTool, text.Cut(name, 128)), hidden}
}

// PanicError is a panic in a handler, a policy or a source. Its text leaves the
// value out, so that it can be shown to a caller.
type PanicError struct {
	Value any
	Stack []byte
}

func (*PanicError) Error() string { return "internal error: the operation panicked" }

// recoverInto turns a panic into a [PanicError]. It must be deferred.
func recoverInto(err *error) {
	if value := recover(); value != nil {
		*err = &PanicError{value, debug.Stack()}
	}
}
