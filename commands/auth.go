package commands

import (
	"context"
	"net/url"

	"golang.org/x/oauth2"
)

// OAuthHandler says how tokens are obtained. Package client/oauth has ready
// handlers, and an [OAuthGrant] is the handler that treats all servers alike.
type OAuthHandler interface {
	// Grant returns the way to log in to the named server. It must not block.
	Grant(server string) OAuthGrant
}

// OAuthGrant is one way to obtain a token. With Fetch it is the authorization
// code grant, which runs only on an [Authenticate] command. Without it, it is
// the client credentials grant, which runs whenever a token is needed. An
// entry's oauth.grant overrides that choice.
//
// A grant holds no client ID or secret. Those are in each server's entry, so
// that no server can draw out the credentials of another.
type OAuthGrant struct {
	// Fetch sends a person to the login's URL, and returns the query of the
	// redirect that ends the visit. It must return when ctx ends.
	Fetch func(ctx context.Context, login OAuthLogin) (url.Values, error)
	// RedirectURL is where the host receives that redirect. If it is empty, a
	// loopback port is open for the length of the login.
	RedirectURL string
	// ClientMetadataURL is the https address of the host's client ID metadata
	// document. Where it is supported, it saves registering a client. An entry's
	// own comes first.
	ClientMetadataURL string
	// Scopes are asked for beside those that a login picks by itself.
	Scopes []string

	// Assertion signs a JWT (RFC 7523) that stands in for the client's secret in
	// the client credentials grant. The JWT's audience must be issuer.
	Assertion func(ctx context.Context, clientID, issuer string) (string, error)

	// Identity returns a current JWT of user, who is "" for the runtime's own. It is
	// a workload's JWT where the entry's oauth.grant is jwt_bearer, and an ID token
	// where it is enterprise. It is called whenever such an entry needs a token and
	// has no oauth.assertionFile, and must return when ctx ends.
	//
	// For a user who has no JWT, return an error that matches [ErrNeedsAuth].
	Identity func(ctx context.Context, server, user string) (string, error)
}

// Grant returns g for every server.
func (g OAuthGrant) Grant(string) OAuthGrant { return g }

// OAuthLogin is a login that waits for a person.
type OAuthLogin struct {
	Server string
	// URL is the page to visit, and is always http or https.
	URL string
	// Redirected gets the query of the redirect to the loopback port. It is nil
	// if the grant has a RedirectURL.
	Redirected <-chan url.Values
	// Ask puts a question on the runtime's elicitation channel, and never blocks.
	Ask func(*Elicitation)
}

// Authenticate logs in to a server and connects to it. The reply comes after
// the attempt. With neither Handler nor Token, the builder's handler is used.
type Authenticate struct {
	Future[Status]
	Server  string
	Handler OAuthHandler
	// Token is a token that the host obtained by its own means.
	Token *oauth2.Token
}

// NewAuthenticate returns a command that logs in with the builder's handler.
func NewAuthenticate(ctx context.Context, server string) *Authenticate {
	return NewAuthenticateWith(ctx, server, nil)
}

// NewAuthenticateWith returns a command that logs in with its own handler.
func NewAuthenticateWith(ctx context.Context, server string, handler OAuthHandler) *Authenticate {
	return &Authenticate{Future: newFuture[Status](ctx), Server: server, Handler: handler}
}

// NewAuthenticateToken returns a command that logs in with a ready token.
func NewAuthenticateToken(ctx context.Context, server string, token *oauth2.Token) *Authenticate {
	return &Authenticate{Future: newFuture[Status](ctx), Server: server, Token: token}
}

// Logout deletes a server's tokens, asks their issuer to revoke them, and
// connects again without them.
type Logout struct {
	Future[Status]
	Server string
}

// NewLogout returns a command that logs out of a server.
func NewLogout(ctx context.Context, server string) *Logout {
	return &Logout{newFuture[Status](ctx), server}
}
