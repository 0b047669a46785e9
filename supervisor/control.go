package supervisor

import (
	"cmp"
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
	"github.com/mcpvisor/mcpvisor/transport"
)

// What an actor does when the host changes its server.

// configure takes an entry as it is written, and as it is for the actor's user.
func (a *actor) configure(written, resolved config.Server) {
	a.written, a.server = &written, resolved
	a.perUser = written.PerUser()
	a.ownFolders = ownFolders(a.row.variant.applyTo(written), resolved)
	a.load.configure(a.server)
}

// boot takes the server to the state that its entry asks for.
func (a *actor) boot(r *reply, how stop) {
	if a.server.Disabled {
		a.interrupt(commands.ErrDisabled)
		a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.Park, State: commands.Disabled})
		a.afterStop.add(r)
		a.replyIfStopped()
		return
	}
	a.afterAttempt.add(r)
	if err := a.server.Validate(); err != nil {
		hopeless := fmt.Errorf("%w: %w", transport.ErrHopeless, err)
		a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.Park, State: commands.Failed, Err: hopeless})
		return
	}

	switch {
	case !a.lazy():
		a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.Start})
	case a.row.first && a.rt.cache.wants(a.server):
		// The attempt ends once the tools are known, from the cache or from the
		// server. No model calls tools that are not listed.
		a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.StartToList})
	default:
		a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.Park, State: commands.Idle})
	}
}

// lazy reports whether the server is to start only when it is called.
func (a *actor) lazy() bool {
	onDemand := !a.row.first || (a.server.Lazy && !a.rt.requires(a.server))
	return onDemand && !a.subscriptions.any()
}

// refuse answers a command that the server's state rules out.
func (a *actor) refuse(r *reply) {
	r.send(a.rt.board.statusOf(a.row), callerr.NotSent(fmt.Errorf("server %q: %w", a.name, a.refusal())))
}

// reconnect starts the server anew, even a lazy one.
func (a *actor) reconnect(r *reply, how stop) {
	switch {
	case a.life.Retired || a.server.Disabled:
		a.refuse(r)
	case a.server.Validate() != nil:
		a.boot(r, how)
	default:
		a.afterAttempt.add(r)
		a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.Start})
	}
}

func (a *actor) enable(r *reply) {
	switch {
	case a.life.Retired:
		a.refuse(r)
	case a.server.Disabled:
		a.server.Disabled = false
		a.boot(r, stop{0, commands.EndedByHost})
	default:
		r.send(a.rt.board.statusOf(a.row), nil)
	}
}

func (a *actor) disable(r *reply) {
	if a.life.Retired {
		a.refuse(r)
		return
	}
	a.server.Disabled = true
	a.boot(r, stop{a.stopTimeout(), commands.EndedByHost})
}

func (a *actor) retire(why ending) {
	how := stop{a.stopTimeout(), why.reason}
	if why.finishCalls {
		how.limit = noLimit
	}
	a.hasMoved.Store(why.cause == nil)
	if why.cause == nil {
		a.afterListing.send(commands.Status{}, errMoved)
	}
	a.stopAndStep(how, lifecycle.Event{Kind: lifecycle.Retire, Err: cmp.Or(why.cause, errMoved)})
}

// reconfigure applies a changed entry. Our own settings hold at once. For any
// other change the server is started anew, once its calls in flight have ended.
func (a *actor) reconfigure(m reconfigureMsg) {
	if a.life.Retired {
		a.refuse(m.reply)
		return
	}
	old := a.server
	a.configure(*m.written, m.server)
	isAnotherServer := m.generation != a.generation && !m.keepsServer
	a.generation = m.generation
	if isAnotherServer {
		a.offer.live, a.offer.legacy, a.offer.reach = false, false, reachInstance
		a.last.noSessionID, a.last.anonymous = false, false
		a.boot(m.reply, stop{noLimit, commands.EndedByReload})
		return
	}
	if a.startsWithNewSettings(old) {
		a.boot(m.reply, stop{noLimit, commands.EndedByReload})
		return
	}
	if a.peer != nil {
		a.peer.Configure(a.server)
	}
	a.step(lifecycle.Event{Kind: lifecycle.SettingsChanged})
	m.reply.send(a.rt.board.statusOf(a.row), nil)
}

// startsWithNewSettings reports whether a server that does not run gets a fresh
// start because our own settings have changed from those of old. A longer start
// timeout or another restart policy may be just what it lacked.
func (a *actor) startsWithNewSettings(old config.Server) bool {
	switch a.life.State {
	case commands.Connected, commands.NeedsAuth, commands.Disabled:
		return false
	case commands.Idle:
		return !a.lazy() && (old.Lazy || a.server.Timeouts.Idle == 0)
	default:
		return !a.life.Attempting
	}
}
