package supervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
)

var errNoUserID = errors.New("a user needs an id that is not empty")

// View is a runtime as one user or session sees it: their own instances, logins,
// tools, statuses and questions. A [Runtime] is the view of its own user.
//
// A View is cheap to make and need not be kept. It is safe for concurrent use.
type View struct {
	rt    *Runtime
	owner commands.Owner
	err   error // fails every command
}

// User returns the view of a person or service. Users share no instance, login,
// cookie or question, unless an entry is shared or stateless. The view is also a
// session of that user's. With an empty id, all its commands fail.
func (rt *Runtime) User(id string) *View {
	if id == "" {
		return &View{rt: rt, owner: commands.Owner{User: "\x00"}, err: errNoUserID}
	}
	return &View{rt: rt, owner: commands.Owner{User: id}}
}

// Session returns the view of one conversation of the view's user. A user's
// sessions share an instance while they only read. The first to write keeps it.
func (v *View) Session(id string) *View {
	return &View{rt: v.rt, owner: commands.Owner{User: v.owner.User, Session: id}, err: v.err}
}

// Owner returns whose view it is, as [commands.WithOwner] takes it.
func (v *View) Owner() commands.Owner { return v.owner }

// own makes the commands of a context the view's. The runtime's own view leaves
// a context alone, so that it can name any owner.
func (v *View) own(ctx context.Context) context.Context {
	if v.owner == (commands.Owner{}) {
		return ctx
	}
	return commands.WithOwner(ctx, v.owner)
}

// End ends a session, or all sessions of a user. It returns when the instances
// that only they used are gone, and closes their watch channels. Logins are kept.
// A view that is used again starts afresh.
func (v *View) End(ctx context.Context) error {
	_, err := do(v, commands.NewEndOwner(v.own(ctx)))
	return err
}

// KeepAlive says that a client is connected to the session until ctx ends. Without
// one, a session's instances end after 30 minutes with no call.
func (v *View) KeepAlive(ctx context.Context) {
	b := v.rt.board
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.openSession(v.owner)
	s.clients++
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		s.clients--
		for _, bd := range s.bindings {
			bd.usedAt.Store(int64(b.now())) // a client that only reconnects must find its instances
		}
		b.forgetIfBlank(s)
	})
}

// Tools returns the tools of all enabled servers, sorted by name. A tool stays
// listed while its server restarts or fails.
func (v *View) Tools() []commands.Tool { return v.rt.board.tools(v.owner) }

// Tool returns the tool with this name.
func (v *View) Tool(name string) (commands.Tool, bool) { return v.rt.board.tool(v.owner, name) }

// Prompts returns the prompts of all enabled servers, sorted by name.
func (v *View) Prompts() []commands.Prompt { return v.rt.board.prompts(v.owner) }

// Instructions returns the instructions of the servers that have any, sorted by server.
func (v *View) Instructions() []commands.Instructions { return v.rt.board.instructions(v.owner) }

// Statuses returns one status for each server, sorted by server. It is that of the
// instance which the view's next call would use. A user or a runtime that has none
// is shown the oldest of its [View.Instances], or else that the server is idle.
func (v *View) Statuses() []commands.Status { return v.rt.board.statuses(v.owner) }

// Status returns the status of the server with this name.
func (v *View) Status(server string) (commands.Status, bool) {
	return v.rt.board.status(v.owner, server)
}

// Instances returns a status for each instance that a session uses, that a user
// has, or that is in a runtime. They are sorted by server, and then by age.
func (v *View) Instances() []commands.Status { return v.rt.board.instances(v.owner) }

// Wait returns when the named servers, or all, have finished their first attempt,
// whatever came of it. Disabled and lazy servers have none to finish. A server
// whose tools depend on the user's credentials is started for the view's user, to list them.
func (v *View) Wait(ctx context.Context, servers ...string) error {
	entries, err := v.rt.board.named(servers)
	if err != nil {
		return err
	}
	var starts sync.WaitGroup
	defer starts.Wait()
	for _, e := range entries {
		select {
		case <-e.tried.done:
		case <-ctx.Done():
			return fmt.Errorf("waiting for server %q: %w", e.name, ctx.Err())
		}
		if v.rt.board.mustStartToList(v.owner, e) {
			starts.Go(func() { _ = bridgeView{v}.Await(ctx, e.name) }) // a failure shows in the server's status
		}
	}
	return nil
}

// mustStartToList reports whether only an instance of the owner's own can tell what a server lists for them.
func (b *board) mustStartToList(owner commands.Owner, e *entry) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return !e.server.Lazy && e.isYetToList(b.findSession(owner))
}

// connect waits for a server as a call does. It asks for the prompts, which runs nothing.
func (v *View) connect(ctx context.Context, server string) error {
	if _, err := v.ListPrompts(ctx, server); errors.Is(err, commands.ErrNotSent) {
		return err
	}
	return nil // the request was sent, so the server has connected and listed
}
