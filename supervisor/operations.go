package supervisor

import "github.com/mcpvisor/mcpvisor/registry"

// Operations returns the present tools as operations that are ready to call,
// sorted by name. They stay valid through restarts, follow a changed
// definition, and fail with [commands.ErrClosed] after Close. Tools that only an
// MCP App's page may call are left out.
func (v *View) Operations() []registry.Operation {
	tools := v.Tools()
	ops := make([]registry.Operation, 0, len(tools))
	for _, tool := range tools {
		if !tool.AppOnly() {
			ops = append(ops, registry.FromTool(tool, v.Call))
		}
	}
	return ops
}

// Operation returns the tool with this name, in the form of [View.Operations].
// It also finds a tool that is only for an MCP App's page.
func (v *View) Operation(name string) (registry.Operation, bool) {
	tool, ok := v.Tool(name)
	if !ok {
		return registry.Operation{}, false
	}
	return registry.FromTool(tool, v.Call), true
}
