package commands

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/errorkind"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// A failed call matches exactly one of ErrNotSent, ErrOutcomeUnknown and *[ServerError].
var (
	// ErrNotSent means that the tool did not run, so the call can be repeated.
	ErrNotSent = callerr.ErrNotSent
	// ErrOutcomeUnknown means that the tool may have run.
	ErrOutcomeUnknown = callerr.ErrOutcomeUnknown
)

// Beside ErrNotSent or ErrOutcomeUnknown, an error matches its reason: one of
// these, or the error of the command's context.
var (
	ErrClosed           = errorkind.New("closed", "the runtime is closed")
	ErrBusy             = errorkind.New("busy", "the server is busy")
	ErrNeedsAuth        = errorkind.New("needs_auth", "the server needs a login")
	ErrDisabled         = errorkind.New("disabled", "the server is disabled")
	ErrUnavailable      = errorkind.New("unavailable", "the server is unavailable")
	ErrUnknownServer    = errorkind.New("unknown_server", "unknown server")
	ErrUnknownTool      = errorkind.New("unknown_tool", "unknown tool")
	ErrUnknownPrompt    = errorkind.New("unknown_prompt", "unknown prompt")
	ErrInvalidArguments = errorkind.New("invalid_arguments", "invalid arguments")
	ErrTooLarge         = errorkind.New("too_large", "message too large")
	// ErrStateLost means that the session had written to a server which is gone. It
	// is given once, and the session's next write runs on the new, blank server.
	ErrStateLost = errorkind.New("state_lost", "the server restarted blank, and what earlier calls left in it is gone: the earlier steps of this job must be checked or redone")
	// ErrTimeout is a server's own time limit. It also matches context.DeadlineExceeded.
	ErrTimeout = errorkind.Named("timeout", timeoutError{})
)

type timeoutError struct{}

func (timeoutError) Error() string        { return "timed out" }
func (timeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// ServerError is a JSON-RPC error that a server answered with. A tool that ran
// and failed gives a [Result] with IsError instead.
type ServerError struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Error returns the code and the message, as one printable line.
func (e *ServerError) Error() string {
	return fmt.Sprintf("server error %d: %s", e.Code, text.Line(e.Message))
}
