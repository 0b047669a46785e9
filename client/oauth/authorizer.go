package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// Options configure an [Authorizer]. Only Server is required.
type Options struct {
	Server config.Server
	// Handler is used by a login that brings none. If it needs no person, it is
	// also used whenever a token is needed.
	Handler commands.OAuthHandler
	// Store keeps the tokens. Without one they stay in memory.
	Store Store
	// Namespace keeps the tokens of hosts or tenants apart in one Store.
	Namespace string
	// User is whose tokens these are, within Namespace. "" is the runtime's own user.
	User string
	// SoleEntry reports that no other entry of the host's config has this one's
	// URL and client ID. Only then does it take a login from version 1 of the
	// store, which did not tell such entries apart. Nil means true.
	SoleEntry func() bool
	// HTTPClient makes the OAuth requests. Unless it brings its own dialer or
	// kind of transport, metadata is fetched from a private address only at the
	// server's own origin, or at the issuer that the entry names.
	HTTPClient *http.Client
	// ClientName is what a consent page calls a client registered at login.
	ClientName string
	Logger     *zap.Logger
	// Ask puts a question on the runtime's channel. It must not block.
	Ask func(*commands.Elicitation)
	// Secret is told every token, so that it can be masked in logs.
	Secret func(string)
}

// key names the record of the user's tokens.
func (o Options) key() Key {
	parts := []string{o.Server.Name, o.Server.URL, o.Server.OAuth.ClientID}
	if entry := o.Server.OAuth; takesJWT(entry) {
		// Here the JWT says who logs in, and the client does not.
		parts = append(parts, entry.Grant, entry.AssertionFile, entry.IDPIssuer)
	}
	if o.User != "" {
		parts = append(parts, o.User)
	}
	return Key{o.Namespace, digest(parts...)}
}

// Authorizer supplies one entry's access tokens. It is safe for concurrent use.
type Authorizer struct {
	opts   Options
	store  Store
	http   *http.Client
	policy addressPolicy
	log    *zap.Logger
	mask   *redact.Masker

	key, version1Key Key

	// active is the token in use. It is nil until the store has been read.
	active atomic.Pointer[login]
	// failed is the last renewal's failure, for those who waited behind it.
	failed atomic.Pointer[error]
	// nextSave is when to try again to save a token. It is nil if all is saved.
	nextSave atomic.Pointer[time.Time]

	// turn is held to read or change tokens, and never while a person is awaited.
	turn       turn
	handler    commands.OAuthHandler
	unsaved    *unsaved
	refusedJWT refusedJWT

	loginTurn turn
	logins    atomic.Int64

	mu        sync.Mutex
	challenge *challenge
	// refused is the token that the server refused last.
	refused string
	// renewed is the token that this Authorizer got last without a person.
	renewed string
}

// New returns the Authorizer for a server. It does no I/O.
func New(opts Options) *Authorizer {
	a := &Authorizer{
		opts:        opts,
		key:         opts.key(),
		version1Key: Key{opts.Namespace, digest(opts.Server.URL, opts.Server.OAuth.ClientID)},
		store:       opts.Store,
		http:        oauthClient(opts.HTTPClient),
		policy:      newAddressPolicy(opts.Server),
		log:         cmp.Or(opts.Logger, zap.NewNop()),
		mask:        redact.For(bridge.Sensitive(opts.Server)),
		turn:        make(turn, 1),
		handler:     opts.Handler,
		loginTurn:   make(turn, 1),
	}
	if a.store == nil {
		a.store = NewMemoryStore()
		a.active.Store(&login{})
	}
	return a
}

// Token returns the access token for a request, or "" if there is none. One
// that is about to expire is renewed first.
func (a *Authorizer) Token(ctx context.Context) (string, error) {
	a.flushIfDue(ctx)
	if l := a.active.Load(); l != nil && !passed(l.RenewAt) {
		return l.AccessToken, nil
	}
	err := a.inTurn(ctx, func() error {
		if a.active.Load() == nil {
			r, err := a.load(ctx)
			if err != nil && ctx.Err() != nil {
				return err
			} else if err != nil {
				// The server may need no token. If it does, Rejected reports the error.
				a.log.Warn("the stored tokens cannot be read", zap.Error(a.mask.Error(err)))
			}
			a.use(r.current())
		}
		if !passed(a.active.Load().RenewAt) {
			return nil
		}
		return a.renewExpiring(ctx)
	})
	if l := a.active.Load(); l != nil && (err == nil || !passed(l.Expiry)) {
		return l.AccessToken, nil
	}
	return "", err
}

// Rejected is told of a 401 or 403 answer to a request that carried token, and
// leaves its body alone. It returns nil if a better token is ready, so that the
// request can be sent again, and an error that matches [commands.ErrNeedsAuth]
// if a person must log in. It never waits for one.
func (a *Authorizer) Rejected(ctx context.Context, token string, resp *http.Response) error {
	c := parseChallenge(resp)
	if resp.StatusCode != http.StatusUnauthorized && !c.stepUp {
		return fmt.Errorf("the server refused the request: HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	c = a.remember(token, c)
	return a.inTurn(ctx, func() error {
		if l := a.active.Load(); l != nil && l.replaces(token) {
			return nil
		}
		return a.renewRejected(ctx, token, c)
	})
}

// LoginID names the login in use, or is "" if there is none. The name is no
// secret. It is the same after a refresh and in every process, and differs after
// each new login. migrated says that the login comes from version 1 of the
// store. LoginID makes no request.
func (a *Authorizer) LoginID(ctx context.Context) (id string, migrated bool, err error) {
	if a.active.Load() == nil {
		if err := a.reload(ctx); err != nil {
			return "", false, err
		}
	}
	switch l := a.active.Load(); {
	case l.AccessToken == "":
		return "", false, nil
	case l.ID == "":
		return digest(a.key.Namespace, a.key.Server, l.Issuer), true, nil
	default:
		return l.ID, false, nil
	}
}

// HasNewToken reports whether the store has a token other than the one that the
// server refused last, or that was renewed in its place. It has after a login by
// another process. Later requests use that token. HasNewToken makes no request.
func (a *Authorizer) HasNewToken(ctx context.Context) bool {
	if a.reload(ctx) != nil {
		return false
	}
	token := a.active.Load().AccessToken
	a.mu.Lock()
	defer a.mu.Unlock()
	// A server that refuses one renewal after another leaves the last one unsent.
	// That is no reason to ask it again.
	return token != "" && token != a.refused && token != a.renewed
}

// reload makes the store's token the one in use.
func (a *Authorizer) reload(ctx context.Context) error {
	if err := a.turn.take(ctx); err != nil {
		return err
	}
	defer a.turn.release()
	r, err := a.load(ctx)
	if err != nil {
		return a.mask.Error(err)
	}
	a.use(r.current())
	return nil
}

// replaces reports whether l is worth trying after token was rejected.
func (l login) replaces(token string) bool {
	return l.AccessToken != "" && l.AccessToken != token && !passed(l.Expiry)
}

// inTurn runs renew alone. If another renewal failed during the wait, its error
// is shared, so that n callers do not wait out n timeouts.
func (a *Authorizer) inTurn(ctx context.Context, renew func() error) error {
	before := a.failed.Load()
	if err := a.turn.take(ctx); err != nil {
		return err
	}
	defer a.turn.release()
	if failed := a.failed.Load(); failed != before && failed != nil {
		return *failed
	}
	err := a.mask.Error(renew())
	if err == nil || errors.Is(err, errNotSaved) {
		a.failed.Store(nil)
		return nil
	}
	if ctx.Err() == nil && !errors.Is(err, commands.ErrNeedsAuth) {
		a.failed.Store(&err)
	}
	return err
}

// use makes l the token of later requests. The caller holds a.turn.
func (a *Authorizer) use(l login) {
	a.secret(l.AccessToken, l.RefreshToken, l.ClientSecret)
	a.active.Store(&l)
}

// postpone keeps the token in use until t, with no attempt to renew it.
func (a *Authorizer) postpone(t time.Time) {
	l := *a.active.Load()
	l.RenewAt = t
	a.active.Store(&l)
}

func (a *Authorizer) secret(values ...string) {
	for _, value := range values {
		a.mask.Add(value)
		if value != "" && a.opts.Secret != nil {
			a.opts.Secret(value)
		}
	}
}

// turn is a mutex whose wait ends with a context.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }
