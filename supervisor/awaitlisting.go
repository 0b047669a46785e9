package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/backoff"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// How a session waits for a server's listing, which may come from the cache long before a connection.

// cacheReadWait is how long a server that is known to be slow is still waited for, since its listing may be cached.
const cacheReadWait = 100 * time.Millisecond

// roomWait is how often a listing asks again for an instance.
const roomWait = 20 * time.Millisecond

var errSlowToList = fmt.Errorf("%w: it has not listed in time", commands.ErrUnavailable)

// AwaitListing implements [bridge.View].
func (v bridgeView) AwaitListing(ctx context.Context, server string, maxWait time.Duration) error {
	entries, err := v.rt.board.named([]string{server})
	if err != nil {
		return err
	}
	e := entries[0]
	need := v.rt.board.needOfListing(v.owner, e)
	if !need.unlisted {
		return nil
	}
	wasSlow := e.slow.Load() || v.rt.cache.wasSlow(*need.server)
	giveUp := need.since.Add(maxWait)
	if wasSlow {
		giveUp = need.since.Add(min(maxWait, cacheReadWait))
	}
	wait, cancel := context.WithDeadline(ctx, giveUp)
	defer cancel()
	err = v.list(wait, e)
	if err == nil || wait.Err() == nil || ctx.Err() != nil {
		return err
	}
	if !wasSlow {
		e.slow.Store(true)
		v.rt.cache.noteSlow(*need.server)
	}
	return fmt.Errorf("server %q: %w", server, errSlowToList)
}

// listingNeed says whether a session lacks a server's listing that a first attempt could still bring.
type listingNeed struct {
	unlisted bool
	server   *config.Server
	since    time.Time // when that attempt began, or now
}

func (b *board) needOfListing(owner commands.Owner, e *entry) listingNeed {
	b.mu.RLock()
	defer b.mu.RUnlock()
	s := b.findSession(owner)
	need := listingNeed{unlisted: e.isYetToList(s), server: e.server, since: time.Now()}
	if !need.unlisted {
		return need
	}
	r := e.rowFor(s)
	if r == nil {
		r = e.spareRowFor(s) // it goes on starting, for this session
	}
	if r != nil && (r.status.State == commands.Starting || r.status.State == commands.Restarting) {
		need.since = r.status.Since
	}
	return need
}

// IsYetToList implements [bridge.View].
func (v bridgeView) IsYetToList(server string) bool {
	b := v.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	e := b.entries[server]
	return e != nil && e.isYetToList(b.findSession(v.owner))
}

// isYetToList reports whether a session lacks a listing that is worth waiting for. The caller holds the lock.
func (e *entry) isYetToList(s *session) bool {
	if e.offerFor(s).listing != nil {
		return false
	}
	if r := e.rowFor(s); r != nil {
		return r.mayStillList()
	}
	return e.statusWithoutRow(s).State == commands.Idle
}

// mayStillList reports whether a row's server is idle, or has neither connected nor failed since it was last
// asked to start. That includes a restart for another client or login, which drops the listing. The caller holds the lock.
func (r *row) mayStillList() bool {
	state := r.status.State
	restartsWithoutFault := r.isOutdated() || (state == commands.Restarting && r.status.Cause == nil)
	return state == commands.Idle || state == commands.Starting || restartsWithoutFault
}

// listMsg asks for the listing of an owner's row. The manager finds that, and passes the message on.
type listMsg struct {
	order
	owner commands.Owner
	entry *entry
	wait  *listWait
}

// listWait is what the manager remembers of one wait for a listing, which may ask several times.
type listWait struct {
	// binding is the one that the wait last went through, or nil at first. If it has ended, so has its
	// session, and asking again would open that session anew and start an instance that nobody ends.
	binding *binding
}

// list returns when the view's row of e has a listing, or has failed. The server goes on starting after ctx has ended.
func (v *View) list(ctx context.Context, e *entry) error {
	wait := &listWait{}
	for {
		err := v.ask(ctx, func(o order) message { return listMsg{o, v.owner, e, wait} })
		if errors.Is(err, errMoved) && ctx.Err() == nil {
			continue // the view has another row now
		}
		// At the limit of instances, those that were started only to list soon make room.
		if !v.rt.onDemand || !errors.Is(err, commands.ErrBusy) || !v.rt.board.isListing(e) || !backoff.Sleep(ctx, roomWait) {
			return err
		}
	}
}

func (b *board) isListing(e *entry) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.ContainsFunc(e.rows, func(r *row) bool { return r.actor.load.admitted.Load() == 0 && r.mayStillList() })
}

// ask sends the manager a message that is no command, and waits for its reply.
func (v *View) ask(ctx context.Context, withOrder func(order) message) error {
	if v.err != nil {
		return callerr.NotSent(v.err)
	}
	outcome := make(chan error, 1)
	answer := newReply(func(_ commands.Status, err error) { outcome <- err })
	if !v.rt.manager.mail.Put(withOrder(order{answer})) {
		return callerr.NotSent(commands.ErrClosed)
	}
	select {
	case err := <-outcome:
		if err != nil && !errors.Is(err, commands.ErrNotSent) {
			err = callerr.NotSent(err)
		}
		return err
	case <-ctx.Done():
		return callerr.NotSent(ctx.Err())
	}
}

func (m *manager) list(msg listMsg) {
	var err error
	m.change(func(b *board) { err = m.passOnList(msg) })
	if errors.Is(err, errLoginUnknown) { // the session would be a guest of a connection that has listed
		msg.reply.send(commands.Status{}, nil)
	} else if err != nil {
		msg.abandon(err)
	}
}

func (m *manager) passOnList(msg listMsg) error {
	switch {
	case m.closing.Err() != nil:
		return commands.ErrClosed
	case !m.board.has(msg.entry):
		return commands.ErrUnknownServer
	case msg.wait.binding != nil && msg.wait.binding.ended:
		return errAfterSession
	}
	bd, err := m.bindingFor(m.board.openSession(msg.owner), msg.entry)
	if err != nil {
		return err
	}
	msg.wait.binding = bd
	a := bd.row.actor
	if a.load.awaitingPerson.Load() >= maxUnanswered {
		return commands.ErrBusy
	}
	m.sendLater(a, listMsg{order: order{a.load.holdUntil(msg.reply)}})
	return nil
}

func (a *actor) list(r *reply) {
	switch {
	case a.life.State == commands.Idle:
		a.afterListing.add(r)
		start := lifecycle.Start
		if (a.server.Lazy || a.rt.onDemand) && a.rt.cache.wants(a.server) {
			start = lifecycle.StartToList
		}
		a.stopAndStep(stop{noLimit, commands.EndedByHost}, lifecycle.Event{Kind: start})
	case a.offer.listing != nil:
		r.send(commands.Status{}, nil)
	case a.life.Attempting:
		a.afterListing.add(r)
	default:
		a.refuse(r)
	}
}
