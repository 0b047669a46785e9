package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
)

// configReadMsg brings the manager the servers that the sources now have.
type configReadMsg struct {
	servers []config.Server
	// exact says that servers is all there is to be, whatever commands have added or removed.
	exact  bool
	answer func(commands.Changes, error)
}

func (msg configReadMsg) abandon(err error) { msg.answer(commands.Changes{}, err) }

// watchFiles reloads whenever a config file, or one that it includes, has been saved.
func (m *manager) watchFiles() {
	m.rt.sources.files.Watch(m.closing, m.rt.log, func() {
		m.rt.board.announce(commands.Event{Kind: commands.FilesChanged})
		m.mail.Put(filesChangedMsg{})
	})
}

// readConfig runs load beside the manager, which then gets the servers in msg.
func (m *manager) readConfig(ctx context.Context, load func(context.Context) ([]config.Server, error), msg configReadMsg) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.closing, func() { cancel(commands.ErrClosed) })
	m.background.Go(func() {
		defer cancel(nil)
		defer stop()
		m.rt.sources.reading <- struct{}{}
		defer func() { <-m.rt.sources.reading }()

		var err error
		msg.servers, err = load(ctx)
		if err == nil && !m.mail.Put(msg) {
			err = commands.ErrClosed
		}
		if err == nil {
			return
		}
		if ctx.Err() == nil {
			m.rt.reportReload(commands.Changes{}, err)
		}
		msg.abandon(callerr.NotSent(err))
	})
}

// reload is one reading of the config, until each server that it changes has replied.
type reload struct {
	changes commands.Changes
	refused []error // why entries are not in force
	all     *join
}

// await notes a server in one of the lists of changes, and returns its reply.
func (r *reload) await(list *[]string, server string) *reply {
	*list = append(*list, server)
	return r.all.add()
}

// reconcile applies what differs from the sources' last reading. What commands
// have added, removed or switched stays so, until that entry changes.
func (m *manager) reconcile(msg configReadMsg) {
	if m.closing.Err() != nil {
		msg.abandon(callerr.NotSent(commands.ErrClosed))
		return
	}
	r := &reload{}
	r.all = newJoin(func(commands.Status, error) { // each server's own outcome is in its status
		err := errors.Join(r.refused...)
		m.rt.reportReload(r.changes, err)
		msg.answer(r.changes, err)
	})

	m.noteEntries(msg.servers...)
	before := m.declared
	m.declared = make(map[string]config.Server, len(msg.servers))
	for _, server := range msg.servers {
		m.declared[server.Name] = server
		old, known := before[server.Name]
		if e := m.board.entries[server.Name]; msg.exact && e != nil {
			old, known = e.given, true
		} else if msg.exact {
			known = false
		}
		if !known || !sameEntry(old, server) {
			m.applyEntry(r, server, old, known)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.board.entries)) {
		_, wasDeclared := before[name]
		_, isDeclared := m.declared[name]
		if !isDeclared && (wasDeclared || msg.exact) {
			m.remove(m.board.entries[name], true, r.await(&r.changes.Removed, name))
		}
	}
	m.noteEntries()
	r.all.close()
}

// applyEntry puts a new or changed entry in force. old is the one before it, if that is known.
func (m *manager) applyEntry(r *reload, server, old config.Server, known bool) {
	e := m.board.entries[server.Name]
	if e == nil {
		m.add(server, r.await(&r.changes.Added, server.Name))
		return
	}
	// A slip in an entry does not stop a server that runs, but what the entry forbids holds.
	err := server.Validate()
	confinesAnew := server.Sandbox != nil && !reflect.DeepEqual(server.Sandbox, old.Sandbox)
	if err != nil && !server.Forbidden && !confinesAnew && known && old.Validate() == nil {
		r.refused = append(r.refused, fmt.Errorf("server %q keeps its last entry: %w", server.Name, err))
		kept := old
		kept.Tools = old.Tools.And(server.Tools)
		m.declared[server.Name] = kept
		if sameEntry(kept, old) {
			return
		}
		server = kept
	}
	switched := !known || old.Disabled != server.Disabled
	m.reconfigure(e, server, switched, r.await(&r.changes.Changed, server.Name))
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
	a.ToolDescriptions, a.ToolExamples = b.ToolDescriptions, b.ToolExamples
	openFiles := a.Limits.OpenFiles // it is set at the start
	a.Timeouts, a.Limits = b.Timeouts, b.Limits
	a.Limits.OpenFiles = openFiles
	a.Restart, a.RetryIdempotent = b.Restart, b.RetryIdempotent
	return sameEntry(a, b)
}

func (rt *Runtime) reportReload(c commands.Changes, err error) {
	if err != nil {
		rt.log.Error("the new config is not in force, or not all of it", zap.Error(err))
	}
	if len(c.Added)+len(c.Changed)+len(c.Removed) > 0 {
		rt.log.Info("reloaded", zap.Strings("added", c.Added), zap.Strings("changed", c.Changed), zap.Strings("removed", c.Removed))
	}
	rt.board.announce(commands.Event{Kind: commands.Reloaded, Changes: c, Err: err})
}
