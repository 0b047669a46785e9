package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway/internal/login"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// redirectPath follows the URL of /mcp in the address that issuers send people back to.
const redirectPath = "/login"

// Logins says how the users of a gateway with [Auth] log in to hosted servers.
// The zero value suits a gateway that has no replicas.
type Logins struct {
	// Store keeps the logins that are under way, and the key that seals tasks' ids. Give replicas
	// the store and the namespace of their runtimes' tokens. By default both stay in memory.
	Store     oauth.Store
	Namespace string
	// RedirectURL is where browsers reach /mcp/login of [NewMux]. By default it is
	// under [Auth.Resource], or else at the address that the user's request came to.
	RedirectURL string
}

// WithLogins sets where users' logins are kept while they are under way, and where they come back to.
func WithLogins(l Logins) Option { return func(s *Server) { s.loginOptions = l } }

func (l Logins) validate() error {
	if l.RedirectURL == "" {
		return nil
	}
	u, err := url.Parse(l.RedirectURL)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("gateway: the logins' RedirectURL must be an http or https URL, and is %q", l.RedirectURL)
	}
	return nil
}

// logins ties the pending logins to the runtime and to the users' clients.
type logins struct {
	rt          *supervisor.Runtime
	pending     *login.Logins
	listeners   *listeners
	log         *zap.Logger
	redirectURL string // the host's, or ""
	urlAt       func(net.Addr) string
	// resource is [Auth.Resource]. It is nil without Auth.
	resource atomic.Pointer[string]
}

func newLogins(s *Server, rt *supervisor.Runtime) *logins {
	opts := s.loginOptions
	pending := login.New(s.life, login.Config{Store: opts.Store, Namespace: opts.Namespace, Go: s.workers.Go, Log: s.callerLog})
	return &logins{rt: rt, pending: pending, listeners: s.listeners, log: s.callerLog, redirectURL: opts.RedirectURL, urlAt: s.URL}
}

func (l *logins) configure(auth *Auth) {
	if auth != nil {
		l.resource.Store(new(auth.Resource))
	}
}

func (l *logins) areOffered() bool { return l.resource.Load() != nil }

// ServeHTTP takes the issuers' redirects.
func (l *logins) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if l.areOffered() {
		l.pending.ServeHTTP(w, req)
	} else {
		http.NotFound(w, req)
	}
}

// redirectFor returns the redirect's address for the request that ctx belongs to.
func (l *logins) redirectFor(ctx context.Context) (string, error) {
	if l.redirectURL != "" {
		return l.redirectURL, nil
	}
	if resource := l.resource.Load(); resource != nil && *resource != "" {
		return url.JoinPath(*resource, redirectPath)
	}
	// The Host header would not do: a caller could have codes sent anywhere in the gateway's name.
	address, ok := ctx.Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok {
		return "", errors.New(`a login has no address to come back to: set "auth.resource"`)
	}
	return l.urlAt(address) + redirectPath, nil
}

// hostedServer is a server that a user could log in to.
type hostedServer struct {
	commands.Status
	stage login.Stage
}

// wantsLogin also holds for a connected server at which a call has lacked a scope.
func (s hostedServer) wantsLogin() bool {
	return s.State == commands.NeedsAuth || s.stage == login.Open
}

func isHosted(status commands.Status) bool {
	return status.Transport == config.HTTP || status.Transport == config.SSE
}

// serversOf returns the hosted servers in r's profile at which its user has a
// login of their own. An entry that is shared has only the operator's.
func (l *logins) serversOf(ctx context.Context, r *request) (servers []hostedServer) {
	if r.Caller.User == "" {
		return nil
	}
	stages := sync.OnceValue(func() map[string]login.Stage { return l.stages(ctx, r) })
	for _, status := range r.view.Statuses() {
		if isHosted(status) && r.profile.Includes(status.Server) && status.Owner.User == r.Caller.User {
			servers = append(servers, hostedServer{status, stages()[status.Server]})
		}
	}
	return servers
}

// stages returns none if the store fails, which must not cost a user the other servers' tools.
func (l *logins) stages(ctx context.Context, r *request) map[string]login.Stage {
	stages, err := l.pending.Stages(ctx, r.Caller.User)
	if err != nil && ctx.Err() == nil {
		l.log.Warn("the pending logins cannot be read", zap.Error(err))
	}
	return stages
}

// catchUp connects those of r's servers that wait for a login which its user
// has, as after one through another replica. It reports whether any has connected.
func (l *logins) catchUp(ctx context.Context, r *request) bool {
	if r.Caller.User == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(r.config.StartWait))
	defer cancel()
	stages := sync.OnceValue(func() map[string]login.Stage { return l.stages(ctx, r) })
	var connected atomic.Bool
	var tries sync.WaitGroup
	for _, status := range r.view.Statuses() {
		if status.State != commands.NeedsAuth || !r.profile.Includes(status.Server) {
			continue
		}
		tries.Go(func() {
			// The status may be that of an instance which has ended, or is not the user's.
			// If their own has been refused, Await fails at once and with no request.
			err := r.view.bridge.Await(ctx, status.Server)
			if errors.Is(err, commands.ErrNeedsAuth) && stages()[status.Server] == login.JustDone {
				_, err = r.view.Restart(ctx, status.Server)
			}
			if err == nil {
				connected.Store(true)
			}
		})
	}
	tries.Wait()
	return connected.Load()
}

// begin returns the URL of the user's login at a server, or "" if they need none after all.
func (l *logins) begin(ctx context.Context, r *request, server hostedServer) (string, error) {
	redirectURL, err := l.redirectFor(ctx)
	if err != nil {
		return "", err
	}
	as := func(owner commands.Owner) func(context.Context, commands.OAuthHandler) error {
		return func(ctx context.Context, handler commands.OAuthHandler) error {
			return l.authenticate(commands.WithOwner(ctx, owner), server.Server, handler)
		}
	}
	session := r.view.Owner()
	request := login.Request{User: session.User, Server: server.Server, RedirectURL: redirectURL, Authenticate: as(session)}
	if server.State == commands.NeedsAuth {
		// The login is to outlast this session. One for more scopes cannot, since only the session's instance
		// knows them. Nor can one at a server that names its issuer only when it refuses a call.
		request.Authenticate, request.Fallback = as(commands.Owner{User: session.User}), as(session)
	}
	return l.pending.Begin(ctx, request)
}

func (l *logins) authenticate(ctx context.Context, server string, handler commands.OAuthHandler) error {
	cmd := commands.NewAuthenticateWith(ctx, server, handler)
	hostClosedChannel := guard.Run(zap.NewNop(), "sending a login", func() {
		select {
		case l.rt.Commands() <- cmd:
		case <-ctx.Done():
			cmd.Fail(ctx.Err())
		}
	})
	if hostClosedChannel != nil {
		return commands.ErrClosed
	}
	_, err := cmd.Wait()
	return err
}

// confirm takes the user's code, and returns when r's session can use the login.
func (l *logins) confirm(ctx context.Context, r *request, server, code string) error {
	if err := l.pending.Confirm(ctx, r.Caller.User, server, code); err != nil {
		return err
	}
	l.catchUp(ctx, r)
	l.tellClients(r.Caller.User)
	return nil
}
