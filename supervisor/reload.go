package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// watchFiles reloads whenever a config file, or one that it includes, has been saved.
func (m *manager) watchFiles() {
	m.rt.sources.files.Watch(m.closing, m.rt.log, func() {
		m.rt.board.announce(commands.Event{Kind: commands.FilesChanged})
		m.post(func() { m.route(commands.NewReload(m.closing)) })
	})
}

// reload reads sources beside the manager, which then applies them.
func (m *manager) reload(ctx context.Context, exact bool, reply func(commands.Changes, error), load func(context.Context) ([]config.Server, error)) {
	rt := m.rt
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.closing, func() { cancel(commands.ErrClosed) })
	m.tasks.Go(func() {
		defer cancel(nil)
		defer stop()
		rt.sources.reading <- struct{}{}
		defer func() { <-rt.sources.reading }()

		servers, err := load(ctx)
		if err == nil && !m.post(func() { m.reconcile(servers, exact, reply) }) {
			err = commands.ErrClosed
		}
		if err != nil {
			if ctx.Err() == nil {
				rt.reloaded(commands.Changes{}, err)
			}
			reply(commands.Changes{}, notSent(err))
		}
	})
}

// reconcile applies what differs between servers and the sources' last word.
// What commands have added, removed or switched stays so, until that entry
// changes; with exact, servers is all there is to be.
func (m *manager) reconcile(servers []config.Server, exact bool, reply func(commands.Changes, error)) {
	if m.closing.Err() != nil {
		reply(commands.Changes{}, notSent(commands.ErrClosed))
		return
	}
	var (
		changes commands.Changes
		kept    []error
		pending atomic.Int64
	)
	done := func(commands.Status, error) { // each server's own outcome is in its status
		if pending.Add(-1) == 0 {
			err := errors.Join(kept...)
			m.rt.reloaded(changes, err)
			reply(changes, err)
		}
	}
	await := func(list *[]string, name string) statusReply {
		*list = append(*list, name)
		pending.Add(1)
		return done
	}
	pending.Add(1)

	m.noteEntries(servers...)
	before := m.declared
	m.declared = make(map[string]config.Server, len(servers))
	for _, server := range servers {
		name := server.Name
		old, known := before[name]
		m.declared[name] = server
		a := m.actors[name]
		if exact && a != nil {
			old, known = a.given, true
		}
		switch {
		case known && sameEntry(old, server) && (a != nil || !exact):
		case a == nil:
			m.add(server).start(await(&changes.Added, name), nil)
		case known && !server.Disabled && server.Validate() != nil && old.Validate() == nil:
			m.declared[name] = old
			kept = append(kept, fmt.Errorf("server %q keeps its last entry: %w", name, server.Validate()))
		default:
			reply, switched := await(&changes.Changed, name), !known || old.Disabled != server.Disabled
			a.given = server
			a.post(func() { a.reconfigure(server, switched, reply) })
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.actors)) {
		_, was := before[name]
		if _, is := m.declared[name]; !is && (was || exact) {
			m.remove(m.actors[name], true, await(&changes.Removed, name))
		}
	}
	m.noteEntries()
	m.tasks.Go(func() { done(commands.Status{}, nil) }) // it may log, which the manager must not
}

// sameEntry compares what a server runs with, and not where that was written.
func sameEntry(a, b config.Server) bool {
	a.Source, a.Warnings, b.Source, b.Warnings = "", nil, "", nil
	return reflect.DeepEqual(a.WithDefaults(), b.WithDefaults())
}

// sameServer reports whether two entries differ only in settings that the server never sees.
func sameServer(a, b config.Server) bool {
	a.Required, a.Lazy, a.Deferred = b.Required, b.Lazy, b.Deferred
	a.Prefix, a.NoPrefix, a.Tools = b.Prefix, b.NoPrefix, b.Tools
	a.Timeouts, a.Limits = b.Timeouts, b.Limits
	a.Restart, a.RetryIdempotent = b.Restart, b.RetryIdempotent
	return sameEntry(a, b)
}

func (rt *Runtime) reloaded(c commands.Changes, err error) {
	if err != nil {
		rt.log.Error("the new config is not in force, or not all of it", zap.Error(err))
	}
	if len(c.Added)+len(c.Changed)+len(c.Removed) > 0 {
		rt.log.Info("reloaded", zap.Strings("added", c.Added), zap.Strings("changed", c.Changed), zap.Strings("removed", c.Removed))
	}
	rt.board.announce(commands.Event{Kind: commands.Reloaded, Changes: c, Err: err})
}
