package supervisor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
)

// credentials holds a server's authorizer, and so its tokens, across connections.
type credentials struct {
	mu         sync.Mutex
	url        string
	client     config.OAuth
	authorizer *oauth.Authorizer

	// Logins end with this context. Only the actor's goroutine touches these two.
	logins context.Context
	cancel context.CancelFunc
}

func (c *credentials) abort() {
	if c.cancel != nil {
		c.cancel()
	}
}

// authorizer returns the authorizer for a prepared entry.
func (a *actor) authorizer(server config.Server) *oauth.Authorizer {
	c, rt := &a.credentials, a.rt
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.authorizer == nil || c.url != server.URL || !reflect.DeepEqual(c.client, server.OAuth) {
		c.url, c.client = server.URL, server.OAuth
		c.authorizer = oauth.New(oauth.Options{
			Server: server, Handler: rt.oauth, Store: rt.tokens, Namespace: rt.namespace,
			HTTPClient: rt.http, ClientName: rt.info.Name, Logger: a.log, Secret: a.masker.Add,
			Ask: func(e *commands.Elicitation) {
				go func() {
					if guard.Run(a.log, "the elicitation handler", func() { rt.ask(e) }) != nil {
						e.Cancel()
					}
				}()
			},
		})
	}
	return c.authorizer
}

func (a *actor) authenticate(c *commands.Authenticate, reply statusReply) {
	a.changeLogin(c.Context(), reply, func(ctx context.Context, auth *oauth.Authorizer) error {
		handler := c.Handler
		if handler == nil && c.Token == nil {
			handler = a.rt.oauth
		}
		return auth.Login(ctx, handler, c.Token)
	})
}

func (a *actor) logout(c *commands.Logout, reply statusReply) {
	// That the server needs a login afterwards is the aim, not a failure.
	loggedOut := func(status commands.Status, err error) {
		if errors.Is(err, commands.ErrNeedsAuth) {
			err = nil
		}
		reply(status, err)
	}
	a.changeLogin(c.Context(), loggedOut, func(ctx context.Context, auth *oauth.Authorizer) error { return auth.Logout(ctx) })
}

// changeLogin runs change beside the actor, since it may wait for a person, and
// then connects afresh: the server may list other tools for another identity.
func (a *actor) changeLogin(ctx context.Context, reply statusReply, change func(context.Context, *oauth.Authorizer) error) {
	if a.refused(reply, true) {
		return
	}
	c, entry := &a.credentials, a.server
	if c.logins == nil {
		c.logins, c.cancel = context.WithCancel(context.Background())
	}
	ctx, cancel := context.WithCancel(ctx)
	retired := c.logins
	stop := context.AfterFunc(retired, cancel)
	a.tasks.Go(func() {
		defer cancel()
		defer stop()
		server, err := a.prepared(ctx, entry)
		if err == nil && server.URL == "" {
			err = errors.New("only a server with a URL has a login")
		}
		if err == nil {
			_, err = guard.Call(ctx, a.log, "the OAuth handler", func() (struct{}, error) {
				return struct{}{}, change(ctx, a.authorizer(server))
			})
		}
		if err == nil && a.post(func() { a.reconnect(reply, untilDone) }) {
			return
		}
		if err == nil || retired.Err() != nil {
			err = a.rt.manager.whyGone()
		}
		reply(a.rt.board.statusOf(a.entry), a.masker.Error(fmt.Errorf("server %q: %w", a.name, err)))
	})
}
