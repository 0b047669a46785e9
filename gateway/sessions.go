package gateway

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/kept"
)

const (
	// endWait bounds the wait for the instances of a session that has ended. They stop in any case.
	endWait = 30 * time.Second
	// maxEnding bounds the sessions that are being ended at once. One sweep can end
	// thousands, and the runtime refuses commands when too many await their reply.
	maxEnding = 1024
)

// sessionHooks makes each of the protocol's sessions a session of the runtime's. It implements [serve.SessionHooks].
type sessionHooks struct {
	views     *views
	listeners *listeners
	clients   *clients
	kept      *kept.Store
	workers   *serve.Workers
	log       *zap.Logger
	ending    chan struct{} // has a value for each session that is being ended
}

func ownerOfSession(session *serve.Session) commands.Owner {
	return ownerOf(serve.Client{Caller: session.Caller(), Session: session})
}

func (h *sessionHooks) Connected(ctx context.Context, session *serve.Session) {
	h.views.inRuntime(ownerOfSession(session)).KeepAlive(ctx)
	if l := h.listeners.of(session); l != nil {
		l.watcher.holdUntil(ctx)
	}
}

// RootsDue asks at once if it can, so that servers learn of a change with no request to bring it.
func (h *sessionHooks) RootsDue(session *serve.Session, changed bool) {
	if !session.Capabilities().Roots {
		return
	}
	v := h.views.of(ownerOfSession(session))
	if changed {
		v.client.roots.markChanged()
	}
	if session.HasStream() && v.client.declared.Load() != nil {
		h.clients.askRoots(session.Context(), v, session.Ask)
	}
}

// Overdue ends the session's subscriptions, which would keep its instances running.
func (h *sessionHooks) Overdue(session *serve.Session) {
	if l := h.listeners.of(session); l != nil {
		h.workers.Go(func() { h.listeners.undo(l, l.dropAllSubscriptions()) })
	}
}

func (h *sessionHooks) Ended(session *serve.Session) {
	h.kept.Forget(kept.Owner(ownerOfSession(session)))
	end := func() {
		h.ending <- struct{}{}
		defer func() { <-h.ending }()
		if l := h.listeners.of(session); l != nil {
			h.listeners.remove(l)
		}
		ctx, cancel := context.WithTimeout(context.Background(), endWait)
		defer cancel()
		if err := h.views.end(ctx, ownerOfSession(session)); err != nil {
			h.log.Debug("a session's instances were not seen to end", zap.Error(err))
		}
	}
	if !h.workers.Go(end) {
		end() // a client on stdio can outlast the gateway
	}
}
