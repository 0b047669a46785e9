package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/supervisor/internal/lifecycle"
)

// storeWait bounds a look at the token store, whose lock another process may hold.
const storeWait = 30 * time.Second

// checkStore finds out, beside the actor, whether the token store has a new token.
func (a *actor) checkStore() {
	authorizer := a.credentials.current()
	if authorizer == nil {
		return
	}
	a.inBackground(notice{}, func() {
		ctx, cancel := context.WithTimeout(a.credentials.logins, storeWait)
		defer cancel()
		found, _ := guard.Call(ctx, a.log, "the token store", func() (bool, error) { return authorizer.HasNewToken(ctx), nil })
		a.send(storeCheckedMsg{newToken: found})
	})
}

func (a *actor) storeChecked(newToken bool) {
	if newToken {
		a.step(lifecycle.Event{Kind: lifecycle.TokenFound})
	} else {
		a.step(lifecycle.Event{Kind: lifecycle.NoTokenFound})
	}
}

func (a *actor) authenticate(m authenticateMsg) {
	if a.life.Retired || a.server.Disabled {
		a.refuse(m.reply)
		return
	}
	a.credentials.asker.Store(new(commands.OwnerOf(m.cmd.Context())))
	a.changeLogin(m.cmd.Context(), m.order, m.reply, func(ctx context.Context, server config.Server) error {
		for name, value := range server.Headers {
			if strings.EqualFold(name, "Authorization") && value != "" {
				return errors.New("the entry has its own Authorization header: remove it to log in with OAuth")
			}
		}
		return a.credentials.authorizerFor(ctx, server).Login(ctx, m.cmd.Handler, m.cmd.Token)
	})
}

func (a *actor) logout(m logoutMsg) {
	if a.life.Retired {
		a.refuse(m.reply)
		return
	}
	// The tokens are gone, whether the server then needs a login, is down or is disabled.
	loggedOut := newReply(func(status commands.Status, _ error) { m.reply.send(status, nil) })
	a.changeLogin(m.cmd.Context(), m.order, loggedOut, func(ctx context.Context, server config.Server) error {
		authorizer := a.credentials.authorizerFor(ctx, server)
		login, _, _ := authorizer.LoginID(ctx) // Logout reports a store that cannot be read
		headers, _ := a.credentials.headersForCache(ctx, server)
		defer a.rt.cache.forget(a.rt.cache.key(server, a.credentials.user, headers), login)
		return authorizer.Logout(ctx)
	})
}

// changeLogin runs change beside the actor, since it may wait for a person, and
// then connects afresh: the server may list other tools for another identity.
// Either the order gets the error of change, or connected the outcome of connecting.
func (a *actor) changeLogin(ctx context.Context, o order, connected *reply, change func(context.Context, config.Server) error) {
	entry := a.server
	a.inBackground(o, func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(a.credentials.logins, cancel)()

		server, err := a.credentials.prepare(ctx, entry)
		if err == nil && server.URL == "" {
			err = errors.New("only a server with a URL has a login")
		}
		if err == nil {
			err = change(ctx, server)
		}
		if err == nil {
			for _, sibling := range a.rt.board.siblings(a.row) {
				sibling.send(siblingLoginMsg{})
			}
		}
		if err == nil && a.mail.Put(loginChangedMsg{order{connected}}) {
			return
		}
		if err == nil || a.credentials.logins.Err() != nil {
			err = a.rt.manager.whyGone()
		}
		o.reply.send(a.rt.board.statusOf(a.row), a.masker.Error(fmt.Errorf("server %q: %w", a.name, err)))
	})
}

// loginChanged drops all that the server has told an identity that is gone, and connects afresh.
func (a *actor) loginChanged(r *reply) {
	a.offer, a.last.anonymous = offer{}, false
	a.reconnect(r, stop{noLimit, commands.EndedByLogin})
}

func (a *actor) siblingLoginChanged() {
	a.credentials.drop()
	if a.life.State != commands.Idle {
		a.loginChanged(nil)
		return
	}
	a.offer, a.last.anonymous = offer{}, false
	a.publish(a.life.State)
}
