package supervisor

import (
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Source returns the runtime's tools for [registry.Config], which follows them as they change.
func (rt *Runtime) Source() registry.Source { return toolSource{rt} }

type toolSource struct{ *Runtime }

func (s toolSource) Version() uint64                   { return s.board.toolsVersion() }
func (s toolSource) Tools() map[string][]commands.Tool { return s.board.toolsByServer() }

// Operations returns the present tools as operations that are ready to call,
// sorted by name. They stay valid through restarts, follow a changed
// definition, and fail with [commands.ErrClosed] after Close.
func (rt *Runtime) Operations() []registry.Operation {
	tools := rt.Tools()
	ops := make([]registry.Operation, len(tools))
	for i, tool := range tools {
		ops[i] = registry.FromTool(tool, rt.Call)
	}
	return ops
}

// Operation returns the one of [Runtime.Operations] with this name.
func (rt *Runtime) Operation(name string) (registry.Operation, bool) {
	tool, ok := rt.Tool(name)
	if !ok {
		return registry.Operation{}, false
	}
	return registry.FromTool(tool, rt.Call), true
}
