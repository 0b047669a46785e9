package hidden

import (
	"context"
	"encoding/json"
)

// These are not in package bridge because package commands must name them, and bridge imports that.

// TaskVersion is the Version of a new commands.Task, and the highest that can be read.
const TaskVersion = 1

// CallOptions is the hidden part of commands.CallOptions. Tool is commands.Tool.
type CallOptions[Tool any] struct {
	// Admit checks the tool as the running server lists it, just before each sending, so that
	// no decision rests on a cached definition. An error fails the call as not sent. It must not block.
	Admit func(Tool) error
	Relay *Relay
}

// Relay makes a call on behalf of the gateway's client, which gets the server's requests.
// Error -32042 (URL elicitation required) is then returned and not acted on.
type Relay struct {
	// Serve answers the elicitation/create and sampling/createMessage requests
	// that the call causes, raw, in place of all other handlers. Its context ends
	// when the request is withdrawn. A *commands.ServerError goes to the server as it is.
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
