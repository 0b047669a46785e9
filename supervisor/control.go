package supervisor

import (
	"fmt"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
	"github.com/mcpvisor/mcpvisor/transport"
)

// What an actor does when the host changes its server.

func (a *actor) configure(server config.Server) {
	a.server = server.WithDefaults()
	a.load.configure(a.server)
}

// boot takes the server to the state that its entry asks for.
func (a *actor) boot(r *reply, limit drainTimeout) {
	if a.server.Disabled {
		a.interrupt(commands.ErrDisabled)
		a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.Park, State: commands.Disabled})
		a.afterStop.add(r)
		a.replyIfStopped()
		return
	}
	a.afterAttempt.add(r)
	if err := a.server.Validate(); err != nil {
		hopeless := fmt.Errorf("%w: %w", transport.ErrHopeless, err)
		a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.Park, State: commands.Failed, Err: hopeless})
		return
	}

	a.offer.buildCatalogue(a.server)
	switch {
	case !a.lazy():
		a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.Start})
	case a.rt.cache.wants(a.server):
		// The attempt ends once the tools are known, from the cache or from the
		// server. No model calls tools that are not listed.
		a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.StartToList})
	default:
		a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.Park, State: commands.Idle})
	}
}

// lazy reports whether the server is to start only when it is called.
func (a *actor) lazy() bool {
	return a.server.Lazy && !a.rt.requires(a.server) && !a.subscriptions.any()
}

// refuse answers a command that the server's state rules out.
func (a *actor) refuse(r *reply) {
	r.send(a.rt.board.statusOf(a.row), notSent(fmt.Errorf("server %q: %w", a.name, a.refusal())))
}

// reconnect starts the server anew, even a lazy one.
func (a *actor) reconnect(r *reply, limit drainTimeout) {
	switch {
	case a.life.Retired || a.server.Disabled:
		a.refuse(r)
	case a.server.Validate() != nil:
		a.boot(r, limit)
	default:
		a.afterAttempt.add(r)
		a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.Start})
	}
}

func (a *actor) enable(r *reply) {
	switch {
	case a.life.Retired:
		a.refuse(r)
	case a.server.Disabled:
		a.server.Disabled = false
		a.boot(r, 0)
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
	a.boot(r, a.stopTimeout())
}

func (a *actor) remove(m removeMsg) {
	limit := a.stopTimeout()
	if m.finishCalls {
		limit = noLimit
	}
	a.afterEnd.add(m.reply)
	a.stepWithin(limit, lifecycle.Event{Kind: lifecycle.Retire, Err: errRemoved})
}

func (a *actor) rootsChanged() {
	if a.session != nil {
		a.session.RootsChanged()
	}
}

// reconfigure applies a changed entry. Our own settings hold at once. For any
// other change the server is started anew, once its calls in flight have ended.
func (a *actor) reconfigure(m reconfigureMsg) {
	if a.life.Retired {
		a.refuse(m.reply)
		return
	}
	old := a.server
	if !m.switched {
		m.server.Disabled = old.Disabled
	}
	a.configure(m.server)
	if !sameServer(old, a.server) {
		a.offer.live, a.offer.legacy, a.offer.transport = false, false, ""
		a.boot(m.reply, noLimit)
		return
	}
	if a.startsWithNewSettings(old) {
		a.boot(m.reply, noLimit)
		return
	}
	if a.session != nil {
		a.session.Configure(a.server)
	}
	a.offer.buildCatalogue(a.server)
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
