package gateway

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/gateway/internal/login"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

const (
	// loginNewsEvery is how often the store is read for logins that have begun or ended.
	loginNewsEvery = time.Second
	// loginSweepEvery is how often it is cleared of those that have expired.
	loginSweepEvery = time.Minute
)

// followStore tells clients of their users' logins, on whichever replica, and
// clears away those that have expired. It returns when life ends.
func (l *logins) followStore(life context.Context) {
	changes := l.pending.Changes()
	news, sweeps := time.Tick(loginNewsEvery), time.Tick(loginSweepEvery)
	for {
		select {
		case <-life.Done():
			return
		case <-news:
			l.passOnNews(life, changes)
		case <-sweeps:
			l.sweep(life)
		}
	}
}

// passOnNews leaves the store alone unless somebody could have news.
func (l *logins) passOnNews(ctx context.Context, changes *login.Changes) {
	if !l.areOffered() || len(l.listeners.all()) == 0 || !slices.ContainsFunc(l.rt.Statuses(), isHosted) {
		return
	}
	l.tellClientsIf(changes.Next(ctx).Has)
}

func (l *logins) sweep(ctx context.Context) {
	if !l.areOffered() {
		return
	}
	if err := l.pending.Sweep(ctx); err != nil && ctx.Err() == nil {
		l.log.Warn("expired logins could not be cleared away", zap.Error(err))
	}
}

// tellClients tells a user's clients that their tools have changed.
func (l *logins) tellClients(user string) {
	l.tellClientsIf(func(other string) bool { return other == user })
}

func (l *logins) tellClientsIf(concerns func(user string) bool) {
	for _, listener := range l.listeners.all() {
		if concerns(listener.caller().User) {
			listener.listsChanged(wire.ToolsChanged)
		}
	}
}
