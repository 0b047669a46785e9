package bridge

import (
	"context"
	"encoding/json"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Source is what a registry.Source holds: a changing set of servers' tools.
// Its methods are called concurrently, and under no lock of the registry.
type Source interface {
	// Version is cheap, and changes when the tools have changed.
	Version() uint64
	// Tools returns the list of each server that has tools. Names are unique across servers.
	Tools() map[string]ToolList
	// Call is a registry.CallFunc.
	Call(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error)
}

// ToolList is one server's tools at one moment. It never changes.
type ToolList struct {
	// Version is above 0, and differs for each list that a server of that name has had.
	Version uint64
	Tools   []commands.Tool
}

// LazySource is a [Source] with servers that may not have listed their tools:
// they are lazy, still starting, or down.
type LazySource interface {
	Source
	// ListLazy has the servers that list nothing until they are asked list their
	// tools. It returns when each has done so or failed, or when ctx ends.
	ListLazy(ctx context.Context)
	// Guess returns a tool of this name for each server that has listed none and
	// could have it. Only the tools' names and servers are set.
	Guess(name string) []commands.Tool
	// Await returns when a server has listed its tools, starting it if it is
	// idle. Its error is what a call to that server would fail with.
	Await(ctx context.Context, server string) error
}

// RegistryConfig is the hidden part of registry.Config.
type RegistryConfig struct {
	// SkipToolInput passes the arguments of servers' tools on as they are, for
	// the servers to judge. JSON that parsers read differently is still refused.
	SkipToolInput bool
}
