package commands

import (
	"encoding/json"
	"errors"

	"github.com/mcpvisor/mcpvisor/internal/errorkind"
)

// How the types that hold an error survive JSON.

// ErrorJSON is an error as JSON has it. errors.Is still finds this module's and the
// context's errors in it, and errors.As a [*ServerError].
type ErrorJSON struct {
	Message string `json:"message"`
	// Kinds name what it matches, such as "not_sent" and "needs_auth".
	Kinds  []string     `json:"kinds,omitempty"`
	Server *ServerError `json:"server_error,omitempty"`
}

// NewErrorJSON returns nil for nil.
func NewErrorJSON(err error) *ErrorJSON {
	if err == nil {
		return nil
	}
	server, _ := errors.AsType[*ServerError](err)
	return &ErrorJSON{Message: err.Error(), Kinds: errorkind.Of(err), Server: server}
}

// Err returns e as an error, which is nil if e is.
func (e *ErrorJSON) Err() error {
	if e == nil {
		return nil
	}
	return e
}

// Error returns the message.
func (e *ErrorJSON) Error() string { return e.Message }

// Unwrap returns what the original error matched.
func (e *ErrorJSON) Unwrap() []error {
	matched := errorkind.Errors(e.Kinds)
	if e.Server != nil {
		matched = append(matched, e.Server)
	}
	return matched
}

// These have the fields of their types, and none of the methods.
type (
	statusFields Status
	eventFields  Event
)

type statusJSON struct {
	statusFields
	Cause *ErrorJSON `json:"cause,omitempty"`
}

func (s Status) toJSON() statusJSON { return statusJSON{statusFields(s), NewErrorJSON(s.Cause)} }

func (j statusJSON) status() Status {
	s := Status(j.statusFields)
	s.Cause = j.Cause.Err()
	return s
}

// MarshalJSON writes the cause as an [ErrorJSON].
func (s Status) MarshalJSON() ([]byte, error) { return json.Marshal(new(s.toJSON())) }

// UnmarshalJSON undoes MarshalJSON.
func (s *Status) UnmarshalJSON(data []byte) error {
	var j statusJSON
	err := json.Unmarshal(data, &j)
	*s = j.status()
	return err
}

type statusChangeJSON struct {
	statusJSON
	From    State `json:"from,omitempty"`
	Removed bool  `json:"removed,omitempty"`
	Missed  int   `json:"missed,omitempty"`
}

// MarshalJSON writes the status with the change's own members added.
func (c StatusChange) MarshalJSON() ([]byte, error) {
	return json.Marshal(&statusChangeJSON{c.toJSON(), c.From, c.Removed, c.Missed})
}

// UnmarshalJSON undoes MarshalJSON.
func (c *StatusChange) UnmarshalJSON(data []byte) error {
	var j statusChangeJSON
	err := json.Unmarshal(data, &j)
	*c = StatusChange{j.status(), j.From, j.Removed, j.Missed}
	return err
}

type eventJSON struct {
	eventFields
	Err *ErrorJSON `json:"error,omitempty"`
}

// MarshalJSON writes Err as an [ErrorJSON].
func (e Event) MarshalJSON() ([]byte, error) {
	return json.Marshal(eventJSON{eventFields(e), NewErrorJSON(e.Err)})
}

// UnmarshalJSON undoes MarshalJSON.
func (e *Event) UnmarshalJSON(data []byte) error {
	var j eventJSON
	err := json.Unmarshal(data, &j)
	*e = Event(j.eventFields)
	e.Err = j.Err.Err()
	return err
}
