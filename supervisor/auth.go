package supervisor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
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
	if a.refused(reply, true) {
		return
	}
	a.changeLogin(c.Context(), reply, reply, func(ctx context.Context, server config.Server) error {
		for name, value := range server.Headers {
			if strings.EqualFold(name, "Authorization") && value != "" {
				return errors.New("the entry has its own Authorization header: remove it to log in with OAuth")
			}
		}
		return a.authorizer(server).Login(ctx, c.Handler, c.Token)
	})
}

func (a *actor) logout(c *commands.Logout, reply statusReply) {
	if a.refused(reply, false) {
		return
	}
	// The tokens are gone, whether the server then needs a login, is down or is disabled.
	loggedOut := func(status commands.Status, _ error) { reply(status, nil) }
	a.changeLogin(c.Context(), reply, loggedOut, func(ctx context.Context, server config.Server) error {
		return a.authorizer(server).Logout(ctx)
	})
}

// changeLogin runs change beside the actor, since it may wait for a person, and
// then connects afresh: the server may list other tools for another identity.
// Either failed gets the error of change, or changed the outcome of connecting.
func (a *actor) changeLogin(ctx context.Context, failed, changed statusReply, change func(context.Context, config.Server) error) {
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
			err = change(ctx, server)
		}
		if err == nil && a.post(func() { a.reconnect(changed, untilDone) }) {
			return
		}
		if err == nil || retired.Err() != nil {
			err = a.rt.manager.whyGone()
		}
		failed(a.rt.board.statusOf(a.entry), a.masker.Error(fmt.Errorf("server %q: %w", a.name, err)))
	})
}
