package supervisor

import (
	"context"
	"fmt"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// message is an actor's mail: a *job, or one of the types in this file.
type message interface {
	// abandon answers the command that waits on the message, if there is one,
	// because the actor will not.
	abandon(err error)
}

// order is part of each message that has a reply.
type order struct{ reply *reply }

func (o order) abandon(err error) { o.reply.send(commands.Status{}, err) }

// notice is part of each message that has none.
type notice struct{}

func (notice) abandon(error) {}

// What the host wants.
type (
	startMsg   struct{ order }
	restartMsg struct{ order }
	enableMsg  struct{ order }
	disableMsg struct{ order }
	// reconfigureMsg brings a changed entry.
	reconfigureMsg struct {
		order
		written    *config.Server
		server     config.Server // written, for the actor's user
		generation int
		// keepsServer says that the change is only to what the actor's variant overrides.
		keepsServer bool
	}
	authenticateMsg struct {
		order
		cmd *commands.Authenticate
	}
	logoutMsg struct {
		order
		cmd *commands.Logout
	}
	// unsubscribeMsg takes back subscriptions, which it counts by URI.
	unsubscribeMsg struct {
		order
		ctx  context.Context
		uris map[string]int
	}
	// adoptSubscriptionsMsg brings those of a session that has come from another row.
	adoptSubscriptionsMsg struct {
		notice
		uris map[string]int
	}
	retireMsg struct {
		notice
		ending
	}
	rootsChangedMsg struct {
		notice
		// onlyIfMissed says that they have only become known, which is news to a server that did not wait for them.
		onlyIfMissed bool
	}
	shutdownMsg struct{ notice }
	closeMsg    struct{ notice }
)

// What the actor's timer, jobs and background work tell it.
type (
	alarmMsg        struct{ notice }
	jobEndedMsg     struct{ notice }
	jobCancelledMsg struct {
		notice
		job *job
	}
	storeCheckedMsg struct {
		notice
		newToken bool
	}
	loginChangedMsg struct{ order }
	// siblingLoginMsg says that another actor of the same user has changed their login.
	siblingLoginMsg struct{ notice }
	// subscriptionsAddedMsg says that subscriptions were adopted, and made on peer if that is set.
	subscriptionsAddedMsg struct {
		notice
		peer *client.Session
	}
)

// report is a message from an attempt.
type report interface {
	message
	sender() *attempt
}

// from is part of each report.
type from struct {
	notice
	attempt *attempt
}

func (f from) sender() *attempt { return f.attempt }

// What an attempt reports.
type (
	// cachedMsg brings what the cache has, while the attempt goes on.
	cachedMsg struct {
		from
		offer offer
	}
	// otherLoginMsg says that the known offer was made to a login that is gone.
	otherLoginMsg struct{ from }
	// freshInCacheMsg ends an attempt that was only to list.
	freshInCacheMsg struct{ from }
	connectedMsg    struct {
		from
		peer  *client.Session
		offer offer
	}
	relistedMsg struct {
		from
		offer offer
	}
	// endedMsg says that the attempt has failed, or that its connection is lost.
	endedMsg struct {
		from
		err error
		// foreignOffer says that the known offer may have been made to other credentials.
		foreignOffer bool
	}
)

// stoppedMsg says that an old attempt no longer stands in the way of the next.
// With no attempt, it says so of the actor's predecessor.
type stoppedMsg struct {
	notice
	attempt *attempt
}

// receive acts on one message.
func (a *actor) receive(m message) {
	if j, ok := m.(*job); ok {
		a.accept(j)
		return
	}
	if r, ok := m.(report); ok && r.sender() != a.attempt {
		return // it has been hung up since
	}
	switch m := m.(type) {
	case startMsg:
		a.boot(m.reply, stop{noLimit, commands.EndedByHost})
	case restartMsg:
		a.reconnect(m.reply, stop{a.stopTimeout(), commands.EndedByRestart})
	case enableMsg:
		a.enable(m.reply)
	case disableMsg:
		a.disable(m.reply)
	case reconfigureMsg:
		a.reconfigure(m)
	case authenticateMsg:
		a.authenticate(m)
	case logoutMsg:
		a.logout(m)
	case unsubscribeMsg:
		a.unsubscribe(m)
	case adoptSubscriptionsMsg:
		a.adoptSubscriptions(m)
	case redeclareMsg:
		a.redeclare(m)
	case listMsg:
		a.list(m.reply)
	case retireMsg:
		a.retire(m.ending)
	case rootsChangedMsg:
		a.rootsChanged(m)
	case shutdownMsg:
		a.step(lifecycle.Event{Kind: lifecycle.Drain})
	case closeMsg:
		a.stopAndStep(stop{0, commands.EndedByHost}, lifecycle.Event{Kind: lifecycle.Retire, Err: commands.ErrClosed})

	case alarmMsg:
		a.step(lifecycle.Event{Kind: lifecycle.Tick})
	case measuredMsg:
		a.measured(m.attempt)
	case jobEndedMsg:
		a.runWaiting()
	case jobCancelledMsg:
		a.dropCancelled(m.job)
	case storeCheckedMsg:
		a.storeChecked(m.newToken)
	case loginChangedMsg:
		a.loginChanged(m.reply)
	case siblingLoginMsg:
		a.siblingLoginChanged()
	case subscriptionsAddedMsg:
		a.subscriptionsAdded(m.peer)

	case cachedMsg:
		a.cached(m.offer)
	case otherLoginMsg:
		a.offer = offer{}
		a.publish(a.life.State)
	case freshInCacheMsg:
		a.step(lifecycle.Event{Kind: lifecycle.FreshInCache})
	case connectedMsg:
		a.connected(m)
	case relistedMsg:
		a.adopt(m.offer)
		a.publish(a.life.State)
	case endedMsg:
		a.ended(m)
	case stoppedMsg:
		a.stopped(m.attempt)
	default:
		panic(fmt.Sprintf("an actor cannot read a %T", m))
	}
}
