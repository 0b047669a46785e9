package supervisor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thejerf/suture/v4"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/queue"
)

// maxUnanswered bounds the commands other than calls that await their reply.
const maxUnanswered = 4096

// manager takes commands and routes them. It does no I/O, runs none of the host's
// code, and never waits for an actor or a consumer.
type manager struct {
	rt         *Runtime
	board      *board
	mail       *queue.Queue[message]
	unanswered atomic.Int64
	background sync.WaitGroup
	closing    context.Context // ends when new commands are refused
	refuse     context.CancelFunc

	// The rest belongs to the manager's goroutine.
	incoming  <-chan commands.McpCommand // nil once the host has closed it
	declared  map[string]config.Server   // as the sources last gave them
	actors    map[*actor]bool            // all that have not ended
	leaving   map[string][]leavingActor  // by server
	afterGone map[*actor]replies
	outbox    []delivery
	sweeper   *time.Timer // nil unless a sweep is planned
	// awaitsClient says that the time of [Builder.AwaitClient] is running.
	awaitsClient bool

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
	sweepMsg        struct{ notice }
)

// delivery is a message that waits for the board's lock to be released.
type delivery struct {
	to      *actor
	message message
}

func newManager(rt *Runtime) *manager {
	m := &manager{
		rt: rt, board: rt.board, mail: queue.New[message](), incoming: rt.commands,
		declared: map[string]config.Server{}, actors: map[*actor]bool{},
		leaving: map[string][]leavingActor{}, afterGone: map[*actor]replies{},
	}
	m.closing, m.refuse = context.WithCancel(rt.forced)
	context.AfterFunc(rt.forced, func() { m.mail.Put(closeMsg{}) })
	if rt.clientWait > 0 {
		m.awaitsClient = true
		time.AfterFunc(rt.clientWait, func() { m.mail.Put(noClientMsg{}) })
	}
	return m
}

// String keeps suture from logging the manager's fields, which hold secrets.
func (m *manager) String() string { return "manager" }

// Serve is the manager's loop. It ends, and with it the whole tree, when the
// runtime is closing and the last actor is gone. After a panic suture calls it again.
func (m *manager) Serve(context.Context) error {
	m.recoverFromPanic()
	m.readMail()
	for m.closing.Err() == nil || len(m.actors) > 0 {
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
	if m.sweeper != nil {
		m.sweeper.Stop()
	}
	return suture.ErrTerminateSupervisorTree
}

func (m *manager) recoverFromPanic() {
	cmd, msg := m.commandInHand, m.messageInHand
	m.commandInHand, m.messageInHand = nil, nil
	if cmd != nil {
		cmd.Fail(callerr.OutcomeUnknown(errPanicked))
	}
	if msg != nil {
		msg.abandon(callerr.OutcomeUnknown(errPanicked))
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
		m.background.Go(m.watchFiles)
	case filesChangedMsg:
		m.take(commands.NewReload(m.closing))
	case configReadMsg:
		m.reconcile(msg)
	case rerouteMsg:
		m.reroute(msg)
	case useEntriesMsg:
		m.useEntries(msg)
	case assumeLostMsg:
		m.assumeLost(msg)
	case listMsg:
		m.list(msg)
	case noClientMsg:
		m.stopAwaitingClient()
	case sweepMsg:
		m.sweep()
	case shutdownMsg, closeMsg:
		m.refuse()
		for a := range m.actors {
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
		cmd.Fail(callerr.NotSent(err))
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
	if m.rt.wrappedCall != nil && m.divertToMiddleware(cmd) {
		return nil
	}
	if j := newJob(m.rt, cmd); j != nil {
		m.dispatch(j)
		return nil
	}
	if m.unanswered.Load() >= maxUnanswered {
		return commands.ErrBusy
	}
	return m.control(cmd)
}

// control routes a command that needs no connection.
func (m *manager) control(cmd commands.McpCommand) error {
	owner := commands.OwnerOf(cmd.Context())
	switch c := cmd.(type) {
	case *commands.Add:
		return m.addByCommand(c)
	case *commands.Remove:
		return m.withEntry(c.Server, func(e *entry) { m.remove(e, false, replyFor(m, &c.Future)) })
	case *commands.Restart:
		return m.withEntry(c.Server, func(e *entry) { m.restart(e, owner, replyFor(m, &c.Future)) })
	case *commands.Enable:
		return m.withEntry(c.Server, func(e *entry) { m.setDisabled(e, false, replyFor(m, &c.Future)) })
	case *commands.Disable:
		return m.withEntry(c.Server, func(e *entry) { m.setDisabled(e, true, replyFor(m, &c.Future)) })
	case *commands.Authenticate:
		msg := func(o order) message { return authenticateMsg{o, c} }
		return m.withEntry(c.Server, func(e *entry) { m.changeLogin(e, owner, replyFor(m, &c.Future), msg) })
	case *commands.Logout:
		msg := func(o order) message { return logoutMsg{o, c} }
		return m.withEntry(c.Server, func(e *entry) { m.changeLogin(e, owner, replyFor(m, &c.Future), msg) })
	case *commands.Unsubscribe:
		return m.withEntry(c.Server, func(*entry) { m.unsubscribe(c, owner) })
	case *commands.Reload:
		m.readConfig(c.Context(), m.rt.sources.load, configReadMsg{answer: answerer(m, &c.Future)})
	case *commands.SetServers:
		load := func(ctx context.Context) ([]config.Server, error) { return m.rt.sources.loadValues(ctx, c.Servers) }
		m.readConfig(c.Context(), load, configReadMsg{answer: answerer(m, &c.Future), exact: true})
	case *commands.SetRoots:
		return m.setRoots(c)
	case *bridge.Declare:
		return m.declare(c)
	case *commands.EndOwner:
		m.endOwner(c)
	default:
		return errors.New("unknown command")
	}
	return nil
}

func (m *manager) withEntry(server string, f func(*entry)) error {
	e := m.board.entries[server]
	if e == nil {
		return fmt.Errorf("%w %q", commands.ErrUnknownServer, server)
	}
	f(e)
	return nil
}

// change runs f under the board's lock, and then sends what f has put in the outbox.
// A message to a retired actor is answered on the spot, which may need that lock.
func (m *manager) change(f func(*board)) {
	defer m.sendOutbox()
	m.board.mu.Lock()
	defer m.board.mu.Unlock()
	f(m.board)
}

func (m *manager) sendLater(to *actor, msg message) { m.outbox = append(m.outbox, delivery{to, msg}) }

func (m *manager) sendOutbox() {
	outbox := m.outbox
	m.outbox = nil
	for _, d := range outbox {
		d.to.send(d.message)
	}
}

// forget drops an actor that has ended.
func (m *manager) forget(a *actor) {
	delete(m.actors, a)
	m.leaving[a.name] = slices.DeleteFunc(m.leaving[a.name], func(old leavingActor) bool { return old.actor == a })
	if len(m.leaving[a.name]) == 0 {
		delete(m.leaving, a.name)
	}
	waiting := m.afterGone[a]
	delete(m.afterGone, a)
	waiting.send(commands.Status{}, nil)
}

// whyGone is the reason for something that found its actor retired. It is safe on any goroutine.
func (m *manager) whyGone() error {
	if m.closing.Err() != nil {
		return commands.ErrClosed
	}
	return fmt.Errorf("%w: %w", commands.ErrUnavailable, errRemoved)
}
