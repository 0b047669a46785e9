package supervisor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const (
	// flushWait bounds the last try to save a token that the store refused.
	flushWait = 2 * time.Second
	// storeWait bounds a look at the token store, whose lock another process may hold.
	storeWait = 30 * time.Second
)

// credentials holds a server's authorizer, and so its tokens, across connections.
type credentials struct {
	mu         sync.Mutex
	url        string
	client     config.OAuth
	authorizer *oauth.Authorizer

	// Logins and looks at the store end with this context. Only the actor's goroutine touches these two.
	logins context.Context
	cancel context.CancelFunc
}

func (c *credentials) abort() {
	if c.cancel != nil {
		c.cancel()
	}
}

// context returns the context that abort ends.
func (c *credentials) context() context.Context {
	if c.logins == nil {
		c.logins, c.cancel = context.WithCancel(context.Background())
	}
	return c.logins
}

// current returns the authorizer of the last attempt or login, or nil.
func (c *credentials) current() *oauth.Authorizer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authorizer
}

// authorizer returns the authorizer for a prepared entry.
func (a *actor) authorizer(ctx context.Context, server config.Server) *oauth.Authorizer {
	c := &a.credentials
	c.mu.Lock()
	old := c.authorizer
	if old == nil || c.url != server.URL || !reflect.DeepEqual(c.client, server.OAuth) {
		c.url, c.client, c.authorizer = server.URL, server.OAuth, a.newAuthorizer(server)
	}
	current := c.authorizer
	c.mu.Unlock()

	if current != old {
		a.flushTokens(ctx, old)
	}
	return current
}

func (a *actor) newAuthorizer(server config.Server) *oauth.Authorizer {
	rt := a.rt
	return oauth.New(oauth.Options{
		Server: server, Handler: rt.oauth, Store: rt.tokens, Namespace: rt.namespace,
		HTTPClient: rt.http, ClientName: rt.info.Name, Logger: a.log, Secret: a.masker.Add,
		SoleEntry: func() bool { return rt.isSoleEntry(server) },
		Ask: func(e *commands.Elicitation) {
			go func() {
				if guard.Run(a.log, "the elicitation handler", func() { rt.ask(e) }) != nil {
					e.Cancel()
				}
			}()
		},
	})
}

// flushTokens saves what an authorizer that is being dropped could not. It may
// be nil. A refresh token that is lost costs a login, so the end of ctx does not stop this.
func (a *actor) flushTokens(ctx context.Context, authorizer *oauth.Authorizer) {
	if authorizer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
	defer cancel()
	_, err := guard.Call(ctx, a.log, "the token store", func() (struct{}, error) { return struct{}{}, authorizer.Flush(ctx) })
	if err != nil {
		a.log.Warn("a token could not be saved, so a new login may be needed", zap.Error(a.masker.Error(err)))
	}
}

// checkStore tells the lifecycle whether the token store has a new token.
func (a *actor) checkStore() {
	authorizer := a.credentials.current()
	if authorizer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(a.credentials.context(), storeWait)
	a.tasks.Go(func() {
		defer cancel()
		found, _ := guard.Call(ctx, a.log, "the token store", func() (bool, error) { return authorizer.HasNewToken(ctx), nil })
		a.post(func() { a.step(input{kind: onStoreChecked, newToken: found}, untilDone) })
	})
}

func (a *actor) authenticate(c *commands.Authenticate, reply statusReply) {
	if a.refused(reply, true) {
		return
	}
	a.changeLogin(c.Context(), reply, reply, func(ctx context.Context, server config.Server) error {
		for name, value := range server.Headers {
			if strings.EqualFold(name, "Authorization") && value != "" {
				return errors.New("the entry has its own Authorization header: remove it to log in with OAuth")
			}
		}
		return a.authorizer(ctx, server).Login(ctx, c.Handler, c.Token)
	})
}

func (a *actor) logout(c *commands.Logout, reply statusReply) {
	if a.refused(reply, false) {
		return
	}
	// The tokens are gone, whether the server then needs a login, is down or is disabled.
	loggedOut := func(status commands.Status, _ error) { reply(status, nil) }
	a.changeLogin(c.Context(), reply, loggedOut, func(ctx context.Context, server config.Server) error {
		authorizer := a.authorizer(ctx, server)
		login, _, _ := authorizer.LoginID(ctx) // Logout reports a store that cannot be read
		headers, _ := a.hostHeaders(ctx, server)
		defer a.rt.cache.forget(a.rt.cache.key(server, headers), login)
		return authorizer.Logout(ctx)
	})
}

// changeLogin runs change beside the actor, since it may wait for a person, and
// then connects afresh: the server may list other tools for another identity.
// Either failed gets the error of change, or changed the outcome of connecting.
func (a *actor) changeLogin(ctx context.Context, failed, changed statusReply, change func(context.Context, config.Server) error) {
	entry, retired := a.server, a.credentials.context()
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(retired, cancel)
	a.tasks.Go(func() {
		defer cancel()
		defer stop()
		server, err := a.prepared(ctx, entry)
		if err == nil && server.URL == "" {
			err = errors.New("only a server with a URL has a login")
		}
		if err == nil {
			err = change(ctx, server)
		}
		connectAfresh := func() {
			a.forgetListing()
			a.reconnect(changed, untilDone)
		}
		if err == nil && a.post(connectAfresh) {
			return
		}
		if err == nil || retired.Err() != nil {
			err = a.rt.manager.whyGone()
		}
		failed(a.rt.board.statusOf(a.entry), a.masker.Error(fmt.Errorf("server %q: %w", a.name, err)))
	})
}
