package bridge

import (
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
)

// Relay makes a call on behalf of the gateway's client.
type Relay = hidden.Relay

// Options returns the hidden part of a call's options. A copy of o has its own.
func Options(o *commands.CallOptions) *hidden.CallOptions[commands.Tool] { return hidden.Of(o) }

// Admit has f check the tool just before each sending. See [hidden.CallOptions].
func Admit(f func(commands.Tool) error) commands.CallOption {
	return func(o *commands.CallOptions) { Options(o).Admit = f }
}

// WithRelay has r answer the requests that the call causes.
func WithRelay(r *Relay) commands.CallOption {
	return func(o *commands.CallOptions) { Options(o).Relay = r }
}
