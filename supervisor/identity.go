package supervisor

import (
	"context"
	"errors"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client"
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

// identify returns the identity that requests with a prepared entry have now.
func (at *attempt) identify(ctx context.Context) (identity, error) {
	c, server := at.actor.credentials, at.server
	var id identity
	var err error
	if server.URL != "" {
		id.login, id.migrated, err = c.authorizerFor(ctx, server).LoginID(ctx)
	}
	if err != nil {
		return identity{}, err
	}
	headers, err := c.headersForCache(ctx, server)
	if err != nil {
		return identity{}, err
	}
	key := c.rt.cache.key(server, c.user, headers)
	key.Declared = at.declaration.listingKey()
	if at.declaration != nil && at.actor.row.roots.Load() != nil {
		// The listing may show the user's roots. The runtime's own user has no id, so the id alone would not set theirs apart.
		key.User = at.actor.row.user.Load().id
		key.Declared += " with roots"
	}
	id.entry = key.digest()
	return id, nil
}

// headersForCache returns what the host adds to the runtime's own requests. Only
// the cache needs to know, since it alone is shared with other runtimes.
func (c *credentials) headersForCache(ctx context.Context, server config.Server) (http.Header, error) {
	if c.rt.headers == nil || server.URL == "" || !c.rt.cache.wants(server) {
		return nil, nil
	}
	return guard.Call(ctx, c.log, "WithHeaders", func() (http.Header, error) {
		header, err := c.hostHeaders(ctx, server.Name)
		return header.Clone(), err
	})
}

// readCache finds out whose attempt this is, and has the actor list what is known
// for that identity. It reports whether the cache has a fresh listing.
func (at *attempt) readCache(ctx context.Context) (fresh bool) {
	a := at.actor
	id, err := at.identify(ctx)
	if err != nil {
		a.log.Debug("the cache is passed over", zap.Error(a.masker.Error(err)))
		return false // the attempt meets the same error, and reports it
	}
	at.identity = id
	if id == at.offer.fetchedBy && !at.onlyToList {
		return false
	}

	cached, fresh := a.rt.cache.load(at.server, id, func(handshake mcp.InitializeResult, raw client.Listing) *listing {
		return a.rt.board.listingOf(a.row.entry, handshake, "", raw)
	})
	switch {
	case id == at.offer.fetchedBy: // what is known is at least as new
	case cached != nil:
		at.offer = *cached
		at.offer.reach = at.reach()
		a.send(cachedMsg{at.from(), at.offer})
	case id.login != at.offer.fetchedBy.login:
		at.offer = offer{}
		a.send(otherLoginMsg{at.from()})
	}
	return fresh
}

// identityAfterListing looks again, since a request can bring a login about, and
// the host's headers can change at any time.
func (at *attempt) identityAfterListing() identity {
	ctx, cancel := context.WithTimeout(at.ctx, at.timeout)
	defer cancel()
	id, _ := at.identify(ctx) // after an error it is nobody's, and nothing is cached
	return id
}

// writeCache stores the attempt's offer, unless the identity changed while the
// server was asked: the listing could then be either's.
func (at *attempt) writeCache(before identity) {
	a, after := at.actor, at.offer.fetchedBy
	loggedInMeanwhile := before.login == "" && before.entry == after.entry
	// The next start may show it to anybody with this entry, so it must show nothing that a call has done.
	blank := at.offer.reach != reachInstance && (!at.instance.called.Load() || at.actor.row.user.Load().id == "")
	if !blank || !a.rt.cache.wants(at.server) || (before != after && !loggedInMeanwhile) {
		return
	}
	a.rt.cache.store(at.server, at.offer, a.masker)

	// A logout that has just cleared the cache did not see this file.
	if authorizer := a.credentials.current(); after.login != "" && authorizer != nil {
		login, _, err := authorizer.LoginID(at.ctx)
		if err == nil && login != after.login {
			a.rt.cache.remove(after.entry)
		}
	}
}

// refusesCredentials reports whether err is a server's refusal of a login, or of an entry's own header.
func refusesCredentials(err error) bool {
	status, ok := errors.AsType[*transport.StatusError](err)
	return (ok && status.Code == http.StatusUnauthorized) || errors.Is(err, commands.ErrNeedsAuth)
}

// holdsForeignOffer reports whether the known offer may have been made to other
// credentials than those of this attempt.
func (at *attempt) holdsForeignOffer() bool {
	return at.offer.fetchedBy != at.identity || (at.offer.ownerUnknown && at.identity.login == "")
}
