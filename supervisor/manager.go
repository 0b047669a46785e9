package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/thejerf/suture/v4"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// maxControls bounds the commands other than calls that await their reply.
const maxControls = 4096

// manager takes commands and routes them. It does no I/O, and never waits for
// an actor or a consumer. All its fields but mail belong to its goroutine.
type manager struct {
	rt   *Runtime
	mail *mailbox[func()]
	tree *suture.Supervisor

	actors   map[string]*actor
	declared map[string]config.Server // as the sources last gave them
	leaving  map[string]*actor        // removed, and still stopping
	controls atomic.Int64
	tasks    sync.WaitGroup

	closing  context.Context // ends when new commands are refused
	refuse   context.CancelFunc
	stopTree func()
}

func newManager(rt *Runtime) *manager {
	m := &manager{
		rt: rt, mail: newMailbox[func()](),
		actors: map[string]*actor{}, declared: map[string]config.Server{}, leaving: map[string]*actor{},
	}
	m.closing, m.refuse = context.WithCancel(rt.forced)
	m.tree = suture.New("mcpvisor", suture.Spec{
		EventHook: func(e suture.Event) { rt.log.Error("supervision", zap.Stringer("event", e)) },
	})
	ctx, cancel := context.WithCancel(context.Background())
	ended := m.tree.ServeBackground(ctx)
	m.stopTree = func() {
		cancel()
		<-ended
	}
	return m
}

// post runs f on the manager's goroutine, unless the runtime has closed.
func (m *manager) post(f func()) bool { return m.mail.put(f) }

func (m *manager) run() {
	rt := m.rt
	stopWatching := context.AfterFunc(rt.forced, func() { m.post(m.stopAll) })
	for incoming := rt.commands; len(m.actors)+len(m.leaving) > 0 || m.closing.Err() == nil; {
		select {
		case cmd, open := <-incoming:
			if !open {
				incoming = nil
				rt.force(commands.ErrClosed)
			} else if cmd != nil {
				m.route(cmd)
			}
		case <-m.mail.wake:
			m.readMail()
		}
	}
	stopWatching()
	m.mail.close()
	m.readMail()

	rt.force(commands.ErrClosed)
	m.tasks.Wait()
	m.stopTree()
	rt.telemetry.close()
	if rt.http == nil {
		rt.mcpClient.CloseIdleConnections()
	}
	rt.board.closeFeeds()
	close(rt.done)
}

func (m *manager) readMail() {
	for f, ok := m.mail.next(); ok; f, ok = m.mail.next() {
		f()
	}
}

func (m *manager) route(cmd commands.McpCommand) {
	switch {
	case cmd.Context() == nil:
		return // not made by a constructor, so there is no way to reply
	case m.closing.Err() != nil:
		cmd.Fail(notSent(commands.ErrClosed))
		return
	case cmd.Context().Err() != nil:
		cmd.Fail(notSent(cmd.Context().Err()))
		return
	}
	if j := newJob(m.rt, cmd); j != nil {
		j.forward(m.candidates(j))
	} else if m.controls.Load() >= maxControls {
		cmd.Fail(notSent(commands.ErrBusy))
	} else if err := m.control(cmd); err != nil {
		cmd.Fail(notSent(err))
	}
}

// candidates returns the actors that may be able to run j, best first.
func (m *manager) candidates(j *job) (first *actor, others []*actor) {
	switch {
	case j.tool != nil:
		if first = m.rt.board.owner(j.name); first != nil {
			return first, nil
		}
		j.guessed = true
		others = m.rt.board.mayOwn(j.name, false)
	case j.prompt:
		others = m.rt.board.mayOwn(j.name, true)
	default:
		return m.actors[j.name], nil
	}
	if len(others) == 0 {
		return nil, nil
	}
	return others[0], others[1:]
}

func (m *manager) control(cmd commands.McpCommand) error {
	switch c := cmd.(type) {
	case *commands.Add:
		return m.addByCommand(c)
	case *commands.Remove:
		return m.on(c.Server, func(a *actor) { m.remove(a, false, replier(m, &c.Future)) })
	case *commands.Restart:
		return m.tell(c.Server, &c.Future, (*actor).restart)
	case *commands.Enable:
		return m.tell(c.Server, &c.Future, (*actor).enable)
	case *commands.Disable:
		return m.tell(c.Server, &c.Future, (*actor).disable)
	case *commands.Authenticate:
		return m.tell(c.Server, &c.Future, func(a *actor, reply statusReply) { a.authenticate(c, reply) })
	case *commands.Logout:
		return m.tell(c.Server, &c.Future, func(a *actor, reply statusReply) { a.logout(c, reply) })
	case *commands.Unsubscribe:
		return m.on(c.Server, func(a *actor) {
			reply := replier(m, &c.Future)
			a.post(func() { a.unsubscribe(c, reply) })
		})
	case *commands.Reload:
		m.reload(c.Context(), false, replier(m, &c.Future), m.rt.sources.load)
	case *commands.SetServers:
		m.reload(c.Context(), true, replier(m, &c.Future), func(ctx context.Context) ([]config.Server, error) {
			return m.rt.sources.loadValues(ctx, c.Servers)
		})
	case *commands.SetRoots:
		return m.setRoots(c)
	default:
		return errors.New("unknown command")
	}
	return nil
}

func (m *manager) on(server string, f func(*actor)) error {
	a := m.actors[server]
	if a == nil {
		return fmt.Errorf("%w %q", commands.ErrUnknownServer, server)
	}
	f(a)
	return nil
}

// tell has a server's actor carry out a command.
func (m *manager) tell(server string, future *commands.Future[commands.Status], f func(*actor, statusReply)) error {
	return m.on(server, func(a *actor) {
		reply := replier(m, future)
		a.post(func() { f(a, reply) })
	})
}

// statusReply takes the outcome of something done to a server.
type statusReply = func(commands.Status, error)

// replier returns the function that must be called once to answer a command.
// The end of the command's context answers it sooner, though its work goes on.
func replier[T any](m *manager, future *commands.Future[T]) func(T, error) {
	m.controls.Add(1)
	ctx := future.Context()
	stop := context.AfterFunc(ctx, func() { future.Fail(fmt.Errorf("%w: %w", commands.ErrOutcomeUnknown, ctx.Err())) })
	return func(value T, err error) {
		stop()
		m.controls.Add(-1)
		future.Resolve(value, err)
	}
}

// add makes a server's actor, which waits to be started.
func (m *manager) add(server config.Server) *actor {
	a := newActor(m.rt, server, m.leaving[server.Name])
	m.actors[server.Name], a.given = a, server
	// A supervisor of its own, so that a panic of this actor delays no other.
	own := suture.New(server.Name, suture.Spec{DontPropagateTermination: true, FailureThreshold: math.Inf(1)})
	own.Add(a)
	m.tree.Add(own)
	return a
}

func (m *manager) addByCommand(c *commands.Add) error {
	name := c.Server.Name
	if m.actors[name] != nil {
		return fmt.Errorf("there is already a server %q", name)
	}
	server, err := m.rt.sources.one(c.Server)
	if err != nil {
		return fmt.Errorf("server %q: %w", name, err)
	}
	m.noteEntries(server)
	m.add(server).start(replier(m, &c.Future), nil)
	return nil
}

// remove drops a server at once, and replies when it has stopped. With drain,
// its calls in flight take as long as they need.
func (m *manager) remove(a *actor, drain bool, reply statusReply) {
	status := m.rt.board.remove(a.entry)
	delete(m.actors, a.name)
	m.leaving[a.name] = a
	a.post(func() {
		a.onGone = func() { reply(status, nil) }
		if drain {
			a.retire(untilDone, errRemoved)
		} else {
			a.retire(a.grace(), errRemoved)
		}
	})
}

// whyGone is the reason for something that found its actor retired. It is safe on any goroutine.
func (m *manager) whyGone() error {
	if m.closing.Err() != nil {
		return commands.ErrClosed
	}
	return fmt.Errorf("%w: %w", commands.ErrUnavailable, errRemoved)
}

// gone notes that an actor has ended.
func (m *manager) gone(a *actor) {
	for _, actors := range []map[string]*actor{m.actors, m.leaving} {
		if actors[a.name] == a {
			delete(actors, a.name)
		}
	}
}

func (m *manager) drain() {
	m.refuse()
	for _, a := range m.actors {
		a.post(a.drain)
	}
}

func (m *manager) stopAll() {
	m.refuse() // the end of rt.forced may not have reached m.closing yet, and would not wake run
	for _, a := range m.actors {
		a.post(func() { a.retire(0, commands.ErrClosed) })
	}
}
