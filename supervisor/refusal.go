package supervisor

import (
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Why an actor takes no call.

// refusal is why the server takes no call in its present state.
func (a *actor) refusal() error {
	cause := a.life.Cause
	switch {
	case a.life.State == commands.Disabled:
		return commands.ErrDisabled
	case errors.Is(cause, commands.ErrClosed):
		return commands.ErrClosed
	case cause == nil:
		return commands.ErrUnavailable
	case a.life.State == commands.NeedsAuth:
		return &refusal{commands.ErrNeedsAuth, cause.Error()}
	}
	return &refusal{commands.ErrUnavailable, fmt.Sprintf("%v: %v", commands.ErrUnavailable, cause)}
}

// refusal has the text of a cause but matches only its reason. The cause may
// itself be a failed call, whose outcome is not that of the call it stops.
type refusal struct {
	reason error
	text   string
}

func (e *refusal) Error() string { return e.text }
func (e *refusal) Unwrap() error { return e.reason }
