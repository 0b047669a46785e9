package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/thejerf/suture/v4"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// actor supervises one server: a thin loop around its lifecycle. It hands calls
// to the session without waiting for them, and leaves whatever can block to its
// links and tasks.
type actor struct {
	rt     *Runtime
	name   string
	log    *zap.Logger
	masker *redact.Masker
	entry  *entry
	mail   *mailbox[message]
	gone   chan struct{}

	// Shared with the goroutines that bring and finish jobs.
	capacity  atomic.Int64 // the most jobs that may be admitted
	admitted  atomic.Int64 // waiting or running
	running   atomic.Int64
	attentive atomic.Bool               // the actor wants to hear of each job's end
	timesIdle atomic.Bool               // the end of each job is to be noted in used
	used      atomic.Pointer[time.Time] // when a job last ended

	// predecessor is a removed server of the same name, until it has stopped.
	predecessor atomic.Pointer[actor]

	credentials   credentials
	subscriptions subscriptions

	given config.Server // the latest entry; it belongs to the manager

	// The rest belongs to the actor's goroutine.
	server     config.Server // with defaults; Disabled follows the commands
	life       lifecycle
	timer      *time.Timer
	known      knowledge
	link       *link           // the present attempt or connection, or nil
	vacated    <-chan struct{} // closed when the last link's process is gone
	session    *client.Session // while connected
	drains     drains
	waiting    []*job
	awaiting   []statusReply // answered by the outcome of the next attempt
	onReady    func()        // tells Spawn that it need not wait any more
	onGone     func()
	onlyToList bool // the attempt is to learn the tools of a lazy server
	draining   bool
	retired    bool
	tasks      sync.WaitGroup
}

// message is a job to run, or else something for the actor to do.
type message struct {
	job *job
	do  func()
}

// newActor returns an actor that starts no process until predecessor, if any, has none.
func newActor(rt *Runtime, server config.Server, predecessor *actor) *actor {
	a := &actor{
		rt: rt, name: server.Name, log: rt.log.With(zap.String("server", server.Name)),
		masker: rt.newMasker(server), mail: newMailbox[message](), gone: make(chan struct{}),
		subscriptions: newSubscriptions(), drains: drains{parent: rt.forced},
	}
	if predecessor != nil {
		a.vacated = predecessor.gone
		a.predecessor.Store(predecessor)
	}
	a.configure(server)
	a.life.state, a.life.since = commands.Starting, time.Now()
	if server.Disabled {
		a.life.state = commands.Disabled
	}
	a.entry = rt.board.add(a, a.status())
	return a
}

// String keeps suture from logging the actor's fields, which hold secrets.
func (a *actor) String() string { return fmt.Sprintf("server %q", a.name) }

// Serve is the actor's loop. It ends by its own mail and not by suture's
// context, so that no message is left unanswered. After a panic suture calls it
// again, and it goes on with the next message.
func (a *actor) Serve(context.Context) error {
	for {
		for m, ok := a.mail.next(); ok; m, ok = a.mail.next() {
			if m.job != nil {
				a.accept(m.job)
			} else {
				m.do()
			}
		}
		if a.retired {
			break
		}
		<-a.mail.wake
	}
	if a.vacated != nil {
		<-a.vacated
	}
	a.predecessor.Store(nil)
	a.tasks.Wait()
	a.flushTokens(context.Background(), a.credentials.current())
	a.drains.close()
	close(a.gone)
	a.rt.manager.post(func() { a.rt.manager.gone(a) })
	if a.onGone != nil {
		a.onGone()
	}
	return suture.ErrTerminateSupervisorTree
}

// post runs f on the actor's goroutine, unless the actor has retired.
func (a *actor) post(f func()) bool { return a.mail.put(message{do: f}) }

// step feeds the lifecycle and carries out what it asks for. It is the only
// place where a server's state changes.
func (a *actor) step(in input, hangUp patience) {
	in.now, in.jitter = time.Now(), rand.Float64()
	in.heldUp = a.heldUp()
	before := a.life
	var fx effects
	a.life, fx = a.life.step(in)
	if a.draining && fx.dial {
		a.retire(untilDone, commands.ErrClosed)
		return
	}
	if fx.hangUp {
		a.hangUp(hangUp, in.err)
	}
	if fx.dial {
		a.dial()
	}
	if fx.checkStore {
		a.checkStore()
	}
	a.arm()
	routine := in.kind == onTick || in.kind == onDemand || in.kind == onStoreChecked
	if !routine || a.life.state != before.state || a.life.next != before.next || in.heldUp != a.heldUp() {
		a.publish(before.state)
	}
	if in.kind == onConnected || in.kind == onListed || in.kind == onFailed || in.kind == onPark {
		a.settle()
	}
	switch {
	case fx.refuse:
		a.refuseWaiting(a.refusal())
	case fx.refuseHeldUp:
		a.refuseWaiting(errHeldUp)
	case in.kind != onDemand || fx.dial: // an attempt that a call began may be held up too
		a.pump()
	}
}

func (a *actor) arm() {
	at := a.life.alarm()
	switch {
	case a.timer != nil && at.IsZero():
		a.timer.Stop()
	case a.timer != nil:
		a.timer.Reset(time.Until(at))
	case !at.IsZero():
		a.timer = time.AfterFunc(time.Until(at), func() { a.post(a.tick) })
	}
}

func (a *actor) tick() {
	in := input{kind: onTick}
	if a.admitted.Load() > 0 || a.subscriptions.any() {
		in.used = time.Now()
	} else if used := a.used.Load(); used != nil {
		in.used = *used
	}
	a.step(in, untilDone)
}

// settle answers those who wait for the outcome of an attempt.
func (a *actor) settle() {
	var err error
	if state := a.life.state; state != commands.Connected && state != commands.Idle && (state != commands.Disabled || a.life.cause != nil) {
		err = a.masker.Error(fmt.Errorf("server %q: %w", a.name, a.refusal()))
	}
	if len(a.awaiting) > 0 {
		status := a.rt.board.statusOf(a.entry)
		for _, reply := range a.awaiting {
			reply(status, err)
		}
		a.awaiting = nil
	}
	a.entry.markTried()
	a.ready()
}

func (a *actor) ready() {
	if a.onReady != nil {
		a.onReady()
		a.onReady = nil
	}
}

// refusal is why the server takes no call in its present state.
func (a *actor) refusal() error {
	cause := a.life.cause
	switch {
	case a.life.state == commands.Disabled:
		return commands.ErrDisabled
	case errors.Is(cause, commands.ErrClosed):
		return commands.ErrClosed
	case cause == nil:
		return commands.ErrUnavailable
	case a.life.state == commands.NeedsAuth:
		return &flattened{commands.ErrNeedsAuth, cause.Error()}
	}
	return &flattened{commands.ErrUnavailable, fmt.Sprintf("%v: %v", commands.ErrUnavailable, cause)}
}

// flattened has the text of a cause but matches only its reason. The cause may
// itself be a failed call, whose outcome is not that of the call it stops.
type flattened struct {
	reason error
	text   string
}

func (e *flattened) Error() string { return e.text }
func (e *flattened) Unwrap() error { return e.reason }
