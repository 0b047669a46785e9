package commands

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// A failed call matches exactly one of ErrNotSent, ErrOutcomeUnknown and *[ServerError].
var (
	// ErrNotSent means that the tool did not run, so the call can be repeated.
	ErrNotSent = errors.New("not sent")
	// ErrOutcomeUnknown means that the tool may have run.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// Beside ErrNotSent or ErrOutcomeUnknown, an error matches its reason: one of
// these, or the error of the command's context.
var (
	ErrClosed           = errors.New("the runtime is closed")
	ErrBusy             = errors.New("the server is busy")
	ErrNeedsAuth        = errors.New("the server needs a login")
	ErrDisabled         = errors.New("the server is disabled")
	ErrUnavailable      = errors.New("the server is unavailable")
	ErrUnknownServer    = errors.New("unknown server")
	ErrUnknownTool      = errors.New("unknown tool")
	ErrUnknownPrompt    = errors.New("unknown prompt")
	ErrInvalidArguments = errors.New("invalid arguments")
	ErrTooLarge         = errors.New("message too large")
	// ErrStateLost means that the session had written to a server which is gone. It
	// is given once, and the session's next write runs on the new, blank server.
	ErrStateLost = errors.New("the server restarted blank, and what earlier calls left in it is gone: the earlier steps of this job must be checked or redone")
	// ErrTimeout is a server's own time limit. It also matches context.DeadlineExceeded.
	ErrTimeout error = timeoutError{}
)

// Undeliverable is found, with errors.As, in an error that matches [ErrStateLost].
// That error counts as told once a call returns it. A proxy that then cannot pass
// it on calls Undelivered, so that the session's next write is refused too.
type Undeliverable interface {
	error
	Undelivered()
}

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
