package wire

import (
	"context"
	"encoding/json"
	"time"
)

// QuestionLife is how long a person has to answer. The protocol sets no limit, but
// the client, the registry and the gateway hold the same question and must agree on one.
const QuestionLife = 10 * time.Minute

// Question is the params of elicitation/create.
type Question struct {
	Mode    string          `json:"mode"`
	Message string          `json:"message"`
	Schema  json.RawMessage `json:"requestedSchema,omitempty"`
	URL     string          `json:"url,omitempty"`
	// ID ties a legacy server's URL question to the notification that ends it.
	ID string `json:"elicitationId,omitempty"`
}

// IsVisit reports whether the person is asked to visit a URL, and not to fill in a form.
func (q Question) IsVisit() bool { return q.Mode == "url" || (q.Mode == "" && q.URL != "") }

// VisitRequired is the data of an error with [CodeVisitRequired].
type VisitRequired struct {
	// Questions each hold a [Question].
	Questions []json.RawMessage `json:"elicitations"`
}

// InputRequired is the result by which a modern server asks. The client sends
// its request again, with the answers under the same keys and with the state.
type InputRequired struct {
	Type     string                  `json:"resultType"`
	Requests map[string]InputRequest `json:"inputRequests,omitempty"`
	State    string                  `json:"requestState,omitempty"`
}

// InputRequest is one thing that a server asks for: [Elicit], [Sample] or [ListRoots].
type InputRequest struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
}

// Cancellation is the params of notifications/cancelled.
type Cancellation struct {
	RequestID json.RawMessage `json:"requestId"`
	Reason    string          `json:"reason,omitempty"`
}

// CancelledError is the cause of a context that a peer has cancelled. A request
// that was made in that context is cancelled with the same reason.
type CancelledError struct{ Reason string }

func (*CancelledError) Error() string { return context.Canceled.Error() }
func (*CancelledError) Unwrap() error { return context.Canceled }
