package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// flushWait bounds the last try to save a token that the store refused.
const flushWait = 2 * time.Second

// credentials gets a server's secrets from the host's hooks and from OAuth, has
// them masked, and keeps the tokens across connections. It is safe for concurrent
// use. What takes a context runs the host's code, and so must not run on an actor.
type credentials struct {
	rt     *Runtime
	user   string // whose they are
	log    *zap.Logger
	masker *redact.Masker

	// asker is the session that has last asked for a login, and is shown its question.
	asker atomic.Pointer[commands.Owner]

	// logins bounds logins and looks at the token store.
	logins      context.Context
	abortLogins context.CancelFunc

	mu         sync.Mutex
	url        string
	client     config.OAuth
	authorizer *oauth.Authorizer // for that URL and client
}

func newCredentials(rt *Runtime, user string, log *zap.Logger, masker *redact.Masker) *credentials {
	c := &credentials{rt: rt, user: user, log: log, masker: masker}
	c.asker.Store(&commands.Owner{User: user})
	c.logins, c.abortLogins = context.WithCancel(context.Background())
	return c
}

// prepare returns the entry as the host's hook completes it.
func (c *credentials) prepare(ctx context.Context, server config.Server) (config.Server, error) {
	if ctx.Err() != nil {
		return server, context.Cause(ctx)
	}
	if c.rt.prepare != nil && !c.rt.staged().Stops(server.Name) {
		draft := editableCopy(server)
		completed, err := guard.Call(ctx, c.log, "OnPrepare", func() (config.Server, error) { return c.rt.prepare(c.forHook(ctx), draft) })
		if err != nil {
			return server, fmt.Errorf("preparing the entry: %w", err)
		}
		completed.Sandbox = cmp.Or(completed.Sandbox, server.Sandbox) // a hook that builds a new entry must not free the server
		server = c.rt.staged().Apply(withAddressOf(server, completed))
	}
	withSecrets, err := guard.Call(ctx, c.log, "WithEnv", func() (config.Server, error) { return c.rt.withInherited(server), nil })
	if err != nil {
		return server, err
	}
	c.masker.Renew(bridge.Sensitive(withSecrets))
	return server, server.Validate()
}

// forHook tells a hook for which user it is run.
func (c *credentials) forHook(ctx context.Context) context.Context {
	return commands.WithOwner(ctx, commands.Owner{User: c.user})
}

// editableCopy returns an entry that shares nothing that a hook may change, and has no nil map.
func editableCopy(server config.Server) config.Server {
	draft := server
	draft.Args, draft.Env, draft.Headers = slices.Clone(server.Args), map[string]string{}, map[string]string{}
	draft.Sandbox = server.Sandbox.Clone()
	maps.Copy(draft.Env, server.Env)
	maps.Copy(draft.Headers, server.Headers)
	return draft
}

// withAddressOf returns server with the fields of completed that say how to reach it.
func withAddressOf(server, completed config.Server) config.Server {
	result := bridge.WithAddressOf(server, completed)
	// A nil map that the hook left empty stays nil, so the entry keeps its place in the cache.
	if len(server.Env)+len(completed.Env) == 0 {
		result.Env = server.Env
	}
	if len(server.Headers)+len(completed.Headers) == 0 {
		result.Headers = server.Headers
	}
	return result
}

// hostHeaders returns what the host adds to one request.
func (c *credentials) hostHeaders(ctx context.Context, server string) (http.Header, error) {
	if commands.OwnerOf(ctx) == (commands.Owner{}) { // a call names its owner itself
		ctx = c.forHook(ctx)
	}
	header, err := c.rt.headers(ctx, server)
	c.masker.AddHeaders(header)
	return header, err
}

// current returns the authorizer of the last attempt or login, or nil.
func (c *credentials) current() *oauth.Authorizer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.authorizer
}

// authorizerFor returns the authorizer for a prepared entry.
func (c *credentials) authorizerFor(ctx context.Context, server config.Server) *oauth.Authorizer {
	c.mu.Lock()
	old := c.authorizer
	if old == nil || c.url != server.URL || !reflect.DeepEqual(c.client, server.OAuth) {
		c.url, c.client, c.authorizer = server.URL, server.OAuth, c.newAuthorizer(server)
	}
	current := c.authorizer
	c.mu.Unlock()

	if current != old {
		c.flush(ctx, old)
	}
	return current
}

func (c *credentials) newAuthorizer(server config.Server) *oauth.Authorizer {
	rt := c.rt
	return oauth.New(oauth.Options{
		Server: server, Handler: rt.oauth, Store: rt.tokens, Namespace: rt.namespace, User: c.user,
		HTTPClient: rt.clientForOAuth(server.Name), ClientName: rt.info.Name, Logger: c.log, Secret: c.masker.Add,
		SoleEntry: func() bool { return rt.isSoleEntry(server) },
		Ask:       func(e *commands.Elicitation) { go c.ask(e) },
	})
}

// clientForOAuth returns nil for the default.
func (rt *Runtime) clientForOAuth(server string) *http.Client {
	if toFake := rt.staged().Client(server); toFake != nil {
		return toFake
	}
	if rt.http != nil || rt.proxy == nil {
		return rt.http
	}
	return &http.Client{Transport: &http.Transport{Proxy: rt.proxy}}
}

func (c *credentials) ask(e *commands.Elicitation) {
	if guard.Run(c.log, "the elicitation handler", func() { c.rt.ask(*c.asker.Load(), e) }) != nil {
		e.Cancel()
	}
}

// drop lets go of the authorizer, so that the next one reads the store. It returns the old one, or nil.
func (c *credentials) drop() *oauth.Authorizer {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.authorizer
	c.authorizer = nil
	return old
}

func (c *credentials) close() { c.flush(context.Background(), c.drop()) }

// flush saves what an authorizer that is being dropped could not. It may be nil.
// A refresh token that is lost costs a login, so the end of ctx does not stop this.
func (c *credentials) flush(ctx context.Context, authorizer *oauth.Authorizer) {
	if authorizer == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushWait)
	defer cancel()
	_, err := guard.Call(ctx, c.log, "the token store", func() (struct{}, error) { return struct{}{}, authorizer.Flush(ctx) })
	if err != nil {
		c.log.Warn("a token could not be saved, so a new login may be needed", zap.Error(c.masker.Error(err)))
	}
}
