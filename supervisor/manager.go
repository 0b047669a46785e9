package supervisor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/thejerf/suture/v4"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/queue"
)

// maxUnanswered bounds the commands other than calls that await their reply.
const maxUnanswered = 4096

// manager takes commands and routes them. It does no I/O, runs none of the host's
// code, and never waits for an actor or a consumer.
type manager struct {
	rt         *Runtime
	mail       *queue.Queue[message]
	unanswered atomic.Int64
	tasks      sync.WaitGroup
	closing    context.Context // ends when new commands are refused
	refuse     context.CancelFunc

	// The rest belongs to the manager's goroutine.
	incoming <-chan commands.McpCommand // nil once the host has closed it
	actors   map[string]*actor
	declared map[string]config.Server // as the sources last gave them
	leaving  map[string]*actor        // removed, and still stopping

	// What it is working on, so that a panic leaves neither unanswered.
	commandInHand commands.McpCommand
	messageInHand message
}

// The manager's own mail. It also takes shutdownMsg and closeMsg, for all actors.
type (
	actorGoneMsg struct {
		notice
		actor *actor
	}
	watchFilesMsg   struct{ notice }
	filesChangedMsg struct{ notice }
)

func newManager(rt *Runtime) *manager {
	m := &manager{
		rt: rt, mail: queue.New[message](), incoming: rt.commands,
		actors: map[string]*actor{}, declared: map[string]config.Server{}, leaving: map[string]*actor{},
	}
	m.closing, m.refuse = context.WithCancel(rt.forced)
	context.AfterFunc(rt.forced, func() { m.mail.Put(closeMsg{}) })
	return m
}

// String keeps suture from logging the manager's fields, which hold secrets.
func (m *manager) String() string { return "manager" }

// Serve is the manager's loop. It ends, and with it the whole tree, when the
// runtime is closing and the last actor is gone. After a panic suture calls it again.
func (m *manager) Serve(context.Context) error {
	m.recoverFromPanic()
	m.readMail()
	for m.closing.Err() == nil || len(m.actors)+len(m.leaving) > 0 {
		select {
		case cmd, open := <-m.incoming:
			if open {
				m.take(cmd)
			} else {
				m.incoming = nil
				m.rt.force(commands.ErrClosed)
			}
		case <-m.mail.Ready():
			m.readMail()
		}
	}
	m.mail.Close()
	m.readMail()
	return suture.ErrTerminateSupervisorTree
}

func (m *manager) recoverFromPanic() {
	cmd, msg := m.commandInHand, m.messageInHand
	m.commandInHand, m.messageInHand = nil, nil
	if cmd != nil {
		cmd.Fail(outcomeUnknown(errPanicked))
	}
	if msg != nil {
		msg.abandon(outcomeUnknown(errPanicked))
	}
}

func (m *manager) readMail() {
	for {
		msg, ok := m.mail.Take()
		if !ok {
			return
		}
		m.messageInHand = msg
		m.receive(msg)
		m.messageInHand = nil
	}
}

func (m *manager) receive(msg message) {
	switch msg := msg.(type) {
	case actorGoneMsg:
		m.forget(msg.actor)
	case watchFilesMsg:
		m.tasks.Go(m.watchFiles)
	case filesChangedMsg:
		m.take(commands.NewReload(m.closing))
	case configReadMsg:
		m.reconcile(msg)
	case shutdownMsg, closeMsg:
		m.refuse()
		for _, a := range m.actors {
			a.send(msg)
		}
	default:
		panic(fmt.Sprintf("the manager cannot read a %T", msg))
	}
}

// take deals with whatever comes on the command channel.
func (m *manager) take(cmd commands.McpCommand) {
	if isNil(cmd) {
		m.rt.log.Error("a nil command was sent")
		return
	}
	if !cmd.Take() {
		return // it was sent before, and refuses this sending itself
	}
	m.commandInHand = cmd
	if err := m.route(cmd); err != nil {
		cmd.Fail(notSent(err))
	}
	m.commandInHand = nil
}

func isNil(cmd commands.McpCommand) bool {
	value := reflect.ValueOf(cmd)
	return cmd == nil || (value.Kind() == reflect.Pointer && value.IsNil())
}

// route passes a command on to whoever will answer it, or returns why it cannot.
func (m *manager) route(cmd commands.McpCommand) error {
	if m.closing.Err() != nil {
		return commands.ErrClosed
	}
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	if j := newJob(m.rt, cmd); j != nil {
		j.forward(m.candidates(j))
		return nil
	}
	if m.unanswered.Load() >= maxUnanswered {
		return commands.ErrBusy
	}
	return m.control(cmd)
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

// control routes a command that needs no connection.
func (m *manager) control(cmd commands.McpCommand) error {
	switch c := cmd.(type) {
	case *commands.Add:
		return m.addByCommand(c)
	case *commands.Remove:
		return m.withActor(c.Server, func(a *actor) { m.remove(a, removeMsg{order: orderFor(m, &c.Future)}) })
	case *commands.Restart:
		return m.withActor(c.Server, func(a *actor) { a.send(restartMsg{orderFor(m, &c.Future)}) })
	case *commands.Enable:
		return m.withActor(c.Server, func(a *actor) { a.send(enableMsg{orderFor(m, &c.Future)}) })
	case *commands.Disable:
		return m.withActor(c.Server, func(a *actor) { a.send(disableMsg{orderFor(m, &c.Future)}) })
	case *commands.Authenticate:
		return m.withActor(c.Server, func(a *actor) { a.send(authenticateMsg{orderFor(m, &c.Future), c}) })
	case *commands.Logout:
		return m.withActor(c.Server, func(a *actor) { a.send(logoutMsg{orderFor(m, &c.Future), c}) })
	case *commands.Unsubscribe:
		return m.withActor(c.Server, func(a *actor) {
			answer := answerer(m, &c.Future)
			done := newReply(func(_ commands.Status, err error) { answer(struct{}{}, err) })
			a.send(unsubscribeMsg{order{done}, c})
		})
	case *commands.Reload:
		m.readConfig(c.Context(), m.rt.sources.load, configReadMsg{answer: answerer(m, &c.Future)})
	case *commands.SetServers:
		load := func(ctx context.Context) ([]config.Server, error) { return m.rt.sources.loadValues(ctx, c.Servers) }
		m.readConfig(c.Context(), load, configReadMsg{answer: answerer(m, &c.Future), exact: true})
	case *commands.SetRoots:
		return m.setRoots(c)
	default:
		return errors.New("unknown command")
	}
	return nil
}

func (m *manager) withActor(server string, f func(*actor)) error {
	a := m.actors[server]
	if a == nil {
		return fmt.Errorf("%w %q", commands.ErrUnknownServer, server)
	}
	f(a)
	return nil
}

// add starts a server's actor and connection. r gets the outcome of the first attempt.
func (m *manager) add(server config.Server, r *reply) *actor {
	a := newActor(m.rt, server, m.leaving[server.Name])
	m.actors[server.Name] = a
	m.rt.tree.Add(a)
	m.rt.tree.Add(a.connection)
	a.send(startMsg{order{r}})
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
	m.add(server, newReply(answerer(m, &c.Future)))
	return nil
}

// remove drops a server at once. The reply comes when it has stopped.
func (m *manager) remove(a *actor, msg removeMsg) {
	m.rt.board.remove(a.row)
	delete(m.actors, a.name)
	m.leaving[a.name] = a
	a.send(msg)
}

// forget drops an actor that has ended.
func (m *manager) forget(a *actor) {
	if m.actors[a.name] == a {
		delete(m.actors, a.name)
	}
	if m.leaving[a.name] == a {
		delete(m.leaving, a.name)
	}
}

// whyGone is the reason for something that found its actor retired. It is safe on any goroutine.
func (m *manager) whyGone() error {
	if m.closing.Err() != nil {
		return commands.ErrClosed
	}
	return fmt.Errorf("%w: %w", commands.ErrUnavailable, errRemoved)
}
