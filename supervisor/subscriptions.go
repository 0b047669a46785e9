package supervisor

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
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

func (s *subscriptions) add(ctx context.Context, session *client.Session, uri string) error {
	select {
	case s.turn <- struct{}{}:
		defer s.unlock()
	case <-ctx.Done():
		return notSent(ctx.Err())
	}
	if s.counts[uri] == 0 {
		if err := session.Subscribe(ctx, uri); err != nil {
			return err
		}
	}
	s.counts[uri]++
	return nil
}

// remove needs no session: a new one simply is not subscribed.
func (s *subscriptions) remove(ctx context.Context, session *client.Session, uri string) {
	s.turn <- struct{}{}
	defer s.unlock()
	if s.counts[uri] > 1 {
		s.counts[uri]--
		return
	}
	if s.counts[uri] == 1 && session != nil {
		_ = session.Unsubscribe(ctx, uri) // at worst some more events come
	}
	delete(s.counts, uri)
}

func (a *actor) unsubscribe(m unsubscribeMsg) {
	session := a.session
	a.startTask(m, func() {
		a.subscriptions.remove(m.cmd.Context(), session, m.cmd.URI)
		m.reply.send(commands.Status{}, nil)
	})
}

// resubscribe restores the subscriptions on a new connection. Their resources
// may have changed meanwhile, so each is reported as updated.
func (a *actor) resubscribe(ctx context.Context, session *client.Session) {
	s := a.subscriptions
	if !s.any() && len(s.turn) == 0 {
		return
	}
	a.startTask(notice{}, func() {
		s.turn <- struct{}{}
		defer s.unlock()
		for uri := range s.counts {
			if err := session.Subscribe(ctx, uri); err != nil {
				a.log.Warn("a subscription could not be restored", zap.Error(a.masker.Error(err)))
				continue
			}
			a.rt.board.announce(commands.Event{Kind: commands.ResourceUpdated, Server: a.name, URI: uri})
		}
	})
}
