package commands

import (
	"encoding/json"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/hidden"
)

// Progress is a server's report on a call that is still running.
type Progress struct {
	// Total is 0 where the server does not know it.
	Done    float64 `json:"done"`
	Total   float64 `json:"total,omitzero"`
	Message string  `json:"message,omitzero"`
}

// LogMessage is a log line that a server sent through the protocol.
type LogMessage struct {
	// Level is a syslog severity, from "debug" to "emergency".
	Level  string          `json:"level"`
	Logger string          `json:"logger,omitempty"`
	Data   json.RawMessage `json:"data"`
	// Tied says that the transport tied the message to the call, which stdio never does.
	Tied bool `json:"-"`
}

// CallOptions is what the options of a call add up to.
//
// Callbacks run on goroutines of the runtime, and a panic in one is contained.
// OnProgress and OnLog run one at a time, in order and before the reply; if
// they fall 64 messages behind the oldest is dropped, and the reply waits for
// them a second at most.
type CallOptions struct {
	OnProgress    func(Progress)
	OnElicitation func(*Elicitation)
	OnLog         func(LogMessage)
	Caller        string
	Meta          json.RawMessage
	Detach        bool
	Timeout       time.Duration

	hiddenOptions
}

// hiddenOptions are those that only the registry and the gateway set.
type hiddenOptions = hidden.Field[hidden.CallOptions[Tool]]

// CallOption adjusts one call.
type CallOption func(*CallOptions)

func (o *CallOptions) apply(opts []CallOption) {
	for _, opt := range opts {
		opt(o)
	}
}

// OnProgress has f called with the call's progress.
func OnProgress(f func(Progress)) CallOption {
	return func(o *CallOptions) { o.OnProgress = f }
}

// OnElicitation gives f the questions that the call causes, in place of the
// runtime's channel. It may answer after it has returned. A legacy server does
// not say which call is asking, so f gets its question only if no other caller
// could have caused it.
func OnElicitation(f func(*Elicitation)) CallOption {
	return func(o *CallOptions) { o.OnElicitation = f }
}

// OnLog has f called with the log messages that are tied to the call, and with
// untied ones that come while only this caller has calls in flight. Those may be
// about another caller's earlier call: see [LogMessage.Tied].
func OnLog(f func(LogMessage)) CallOption {
	return func(o *CallOptions) { o.OnLog = f }
}

// AsCaller says whose call this is. Calls with the same id may see each other's
// questions; without one, each call counts as a caller of its own.
func AsCaller(id string) CallOption {
	return func(o *CallOptions) { o.Caller = id }
}

// WithTimeout gives the call this long at its server, in place of the entry's callTimeout and
// totalTimeout. It can be longer than those, which a context's deadline cannot. Time that the
// call waits for its turn does not count. With d of 0 or less, the entry's limits hold.
func WithTimeout(d time.Duration) CallOption {
	return func(o *CallOptions) { o.Timeout = d }
}

// WithMeta adds the members of a JSON object to the request's _meta, as an
// extension of the protocol may need. The protocol's own members, such as the
// progress token and the version, stay the runtime's.
func WithMeta(object json.RawMessage) CallOption {
	return func(o *CallOptions) { o.Meta = object }
}
