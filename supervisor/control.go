package supervisor

import (
	"errors"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/transport"
)

// What the host can have an actor do. All but start run on the actor's goroutine.

var (
	errRemoved  = errors.New("the server was removed")
	errReplaced = errors.New("the server was stopped by its host")
)

// start has the actor act on its entry. reply gets the outcome of the first
// attempt, and ready is called then or when the cache has the server's tools.
// Either may be nil.
func (a *actor) start(reply statusReply, ready func()) {
	a.post(func() {
		a.onReady = ready
		a.boot(reply, 0)
	})
}

func (a *actor) configure(server config.Server) {
	a.server = server.WithDefaults()
	a.life.rules, a.life.idleAfter = a.server.Restart, a.server.Timeouts.Idle
	a.life.recheckAuth = a.rt.tokens != nil
	a.capacity.Store(int64(a.server.Limits.Concurrent) + int64(max(0, a.server.Limits.Queued)))
	a.timesIdle.Store(a.server.Timeouts.Idle > 0)
}

// boot takes the server to the state that its entry asks for.
func (a *actor) boot(reply statusReply, hangUp patience) {
	if a.server.Disabled {
		a.interrupt(commands.ErrDisabled)
		a.step(input{kind: onPark, state: commands.Disabled}, hangUp)
		a.afterVacated(reply)
		return
	}
	if reply != nil {
		a.awaiting = append(a.awaiting, reply)
	}
	if err := a.server.Validate(); err != nil {
		a.step(input{kind: onPark, state: commands.Failed, err: fmt.Errorf("%w: %w", transport.ErrHopeless, err)}, hangUp)
		return
	}

	a.buildCatalogue()
	// With a cache, a lazy server gets an attempt, which ends once its tools are
	// known from there or from the server: no model calls tools that are not listed.
	a.onlyToList = a.lazy() && a.rt.cache.wants(a.server)
	if a.lazy() && !a.onlyToList {
		a.step(input{kind: onPark, state: commands.Idle}, hangUp)
		return
	}
	a.step(input{kind: onStart}, hangUp)
}

// lazy reports whether the server is to start only when it is called.
func (a *actor) lazy() bool {
	return a.server.Lazy && !a.rt.requires(a.server) && !a.subscriptions.any()
}

// interrupt answers those who wait for an attempt that will not be finished.
func (a *actor) interrupt(reason error) {
	for _, reply := range a.awaiting {
		reply(a.rt.board.statusOf(a.entry), fmt.Errorf("server %q: %w", a.name, reason))
	}
	a.awaiting = nil
}

// afterVacated replies once the server has no process.
func (a *actor) afterVacated(reply statusReply) {
	if reply == nil {
		return
	}
	status, vacated := a.rt.board.statusOf(a.entry), a.vacated
	a.tasks.Go(func() {
		if vacated != nil {
			<-vacated
		}
		reply(status, nil)
	})
}

// refused answers a command that the server's state rules out.
func (a *actor) refused(reply statusReply, ifDisabled bool) bool {
	if !a.retired && (!ifDisabled || !a.server.Disabled) {
		return false
	}
	reply(a.rt.board.statusOf(a.entry), notSent(fmt.Errorf("server %q: %w", a.name, a.refusal())))
	return true
}

func (a *actor) restart(reply statusReply) { a.reconnect(reply, a.grace()) }

func (a *actor) reconnect(reply statusReply, hangUp patience) {
	switch {
	case a.refused(reply, true):
	case a.server.Validate() != nil:
		a.boot(reply, hangUp)
	default:
		a.awaiting, a.onlyToList = append(a.awaiting, reply), false
		a.step(input{kind: onStart}, hangUp)
	}
}

func (a *actor) enable(reply statusReply) {
	switch {
	case a.refused(reply, false):
	case a.server.Disabled:
		a.server.Disabled = false
		a.boot(reply, 0)
	default:
		reply(a.rt.board.statusOf(a.entry), nil)
	}
}

func (a *actor) disable(reply statusReply) {
	if !a.refused(reply, false) {
		a.server.Disabled = true
		a.boot(reply, a.grace())
	}
}

// reconfigure applies a changed entry. Our own settings hold at once. For any
// other change the server is started anew, once its calls in flight have ended.
// switched says that the entry's own Disabled changed, which overrides commands.
func (a *actor) reconfigure(server config.Server, switched bool, reply statusReply) {
	if a.refused(reply, false) {
		return
	}
	if !switched {
		server.Disabled = a.server.Disabled
	}
	old := a.server
	a.configure(server)
	if !sameServer(old, a.server) {
		a.masker.Renew(a.rt.withInherited(server))
		a.known.live, a.known.legacy, a.known.transport = false, false, ""
		a.boot(reply, untilDone)
		return
	}
	if a.startsWithNewSettings(old) {
		a.boot(reply, untilDone)
		return
	}
	if a.session != nil {
		a.session.Configure(a.server)
	}
	a.onlyToList = a.onlyToList && a.lazy()
	a.buildCatalogue()
	a.step(input{kind: onSettings}, untilDone)
	reply(a.rt.board.statusOf(a.entry), nil)
}

// startsWithNewSettings reports whether a server that does not run gets a fresh
// start because our own settings have changed from those of old. A longer start
// timeout or another restart policy may be just what it lacked.
func (a *actor) startsWithNewSettings(old config.Server) bool {
	switch a.life.state {
	case commands.Connected, commands.NeedsAuth, commands.Disabled:
		return false
	case commands.Idle:
		return !a.lazy() && (old.Lazy || a.server.Timeouts.Idle == 0)
	default:
		return !a.life.attempting
	}
}

// drain retires the actor once it has no job that can still be run.
func (a *actor) drain() {
	a.draining = true
	a.pump()
}

// retire stops the server for good. The loop ends when the mail is read.
func (a *actor) retire(hangUp patience, cause error) {
	if a.retired {
		return
	}
	a.retired = true
	a.mail.close()
	a.credentials.abort()
	a.step(input{kind: onPark, state: commands.Stopped, err: cause}, hangUp)
}

// grace is how long a command that stops a server lets its calls finish.
func (a *actor) grace() patience { return patience(a.server.Timeouts.Stop) }
