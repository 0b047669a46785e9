package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/feed"
)

// WatchStatus returns a new channel with every server's present status, and
// then each change.
//
// Like all watch channels, it is closed when ctx, the view or the runtime ends,
// and never holds the runtime up. A reader that falls some 256 values behind
// skips to each server's latest; Missed then says so.
func (v *View) WatchStatus(ctx context.Context) <-chan commands.StatusChange {
	return startWatch(ctx, v, func(w *watch) *feed.Feed[commands.StatusChange] { return &w.statuses },
		func(_ string, s shown) (commands.StatusChange, bool) {
			return commands.StatusChange{Status: s.status.whole()}, true
		})
}

// WatchInstructions returns a new channel with the present instructions of each
// server that has any, and then each change.
func (v *View) WatchInstructions(ctx context.Context) <-chan commands.Instructions {
	return startWatch(ctx, v, func(w *watch) *feed.Feed[commands.Instructions] { return &w.instructions },
		func(server string, s shown) (commands.Instructions, bool) {
			return commands.Instructions{Server: server, Text: s.instructions}, s.instructions != ""
		})
}

// WatchTools returns a new channel with the present tools of each server that
// has any, and then each list that differs from the last.
func (v *View) WatchTools(ctx context.Context) <-chan commands.ToolsChange {
	return startWatch(ctx, v, func(w *watch) *feed.Feed[commands.ToolsChange] { return &w.tools },
		func(server string, s shown) (commands.ToolsChange, bool) {
			return commands.ToolsChange{Server: server, Tools: s.tools}, len(s.tools) > 0
		})
}

// WatchEvents returns a new channel with the events from now on: changes of
// prompts and resources, reloads, and servers' other notifications. A reader that
// falls behind keeps each server's latest events of each kind; Missed counts the rest.
func (v *View) WatchEvents(ctx context.Context) <-chan commands.Event {
	return startWatch(ctx, v, func(w *watch) *feed.Feed[commands.Event] { return &w.events },
		func(string, shown) (commands.Event, bool) { return commands.Event{}, false })
}

// watch holds a session's feeds, and what they were last told of each server.
type watch struct {
	statuses     feed.Feed[commands.StatusChange]
	instructions feed.Feed[commands.Instructions]
	tools        feed.Feed[commands.ToolsChange]
	events       feed.Feed[commands.Event]

	// The board's lock guards these.
	channels int
	shown    map[string]shown
}

// shown is what a session sees of a server.
type shown struct {
	status       shownStatus
	tools        []commands.Tool
	toolsVersion uint64
	prompts      []commands.Prompt
	instructions string
}

func (e *entry) shownTo(s *session) shown {
	seen := shown{status: e.statusFor(s)}
	if l := e.offerFor(s).listing; l != nil {
		seen.tools, seen.toolsVersion = l.tools, l.version
		seen.prompts, seen.instructions = l.catalogue.Load().Prompts, l.handshake.Instructions
	}
	return seen
}

// startWatch opens a channel on one of a view's feeds. It starts with what present makes of each server.
func startWatch[T any](ctx context.Context, v *View, pick func(*watch) *feed.Feed[T], present func(string, shown) (T, bool)) <-chan T {
	b := v.rt.board
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.openSession(v.owner)
	w := b.openWatch(s)
	if !s.isPlain() {
		context.AfterFunc(ctx, func() { b.leaveWatch(s, w) })
	}
	var posts []feed.Post[T]
	for _, server := range slices.Sorted(maps.Keys(w.shown)) {
		if value, ok := present(server, w.shown[server]); ok {
			posts = append(posts, statePost(server, value, false))
		}
	}
	return pick(w).Watch(ctx, posts)
}

// openWatch counts one more channel of a session's watch, which it makes if need be.
func (b *board) openWatch(s *session) *watch {
	if s.watch == nil {
		w := &watch{shown: map[string]shown{}}
		w.statuses.MarkMissed = func(c *commands.StatusChange, missed int) { c.Missed = missed }
		w.events.MarkMissed = func(e *commands.Event, missed int) { e.Missed = missed }
		for _, e := range b.entries {
			w.shown[e.name] = e.shownTo(s)
		}
		if b.closed {
			w.close()
		}
		s.watch, b.watching[s] = w, true
	}
	s.watch.channels++
	return s.watch
}

func (b *board) leaveWatch(s *session, w *watch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.channels--
	if w.channels == 0 && s.watch == w {
		b.endWatch(s)
		b.forgetIfBlank(s)
	}
}

func (b *board) endWatch(s *session) {
	if s.watch != nil {
		s.watch.close()
		s.watch = nil
		delete(b.watching, s)
	}
}

// close shows every server as stopped, also to those who have no instance of it, and ends the watches.
func (b *board) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, e := range b.entries {
		e.stopped = true
		b.refresh(e, nil)
	}
	for s := range b.watching {
		s.watch.close()
	}
}

func (w *watch) close() {
	w.statuses.Close()
	w.instructions.Close()
	w.tools.Close()
	w.events.Close()
}

// eachWatcher calls f for the watched sessions that can see a user's rows. Those
// of the runtime's own user, or of nil, can be seen by all.
func (b *board) eachWatcher(u *user, f func(*session)) {
	if u == nil || u == b.plain.user {
		for s := range b.watching {
			f(s)
		}
		return
	}
	f(b.plain)
	for _, s := range u.sessions {
		if s.watch != nil {
			f(s)
		}
	}
}

// refresh tells watchers what has changed for them at an entry, after a change
// to a user's rows, or with nil to anything. The caller holds the lock for writing.
func (b *board) refresh(e *entry, u *user) {
	b.eachWatcher(u, func(s *session) { s.watch.show(e.name, e.shownTo(s)) })
}

func (w *watch) show(server string, next shown) {
	last, known := w.shown[server]
	w.shown[server] = next
	w.showListing(server, last, next)
	if (!known || differs(last.status.Status, next.status.Status)) && w.statuses.Watched() {
		w.statuses.Publish(statePost(server, commands.StatusChange{Status: next.status.whole(), From: last.status.State}, false))
	}
}

// showRemoved gives a server's last status.
func (w *watch) showRemoved(server string) {
	last := w.shown[server]
	delete(w.shown, server)
	w.showListing(server, last, shown{})
	change := commands.StatusChange{Status: asRemoved(last.status.whole()), From: last.status.State, Removed: true}
	w.statuses.Publish(statePost(server, change, true))
}

func asRemoved(status commands.Status) commands.Status {
	now := time.Now()
	if status.State == commands.Connected {
		status.LastEnd = &commands.End{Instance: status.Instance, Time: now, Reason: commands.EndedByHost}
	}
	status.State, status.Since = commands.Stopped, now
	status.Usage = nil
	status.Cause, status.PID, status.Tools, status.NextAttempt = nil, 0, 0, time.Time{}
	return status
}

func (w *watch) showListing(server string, last, next shown) {
	if next.toolsVersion != last.toolsVersion {
		w.tools.Publish(statePost(server, commands.ToolsChange{Server: server, Tools: next.tools}, len(next.tools) == 0))
	}
	samePrompt := func(a, b commands.Prompt) bool { return a.Name == b.Name && bytes.Equal(a.Raw, b.Raw) }
	if !slices.EqualFunc(last.prompts, next.prompts, samePrompt) {
		w.announce(commands.Event{Kind: commands.PromptsChanged, Server: server})
	}
	if next.instructions != last.instructions {
		w.instructions.Publish(statePost(server, commands.Instructions{Server: server, Text: next.instructions}, next.instructions == ""))
	}
}

func differs(a, b commands.Status) bool {
	return a.State != b.State || a.Instance != b.Instance || a.PID != b.PID || a.Tools != b.Tools ||
		a.Restarts != b.Restarts || !a.NextAttempt.Equal(b.NextAttempt) ||
		fmt.Sprint(a.Cause) != fmt.Sprint(b.Cause) || !slices.Equal(a.Warnings, b.Warnings)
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
