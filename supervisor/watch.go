package supervisor

import (
	"context"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/feed"
)

// WatchStatus returns a new channel with every server's present status, and
// then each change.
//
// Like all watch channels, it is closed when ctx ends or the runtime has closed,
// and never holds the runtime up. A reader that falls some 256 values behind
// skips to each server's latest; Missed then says so.
func (rt *Runtime) WatchStatus(ctx context.Context) <-chan commands.StatusChange {
	return watch(ctx, rt.board, &rt.board.statusFeed, func(r *row) (commands.StatusChange, bool) {
		return commands.StatusChange{Status: r.snapshot(true)}, true
	})
}

// WatchInstructions returns a new channel with the present instructions of each
// server that has any, and then each change.
func (rt *Runtime) WatchInstructions(ctx context.Context) <-chan commands.Instructions {
	return watch(ctx, rt.board, &rt.board.instructionsFeed, func(r *row) (commands.Instructions, bool) {
		return commands.Instructions{Server: r.name, Text: r.instructions}, r.instructions != ""
	})
}

// WatchTools returns a new channel with the present tools of each server that
// has any, and then each list that differs from the last.
func (rt *Runtime) WatchTools(ctx context.Context) <-chan commands.ToolsChange {
	return watch(ctx, rt.board, &rt.board.toolsFeed, func(r *row) (commands.ToolsChange, bool) {
		return commands.ToolsChange{Server: r.name, Tools: r.tools}, len(r.tools) > 0
	})
}

// WatchEvents returns a new channel with the events from now on: changes of
// prompts and resources, reloads, and servers' other notifications. A reader that
// falls behind keeps each server's latest events of each kind; Missed counts the rest.
func (rt *Runtime) WatchEvents(ctx context.Context) <-chan commands.Event {
	return rt.board.eventFeed.Watch(ctx, nil)
}

func watch[T any](ctx context.Context, b *board, f *feed.Feed[T], present func(*row) (T, bool)) <-chan T {
	b.mu.RLock()
	defer b.mu.RUnlock()
	var posts []feed.Post[T]
	for _, r := range b.inOrder() {
		if value, ok := present(r); ok {
			posts = append(posts, statePost(r.name, value, false))
		}
	}
	return f.Watch(ctx, posts)
}

// statePost returns a server's present state, which stands for its earlier ones.
// Servers come and go without limit, so those that say that it is gone can be dropped.
func statePost[T any](server string, value T, gone bool) feed.Post[T] {
	post := feed.Post[T]{Value: value, Key: server}
	if gone {
		post.Group = "gone"
	}
	return post
}

func (b *board) closeFeeds() {
	b.statusFeed.Close()
	b.instructionsFeed.Close()
	b.toolsFeed.Close()
	b.eventFeed.Close()
}
