package supervisor

import (
	"context"

	"github.com/mcpvisor/mcpvisor/commands"
)

// WatchStatus returns a new channel with every server's present status, and
// then each change.
//
// Like all watch channels, it is closed when ctx ends or the runtime has closed,
// and never holds the runtime up. A reader that falls some 256 values behind
// skips to each server's latest; Missed then says so.
func (rt *Runtime) WatchStatus(ctx context.Context) <-chan commands.StatusChange {
	return watch(ctx, rt.board, &rt.board.statusFeed, func(e *entry) (commands.StatusChange, bool) {
		return commands.StatusChange{Status: e.snapshot(true)}, true
	})
}

// WatchInstructions returns a new channel with the present instructions of each
// server that has any, and then each change.
func (rt *Runtime) WatchInstructions(ctx context.Context) <-chan commands.Instructions {
	return watch(ctx, rt.board, &rt.board.instructionsFeed, func(e *entry) (commands.Instructions, bool) {
		return commands.Instructions{Server: e.name, Text: e.instructions}, e.instructions != ""
	})
}

// WatchTools returns a new channel with the present tools of each server that
// has any, and then each list that differs from the last.
func (rt *Runtime) WatchTools(ctx context.Context) <-chan commands.ToolsChange {
	return watch(ctx, rt.board, &rt.board.toolsFeed, func(e *entry) (commands.ToolsChange, bool) {
		return commands.ToolsChange{Server: e.name, Tools: e.tools}, len(e.tools) > 0
	})
}

// WatchEvents returns a new channel with the events from now on: changes of
// prompts and resources, reloads, and servers' other notifications.
func (rt *Runtime) WatchEvents(ctx context.Context) <-chan commands.Event {
	return rt.board.eventFeed.watch(ctx, nil)
}

func watch[T any](ctx context.Context, b *board, f *feed[T], present func(*entry) (T, bool)) <-chan T {
	b.mu.RLock()
	defer b.mu.RUnlock()
	var postings []posting[T]
	for _, e := range b.inOrder() {
		if value, ok := present(e); ok {
			postings = append(postings, posting[T]{key: e.name, value: value})
		}
	}
	return f.watch(ctx, postings)
}

func (b *board) closeFeeds() {
	b.statusFeed.close()
	b.instructionsFeed.close()
	b.toolsFeed.close()
	b.eventFeed.close()
}
