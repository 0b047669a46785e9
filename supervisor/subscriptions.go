package supervisor

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/callerr"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// subscriptions counts the host's interest in a server's resources, across
// connections. Its changes talk to the server one at a time, so that a
// subscription and its undoing cannot cross.
type subscriptions struct {
	turn   chan struct{}
	counts map[string]int // by URI; guarded by turn
	size   atomic.Int64
}

func newSubscriptions() *subscriptions {
	return &subscriptions{turn: make(chan struct{}, 1), counts: map[string]int{}}
}

func (s *subscriptions) any() bool { return s.size.Load() > 0 }

func (s *subscriptions) unlock() {
	s.size.Store(int64(len(s.counts)))
	<-s.turn
}

func (s *subscriptions) add(ctx context.Context, peer *client.Session, uri string) error {
	select {
	case s.turn <- struct{}{}:
		defer s.unlock()
	case <-ctx.Done():
		return callerr.NotSent(ctx.Err())
	}
	if s.counts[uri] == 0 {
		if err := peer.Subscribe(ctx, uri); err != nil {
			return err
		}
	}
	s.counts[uri]++
	return nil
}

// remove takes back count subscriptions. peer may be nil, since the next connection starts with none.
func (s *subscriptions) remove(ctx context.Context, peer *client.Session, uri string, count int) {
	s.turn <- struct{}{}
	defer s.unlock()
	if s.counts[uri] > count {
		s.counts[uri] -= count
		return
	}
	if s.counts[uri] > 0 && peer != nil {
		_ = peer.Unsubscribe(ctx, uri) // at worst some more events come
	}
	delete(s.counts, uri)
}

// subscribe is the work of a job. It notes the subscription as its session's.
func (j *job) subscribe(ctx context.Context, peer *client.Session, uri string) error {
	a, bd := j.actor, j.binding
	if err := a.subscriptions.add(ctx, peer, uri); err != nil {
		return err
	}
	if !a.rt.board.noteSubscription(bd, a.row, uri) {
		a.subscriptions.remove(ctx, peer, uri, 1)
		return callerr.NotSent(errMoved)
	}
	return nil
}

// noteSubscription reports false if the session has left the row meanwhile.
func (b *board) noteSubscription(bd *binding, r *row, uri string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bd.row != r {
		return false
	}
	if bd.subscribed == nil {
		bd.subscribed = map[string]int{}
	}
	bd.subscribed[uri]++
	return true
}

// unsubscribe takes back only what the command's own session has subscribed to.
func (m *manager) unsubscribe(c *commands.Unsubscribe, owner commands.Owner) {
	answer := answerer(m, &c.Future)
	all := newJoin(func(_ commands.Status, err error) { answer(struct{}{}, err) })
	defer all.close()
	m.change(func(b *board) {
		bd := b.findSession(owner).bindings[c.Server]
		if bd == nil || bd.subscribed[c.URI] == 0 {
			return
		}
		bd.subscribed[c.URI]--
		if bd.subscribed[c.URI] == 0 {
			delete(bd.subscribed, c.URI)
		}
		if bd.row != nil {
			m.sendLater(bd.row.actor, unsubscribeMsg{order{all.add()}, c.Context(), map[string]int{c.URI: 1}})
		}
	})
}

func (a *actor) unsubscribe(m unsubscribeMsg) {
	peer := a.peer
	a.inBackground(m, func() {
		for uri, count := range m.uris {
			a.subscriptions.remove(m.ctx, peer, uri, count)
		}
		m.reply.send(commands.Status{}, nil)
	})
}

func (a *actor) adoptSubscriptions(m adoptSubscriptionsMsg) {
	s, peer := a.subscriptions, a.peer
	a.inBackground(m, func() {
		s.turn <- struct{}{}
		defer a.send(subscriptionsAddedMsg{peer: peer})
		defer s.unlock()
		for uri, count := range m.uris {
			if s.counts[uri] == 0 && peer != nil {
				a.restore(a.rt.manager.closing, peer, uri)
			}
			s.counts[uri] += count
		}
	})
}

// subscriptionsAdded gets a connection for adopted subscriptions, and makes them there unless peer has them.
func (a *actor) subscriptionsAdded(peer *client.Session) {
	if a.peer == nil {
		a.step(lifecycle.Event{Kind: lifecycle.CallWaits})
	} else if a.peer != peer {
		a.resubscribe(a.attempt.ctx, a.peer)
	}
}

// resubscribe restores the subscriptions on a new connection.
func (a *actor) resubscribe(ctx context.Context, peer *client.Session) {
	s := a.subscriptions
	if !s.any() && len(s.turn) == 0 {
		return
	}
	a.inBackground(notice{}, func() {
		s.turn <- struct{}{}
		defer s.unlock()
		for uri := range s.counts {
			a.restore(ctx, peer, uri)
		}
	})
}

// restore subscribes again. The resource may have changed meanwhile, so it is reported as updated.
func (a *actorCore) restore(ctx context.Context, peer *client.Session, uri string) {
	if err := peer.Subscribe(ctx, uri); err != nil {
		a.log.Warn("a subscription could not be restored", zap.Error(a.masker.Error(err)))
		return
	}
	a.rt.board.announceFrom(a.row, commands.Event{Kind: commands.ResourceUpdated, Server: a.name, URI: uri})
}
