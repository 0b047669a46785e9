// Package shell is a command's session in the daemon. It has the calls of a
// runtime that commands use, so they work alike with the daemon and alone.
package shell

import (
	"context"
	"slices"
	"sync"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/registry"
)

// Session is some servers as the daemon listed them for one command.
type Session struct {
	opening control.Request
	tools   []commands.Tool
	prompts []commands.Prompt

	mu       sync.Mutex
	statuses []commands.Status // as of the last reply
}

// Open makes a request for [control.Open]. It fails with [control.ErrAbsent] if no daemon has the config.
func Open(ctx context.Context, opening control.Request) (*Session, error) {
	reply, err := control.Ask(ctx, control.DaemonSocket, opening, nil)
	if err != nil {
		return nil, err
	}
	s := &Session{opening: opening, prompts: reply.Listing.Prompts, statuses: reply.Listing.Statuses}
	for _, listed := range reply.Listing.Tools {
		listed.Tool.Raw = listed.Raw
		listed.Tool.Examples = listed.Examples
		s.tools = append(s.tools, listed.Tool)
	}
	return s, nil
}

// Statuses are those of the servers that the command has asked for.
func (s *Session) Statuses() []commands.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.statuses
}

// Status reports false for any other server.
func (s *Session) Status(server string) (commands.Status, bool) {
	return find(s.Statuses(), func(status commands.Status) bool { return status.Server == server })
}

// Tools are sorted by name.
func (s *Session) Tools() []commands.Tool { return s.tools }

// Tool reports false if there is none of this name.
func (s *Session) Tool(name string) (commands.Tool, bool) {
	return find(s.tools, func(tool commands.Tool) bool { return tool.Name == name })
}

// Prompts are sorted by name.
func (s *Session) Prompts() []commands.Prompt { return s.prompts }

// Operation checks a call's arguments and result here, as a runtime's does.
func (s *Session) Operation(name string) (registry.Operation, bool) {
	tool, found := s.Tool(name)
	return registry.FromTool(tool, s.Call), found
}

// Source never changes.
func (s *Session) Source() registry.Source {
	var tools registry.Source
	*hidden.Of(&tools) = source{s}
	return tools
}

type source struct{ *Session }

func (source) Version() uint64 { return 1 }

func (s source) Tools() map[string]bridge.ToolList {
	lists := map[string]bridge.ToolList{}
	for _, tool := range s.tools {
		lists[tool.Server] = bridge.ToolList{Version: 1, Tools: append(lists[tool.Server].Tools, tool)}
	}
	return lists
}

func find[T any](list []T, matches func(T) bool) (item T, found bool) {
	i := slices.IndexFunc(list, matches)
	if i < 0 {
		return item, false
	}
	return list[i], true
}
