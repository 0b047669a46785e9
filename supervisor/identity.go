package supervisor

import (
	"context"
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/transport"
)

// identity is who a server takes us for. It may list other tools for each, so a
// listing is served only to the identity that fetched it.
type identity struct {
	// entry is a digest of the prepared entry and the host's headers, and so of
	// the credentials in them. It is "" if they are not known.
	entry string
	// login names the OAuth login, or is "".
	login string
	// migrated says that the login comes from version 1 of the token store.
	migrated bool
}

// identify returns the identity that requests with a prepared entry have now. It
// asks the host's hook and the token store, so it must not run on the actor.
func (a *actor) identify(ctx context.Context, server config.Server) (identity, error) {
	var id identity
	var err error
	if server.URL != "" {
		id.login, id.migrated, err = a.authorizer(ctx, server).LoginID(ctx)
	}
	if err != nil {
		return identity{}, err
	}
	headers, err := a.hostHeaders(ctx, server)
	if err != nil {
		return identity{}, err
	}
	id.entry = a.rt.cache.key(server, headers).digest()
	return id, nil
}

// hostHeaders returns what the host adds to the runtime's own requests. Only
// the cache needs to know, since it alone is shared with other runtimes.
func (a *actor) hostHeaders(ctx context.Context, server config.Server) (http.Header, error) {
	if a.rt.headers == nil || server.URL == "" || !a.rt.cache.wants(server) {
		return nil, nil
	}
	return guard.Call(ctx, a.log, "WithHeaders", func() (http.Header, error) {
		header, err := a.rt.headers(ctx, a.name)
		a.masker.AddHeaders(header)
		return header.Clone(), err
	})
}

// recall finds out whose attempt this is, and has the actor list what is known
// for that identity. It reports whether the cache has a fresh listing.
func (l *link) recall(ctx context.Context) (fresh bool) {
	a := l.actor
	id, err := a.identify(ctx, l.prepared)
	if err != nil {
		a.log.Debug("the cache is passed over", zap.Error(a.masker.Error(err)))
		return false // the attempt meets the same error, and reports it
	}
	l.identity = id
	if id == l.known.fetchedBy && !l.onlyToList {
		return false
	}

	cached, fresh := a.rt.cache.load(l.prepared, id)
	switch {
	case id == l.known.fetchedBy: // what is known is at least as new
	case cached != nil:
		l.known = *cached
		l.report(func(a *actor) { a.recalled(*cached) })
	case id.login != l.known.fetchedBy.login:
		l.known = knowledge{}
		l.report(func(a *actor) {
			a.forgetListing()
			a.publish(a.life.state)
		})
	}
	return fresh
}

// identityAfterListing looks again, since a request can bring a login about, and
// the host's headers can change at any time.
func (l *link) identityAfterListing() identity {
	ctx, cancel := context.WithTimeout(l.ctx, l.timeout)
	defer cancel()
	id, _ := l.actor.identify(ctx, l.prepared) // after an error it is nobody's, and nothing is cached
	return id
}

// remember writes what the link knows to the cache, unless the identity changed
// while the server was asked: the listing could then be either's.
func (l *link) remember(before identity) {
	after := l.known.fetchedBy
	loggedInMeanwhile := before.login == "" && before.entry == after.entry
	a := l.actor
	if before != after && !loggedInMeanwhile || !a.rt.cache.wants(l.prepared) {
		return
	}
	a.rt.cache.store(l.prepared, l.known, a.masker)

	// A logout that has just cleared the cache did not see this file.
	if authorizer := a.credentials.current(); after.login != "" && authorizer != nil {
		login, _, err := authorizer.LoginID(l.ctx)
		if err == nil && login != after.login {
			a.rt.cache.remove(after.entry)
		}
	}
}

// refusesCredentials reports whether err is a server's refusal of a login, or of an entry's own header.
func refusesCredentials(err error) bool {
	status, ok := errors.AsType[*transport.StatusError](err)
	return ok && status.Code == http.StatusUnauthorized || errors.Is(err, commands.ErrNeedsAuth)
}

// holdsAnothersListing reports whether the known listing may have been fetched
// with other credentials than those of this attempt.
func (l *link) holdsAnothersListing() bool {
	return l.known.fetchedBy != l.identity || l.known.ownerUnknown && l.identity.login == ""
}

// recalled lists what the cache has, while the attempt goes on.
func (a *actor) recalled(cached knowledge) {
	a.adopt(cached)
	a.step(input{kind: onRecalled}, untilDone)
	a.ready()
}

// forgetListing drops all that the server has told an identity that is gone.
func (a *actor) forgetListing() {
	a.adopt(knowledge{})
}
