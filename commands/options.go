package commands

import (
	"context"
	"encoding/json"
	"time"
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
	Admit         func(Tool) error
	Relay         *Relay
	Meta          json.RawMessage
	Detach        bool
	Timeout       time.Duration
}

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

// Admit has f check the tool as the running server lists it, just before each
// sending, so that no decision rests on a cached definition. An error fails the
// call as not sent. f must not block.
func Admit(f func(Tool) error) CallOption {
	return func(o *CallOptions) { o.Admit = f }
}

// WithTimeout gives the call this long at its server, in place of the entry's callTimeout and
// totalTimeout. It can be longer than those, which a context's deadline cannot.
func WithTimeout(d time.Duration) CallOption {
	return func(o *CallOptions) { o.Timeout = d }
}

// WithMeta adds the members of a JSON object to the request's _meta, as an
// extension of the protocol may need. The protocol's own members, such as the
// progress token and the version, stay the runtime's.
func WithMeta(object json.RawMessage) CallOption {
	return func(o *CallOptions) { o.Meta = object }
}

// Relay is for proxies, which pass a server's requests on to a client of their own.
type Relay struct {
	// Serve answers the elicitation/create and sampling/createMessage requests
	// that the call causes, raw, in place of all other handlers. Its context ends
	// when the request is withdrawn. A *ServerError goes to the server as it is.
	Serve func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// Capabilities and LogLevel, if set, are declared to a modern server in
	// place of the runtime's.
	Capabilities json.RawMessage
	LogLevel     string
	// Rounds makes a modern server's input_required result the call's result, and
	// sends InputResponses and RequestState, which answer an earlier such result.
	Rounds         bool
	InputResponses json.RawMessage
	RequestState   string
	// Task, if set, is the task member of the params for a legacy server that runs the call as a task.
	// A modern server may run a call with Rounds as a task only if Capabilities has the extension.
	Task json.RawMessage
}

// WithRelay makes the call on behalf of a proxy's client. Error -32042 (URL
// elicitation required) is then returned and not acted on.
func WithRelay(r *Relay) CallOption {
	return func(o *CallOptions) { o.Relay = r }
}
