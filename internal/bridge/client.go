package bridge

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Client is the MCP client that a session of the gateway or the daemon stands for.
type Client struct {
	// Info and Capabilities are JSON objects, in the client's bytes. Info may be empty.
	Info, Capabilities json.RawMessage

	// Roots count if Capabilities has "roots", and the host has given none to the runtime or the session.
	// While they are nil they are not known, and a server that asks waits up to 5 s for them.
	Roots []*mcp.Root
	// Remote says that the client is on another machine. Its roots then go only to servers
	// that have a URL, since a process of ours may take them as permission to open those folders.
	Remote bool

	// Serve and OnLog get what belongs to no call, from an instance that only this
	// session uses. Serve is like a [Relay]'s, and OnLog must not block. Either may be nil.
	Serve func(ctx context.Context, server, method string, params json.RawMessage) (json.RawMessage, error)
	OnLog func(server string, message commands.LogMessage)
	// OnNotification is like OnLog, for what is otherwise a [commands.Event] of the kind [commands.Notification].
	OnNotification func(server, method string, params json.RawMessage)
}

// Declare makes the session that its context names stand for a client. The
// instances that are started for it are told of that client in place of the runtime,
// and it shares a legacy server only with sessions that declared the same capabilities.
//
// Declare again when the roots are known or have changed. A session with no instance,
// watch or KeepAlive is forgotten 30 minutes after it was last declared.
type Declare struct {
	command[struct{}]
	Client Client
}

// NewDeclare returns a command that declares a session's client. See [commands.WithOwner].
func NewDeclare(ctx context.Context, client Client) *Declare {
	return &Declare{command[struct{}]{ctx: ctx}, client}
}
