package login

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
)

const (
	// Life is the longest that a login is open, as in the runtime.
	Life = 10 * time.Minute
	// lease is how long a login outlasts its replica. It is renewed when a third of it has passed.
	lease = 15 * time.Second
	// doneLife outlasts the 30 s in which a runtime finds a new token by itself.
	doneLife = time.Minute
	// finishWait bounds the last write, which is made even as the gateway closes.
	finishWait = 2 * time.Second
	// maxURL bounds the page's address, which an issuer's metadata can make as long as it likes.
	maxURL = 8 << 10
)

// attempt is a login that this replica runs. It is that login's OAuth handler.
type attempt struct {
	shard       *shard
	id, replica string
	request     Request
	log         *zap.Logger
	hadPage     atomic.Bool
}

var _ oauth.Confirmer = (*attempt)(nil)

func newAttempt(s *shard, e *entry, req Request, log *zap.Logger) *attempt {
	return &attempt{shard: s, id: e.ID, replica: e.Replica, request: req, log: log}
}

// run returns when the login has ended, and the store says so.
func (a *attempt) run(life context.Context) {
	ctx, cancel := context.WithTimeout(life, Life)
	var holding sync.WaitGroup
	holding.Go(func() {
		a.holdLease(ctx)
		cancel()
	})
	err := a.request.Authenticate(ctx, a)
	if err != nil && !a.hadPage.Load() && a.request.Fallback != nil && ctx.Err() == nil {
		err = a.request.Fallback(ctx, a)
	}
	cancel()
	holding.Wait()

	who := []zap.Field{zap.String("caller", a.request.User), zap.String("server", a.request.Server)}
	if err == nil {
		a.log.Info("a user has logged in", who...)
	} else {
		a.log.Warn("a login did not succeed", append(who, zap.Error(err))...)
	}
	if err := a.finish(life, err == nil); err != nil {
		a.log.Warn("the end of a login could not be stored", append(who, zap.Error(err))...)
	}
}

// holdLease returns when ctx ends, or the login is gone from the store.
func (a *attempt) holdLease(ctx context.Context) {
	for ctx.Err() == nil {
		r, err := a.shard.poll(ctx)
		if err != nil {
			continue // Fetch or Confirm meets the same error, and ends the login with it.
		}
		e := r.withID(a.id)
		if e == nil {
			return
		}
		if time.Until(e.Expires) < lease*2/3 {
			_ = a.shard.update(ctx, a.renewLeases) // The next round tries again.
		}
	}
}

// renewLeases renews all of this replica's leases in the record, so that one write serves them all.
func (a *attempt) renewLeases(r *record) error {
	for _, e := range r.Logins {
		if e.Replica == a.replica {
			e.Expires = time.Now().Add(lease)
		}
	}
	return nil
}

func (a *attempt) finish(life context.Context, succeeded bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(life), finishWait)
	defer cancel()
	return a.shard.update(ctx, func(r *record) error {
		e := r.withID(a.id)
		if e != nil && succeeded {
			*e = entry{ID: e.ID, User: e.User, Server: e.Server, Expires: time.Now().Add(doneLife), Done: true}
		} else {
			r.remove(e)
		}
		return nil
	})
}

// Grant implements [commands.OAuthHandler].
func (a *attempt) Grant(string) commands.OAuthGrant {
	return commands.OAuthGrant{RedirectURL: a.request.RedirectURL, Fetch: a.fetch}
}

// fetch puts the page's URL in the store, and waits there for the redirect.
func (a *attempt) fetch(ctx context.Context, visit commands.OAuthLogin) (url.Values, error) {
	a.hadPage.Store(true)
	if len(visit.URL) > maxURL {
		return nil, fmt.Errorf("the login's URL is longer than %d bytes", maxURL)
	}
	page, err := url.Parse(visit.URL)
	if err != nil {
		return nil, err
	}
	// The redirect brings only the state, so that must lead any replica to the login.
	// The runtime's own state stays here, and is put back for it to check.
	query := page.Query()
	ownState := query.Get("state")
	query.Set("state", formatState(a.shard.number, a.id))
	page.RawQuery = query.Encode()

	err = a.shard.update(ctx, func(r *record) error {
		e := r.withID(a.id)
		if e == nil {
			return ErrEnded
		}
		e.URL = page.String()
		return nil
	})
	if err != nil {
		return nil, err
	}
	e, err := a.shard.await(ctx, a.id, (*entry).hasRedirect)
	if err != nil {
		return nil, err
	}
	return url.Values{"state": {ownState}, "code": {e.Redirect.Code}, "iss": {e.Redirect.Issuer}, "error": {e.Redirect.Error}}, nil
}

// Confirm implements [oauth.Confirmer]. It waits until the user has passed the code back.
func (a *attempt) Confirm(ctx context.Context, _ string) error {
	_, err := a.shard.await(ctx, a.id, func(e *entry) bool { return e.Confirmed })
	return err
}
