package control

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/transport"
)

var (
	// ErrAbsent says that nothing listens, or that what does has not got the config.
	ErrAbsent = errors.New("nothing runs for this config")
	// ErrVersion says that the other end is of another version.
	ErrVersion = errors.New("another version")
	// ErrConfig says that the daemon could not read the config.
	ErrConfig = errors.New("the config cannot be used")
	// ErrGone says that the other end hung up before its last reply.
	ErrGone = errors.New("the daemon has gone away")
)

// kinds are the errors that errors.Is still finds on the other end.
var kinds = map[string]error{
	"absent": ErrAbsent, "version": ErrVersion, "config": ErrConfig,
	"not_sent": commands.ErrNotSent, "outcome_unknown": commands.ErrOutcomeUnknown, "state_lost": commands.ErrStateLost,
	"closed": commands.ErrClosed, "busy": commands.ErrBusy, "needs_auth": commands.ErrNeedsAuth,
	"disabled": commands.ErrDisabled, "unavailable": commands.ErrUnavailable, "too_large": commands.ErrTooLarge,
	"unknown_server": commands.ErrUnknownServer, "unknown_tool": commands.ErrUnknownTool, "unknown_prompt": commands.ErrUnknownPrompt,
	"invalid_arguments": commands.ErrInvalidArguments, "timeout": commands.ErrTimeout, "deadline": context.DeadlineExceeded,
	"hopeless": transport.ErrHopeless, "task_forgotten": client.ErrTaskForgotten,
}

// Error is an error on its way through JSON.
type Error struct {
	Text   string                `json:"text"`
	Kinds  []string              `json:"kinds,omitempty"`
	Server *commands.ServerError `json:"server,omitempty"`
}

// NewError returns nil for nil.
func NewError(err error) *Error {
	if err == nil {
		return nil
	}
	e := &Error{Text: err.Error()}
	e.Server, _ = errors.AsType[*commands.ServerError](err)
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			e.Kinds = append(e.Kinds, name)
		}
	}
	slices.Sort(e.Kinds)
	return e
}

// Err returns e as an error, which is nil if e is.
func (e *Error) Err() error {
	if e == nil {
		return nil
	}
	return e
}

func (e *Error) Error() string { return e.Text }

// Unwrap returns what the original error matched.
func (e *Error) Unwrap() (matched []error) {
	for _, name := range e.Kinds {
		if kind := kinds[name]; kind != nil {
			matched = append(matched, kind)
		}
	}
	if e.Server != nil {
		matched = append(matched, e.Server)
	}
	return matched
}
