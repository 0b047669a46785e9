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
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/logqueue"
	"github.com/mcpvisor/mcpvisor/internal/queue"
	"github.com/mcpvisor/mcpvisor/internal/redact"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// errPanicked is the cause of whatever a panic in this package has cut short.
var errPanicked = errors.New("the supervisor panicked; the log has the stack")

// actor supervises a server's instances for one row, one after another. It is a
// thin loop around its lifecycle. It hands calls to its peer without waiting
// for them, and leaves whatever can block to its connection and to background work.
type actor struct {
	*actorCore
	gone latch // set when the actor has ended, and its server has no process
	// predecessors are ended actors of the same server, until they have stopped.
	predecessors atomic.Pointer[[]*actor]

	// The rest belongs to the actor's goroutine.
	server      config.Server  // for its user, with defaults; Disabled follows the commands
	generation  int            // of server
	written     *config.Server // server, as it is for all users
	declaration *declaration
	// perUser says that the entry has ${user.id}, and ownFolders are the folders that are named with it.
	perUser    bool
	ownFolders []string
	life       lifecycle.Machine
	alarm      *time.Timer

	connection  *connection
	attempt     *attempt        // the present attempt or connection, or nil
	peer        *client.Session // the server at the other end, while connected
	oldAttempts oldAttempts

	offer offer
	// catalogue is the offer's as it was last published, so a call finds the names that it was routed by.
	catalogue *client.Catalogue
	last      history

	waiting      []*job
	afterAttempt replies // answered by the outcome of the next attempt
	afterListing replies // answered then, or sooner if the cache has a listing
	afterStop    replies // answered when the server has no process

	// What it is working on, so that a panic leaves neither unanswered.
	messageInHand message
	jobInHand     *job
}

// history is what an actor keeps of its attempts and instances.
type history struct {
	stderr   *stderrTail    // of the last attempt that connected or failed
	exit     *commands.Exit // since the last connection
	instance int
	end      *commands.End
	// noSessionID and anonymous say that the last connection had no HTTP session id, and listed to nobody's own credentials.
	noSessionID, anonymous bool
}

// actorCore is the part of an actor that its connection, jobs and background work use too.
// It is safe on any goroutine.
type actorCore struct {
	spared sparedList

	rt     *Runtime
	row    *row
	name   string
	mail   *queue.Queue[message]
	masker *redact.Masker
	log    *zap.Logger
	// outputLog is for what the server can cause at will, and has a rate.
	outputLog      *zap.Logger
	flushOutputLog func()

	load          *load
	credentials   *credentials
	subscriptions *subscriptions
	background    sync.WaitGroup
	// hasMoved says that the actor has retired, and that another will take its jobs.
	hasMoved atomic.Bool
}

// inheritance is what a new actor takes over.
type inheritance struct {
	offer   offer // it is listed until the server has listed
	lastEnd *commands.End
	// The actor starts no process until these have none.
	predecessors []*actor
}

// newActor returns the actor for a new row. The caller holds the board's lock.
func newActor(rt *Runtime, r *row, from inheritance) *actor {
	server := r.resolvedEntry()
	core := &actorCore{
		rt: rt, row: r, name: server.Name, mail: queue.New[message](), masker: rt.newMasker(server),
		log:  rt.log.With(zap.String("server", server.Name)),
		load: newLoad(rt.board.now()), subscriptions: newSubscriptions(),
	}
	core.outputLog, core.flushOutputLog = logqueue.Share(core.log)
	core.credentials = newCredentials(rt, r.user.Load().id, core.log, core.masker)

	a := &actor{
		actorCore: core, gone: newLatch(), generation: r.entry.generation, declaration: r.declaration.Load(),
		oldAttempts: oldAttempts{forced: rt.forced},
		connection:  newConnection(core, from.predecessors), offer: from.offer, last: history{end: from.lastEnd},
	}
	a.offer.reach = reachInstance // it may be out of date by the time that it is published
	if from.lastEnd != nil {
		a.last.instance = from.lastEnd.Instance
	}
	if len(from.predecessors) > 0 {
		a.predecessors.Store(&from.predecessors)
	}
	a.configure(*r.entry.server, server)
	a.life = lifecycle.Machine{State: commands.Starting, Since: time.Now()}
	if server.Disabled {
		a.life.State = commands.Disabled
	} else if !r.first {
		a.life.State = commands.Idle
	}
	return a
}

// String keeps suture from logging the actor's fields, which hold secrets.
func (a *actor) String() string { return fmt.Sprintf("actor of server %q", a.name) }

// Serve is the actor's loop. It ends by its own mail and not by suture's
// context, so that no message is left unanswered. After a panic suture calls it again.
func (a *actor) Serve(context.Context) error {
	if a.messageInHand != nil {
		a.recoverFromPanic()
	}
	for {
		m, open := a.mail.Next(nil)
		if !open {
			break
		}
		a.messageInHand = m
		a.receive(m)
		a.messageInHand = nil
	}
	a.finish()
	return suture.ErrDoNotRestart
}

// recoverFromPanic answers every command that the actor holds, and starts the
// server afresh. It takes each out first, so a second panic does not meet it again.
func (a *actor) recoverFromPanic() {
	unavailable := fmt.Errorf("%w: %w", commands.ErrUnavailable, errPanicked)
	if j := a.jobInHand; j != nil {
		a.jobInHand = nil
		j.abandon(callerr.OutcomeUnknown(unavailable))
	}
	a.failWaiting(unavailable)

	m := a.messageInHand
	a.messageInHand = nil
	a.interrupt(unavailable)
	a.markTried()
	switch m.(type) {
	case retireMsg, shutdownMsg, closeMsg, stoppedMsg:
		defer a.receive(m) // Close waits for these, and a second reading does no harm
	default:
		m.abandon(callerr.OutcomeUnknown(fmt.Errorf("server %q: %w", a.name, unavailable)))
	}

	event := lifecycle.Event{Kind: lifecycle.Panicked, Err: errPanicked}
	if a.server.Disabled {
		event = lifecycle.Event{Kind: lifecycle.Park, State: commands.Disabled}
	}
	a.stopAndStep(stop{a.stopTimeout(), commands.EndedByFailure}, event)
}

// finish waits for all that a retired actor has started.
func (a *actor) finish() {
	a.connection.close()
	a.predecessors.Store(nil)
	a.background.Wait()
	a.load.tasks.close()
	a.credentials.close()
	a.oldAttempts.close()
	a.flushOutputLog()

	a.afterStop.send(a.rt.board.statusOf(a.row), nil)
	a.gone.set()
	a.rt.manager.mail.Put(actorGoneMsg{actor: a})
}

// send puts a message in the actor's mail, or abandons it if the actor has retired.
func (a *actorCore) send(m message) {
	if !a.mail.Put(m) {
		m.abandon(callerr.NotSent(fmt.Errorf("server %q: %w", a.name, a.rt.manager.whyGone())))
	}
}

// inBackground runs work beside the actor, which waits for it before it ends. If work
// panics, the message that it is for is abandoned.
func (a *actorCore) inBackground(m message, work func()) {
	a.background.Go(func() {
		if err := guard.Run(a.log, "background work of the supervisor", work); err != nil {
			m.abandon(callerr.OutcomeUnknown(a.masker.Error(err)))
		}
	})
}

// step is stopAndStep for an event that is no order to stop.
func (a *actor) step(event lifecycle.Event) { a.stopAndStep(stop{limit: noLimit}, event) }

// stopAndStep feeds the lifecycle and carries out what it asks for. It is the only
// place where a server's state changes. how applies if the lifecycle hangs up.
func (a *actor) stopAndStep(how stop, event lifecycle.Event) {
	before, facts := a.life, a.facts()
	var effects lifecycle.Effects
	a.life, effects = before.Step(event, facts)

	if effects.Retire {
		a.mail.Close()
		a.credentials.abortLogins()
	}
	if effects.Excess != nil {
		how.reason = effects.Excess.Reason
		a.stopForExcess(effects)
	} else if event.Kind == lifecycle.Connected && facts.Unmeasured != nil {
		how.reason = commands.EndedByFailure
	}
	if effects.HangUp {
		a.hangUp(how)
	}
	if effects.Dial {
		a.dial()
	}
	if effects.CheckStore {
		a.checkStore()
	}
	a.setAlarm()

	// Replies come after the status, so that a caller who has one sees the other.
	changed := a.life.State != before.State || a.life.NextAttempt != before.NextAttempt || a.heldUp() != facts.HeldUp
	changed = changed || a.life.LimitWarning() != before.LimitWarning()
	if changed || !isRoutine(event.Kind) {
		a.publish(before.State)
	}
	if effects.Settle {
		a.settle()
	}
	switch {
	case effects.Refuse && a.hasMoved.Load():
		a.rerouteWaiting()
	case effects.Refuse:
		a.failWaiting(a.refusal())
	case effects.RefuseHeldUp:
		a.failWaiting(errHeldUp)
	case event.Kind == lifecycle.CallWaits && !effects.Dial:
		return // runWaiting has just asked, and would only ask again
	}
	a.runWaiting()
}

// isRoutine reports whether an event brings nothing to publish, unless it changes the state.
func isRoutine(kind lifecycle.Kind) bool {
	switch kind {
	case lifecycle.Tick, lifecycle.CallWaits, lifecycle.CallsEnded, lifecycle.Measured, lifecycle.TokenFound, lifecycle.NoTokenFound:
		return true
	default:
		return false
	}
}

func (a *actor) lastJobEnd() time.Time {
	return a.rt.board.born.Add(time.Duration(a.load.lastJobEnd.Load()))
}

func (a *actor) facts() lifecycle.Facts {
	facts := lifecycle.Facts{
		Now: time.Now(), Jitter: rand.Float64(),
		Restart: a.server.Restart, IdleAfter: a.server.Timeouts.Idle, Lazy: a.lazy(), HasTokenStore: a.rt.hostHasStore,
		HasCalls: a.load.hasCalls(), CallsWait: len(a.waiting) > 0, HeldUp: a.heldUp(),
		LastUsed: a.lastJobEnd(),
	}
	if facts.HasCalls || a.subscriptions.any() || a.load.tasks.anyOpen() {
		facts.LastUsed = facts.Now
	}
	a.addUsage(&facts)
	return facts
}

func (a *actor) setAlarm() {
	if a.alarm != nil {
		a.alarm.Stop()
	}
	if at := a.life.Alarm(); !at.IsZero() {
		a.alarm = time.AfterFunc(time.Until(at), func() { a.send(alarmMsg{}) })
	}
}

// settle answers those who wait for the outcome of an attempt.
func (a *actor) settle() {
	if len(a.afterAttempt)+len(a.afterListing) > 0 {
		var err error
		if state := a.life.State; state != commands.Connected && state != commands.Idle && state != commands.Disabled {
			err = a.masker.Error(fmt.Errorf("server %q: %w", a.name, a.refusal()))
		}
		a.afterAttempt.send(a.rt.board.statusOf(a.row), err)
		a.afterListing.send(commands.Status{}, err)
	}
	a.markTried()
}

// markTried tells those who wait for the entry's first attempt.
func (a *actor) markTried() {
	if a.row.first {
		a.row.entry.tried.set()
		a.row.entry.listed.set()
	}
}

// interrupt answers those who wait for an attempt that will not be finished.
func (a *actor) interrupt(reason error) {
	err := fmt.Errorf("server %q: %w", a.name, reason)
	a.afterAttempt.send(a.rt.board.statusOf(a.row), err)
	a.afterListing.send(commands.Status{}, err)
}
