package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpvisor/mcpvisor/client"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/guard"
	"github.com/mcpvisor/mcpvisor/transport"
)

var (
	errStartTimeout = errors.New("the server did not start in time")
	errCacheOnly    = errors.New("the runtime lists only from its cache")
	// errFreshInCache ends an attempt that the cache has made needless.
	errFreshInCache = errors.New("the cache has a fresh listing")
)

// link is one attempt to reach a server and, if that succeeds, the connection
// until it is closed. Its goroutine does the actor's blocking work, and reports
// by mail; the actor ignores a link that it has hung up.
type link struct {
	actor   *actor
	server  config.Server
	known   knowledge
	timeout time.Duration
	stderr  *stderrTail
	// onlyToList says that the server is lazy, and is not started if its listing is cached.
	onlyToList bool

	prepared config.Server // server, as the host's hook completed it
	identity identity      // at the start of the attempt, and then at the last listing

	ctx    context.Context // ends when the actor hangs up
	hangUp context.CancelFunc
	drain  context.Context // ends when calls in flight are no longer waited for
	// vacated is closed when the link has no process, so that attempts never overlap.
	vacated chan struct{}
	// previous is the vacated of the link before, if there was one.
	previous <-chan struct{}
	// unhurried says that it was hung up with no limit on its calls in flight.
	unhurried atomic.Bool
}

// hasTurn reports whether the link no longer waits for the one before.
func (l *link) hasTurn() bool {
	select {
	case <-l.previous:
		return true
	default:
		return l.previous == nil
	}
}

func (a *actor) dial() {
	l := &link{
		actor: a, server: a.server, known: a.known, timeout: a.life.startTimeout(a.server.Timeouts.Start),
		stderr: &stderrTail{log: a.log, masker: a.masker}, drain: a.drains.current(), vacated: make(chan struct{}),
	}
	l.onlyToList = a.onlyToList
	l.ctx, l.hangUp = context.WithCancel(context.Background())
	l.previous = a.vacated
	a.link, a.vacated, a.session = l, l.vacated, nil
	a.tasks.Go(func() {
		defer l.hangUp()
		if l.previous != nil {
			<-l.previous
		}
		l.run()
	})
}

// hangUp ends the present link. Calls in flight get the given time to finish.
func (a *actor) hangUp(p patience, cause error) {
	if a.link != nil {
		a.link.unhurried.Store(p == untilDone)
		a.link.hangUp()
	}
	a.link, a.session = nil, nil
	if !errors.Is(cause, commands.ErrClosed) && !errors.Is(cause, errRemoved) {
		cause = errReplaced
	}
	a.drains.limit(p, cause)
}

// report runs f on the actor's goroutine, if this is still its link.
func (l *link) report(f func(*actor)) {
	l.actor.post(func() {
		if l.actor.link == l {
			f(l.actor)
		}
	})
}

func (l *link) run() {
	session, listing, err := l.connect()
	if err != nil {
		close(l.vacated)
		if errors.Is(err, errFreshInCache) {
			l.report((*actor).listedFromCache)
		} else {
			l.report(func(a *actor) { a.failed(l, err) })
		}
		return
	}
	update := func(listing client.Listing, apply func(*actor, knowledge)) {
		before := l.identity
		l.identity = l.identityAfterListing()
		l.known = l.known.learn(session, listing, l.identity)
		known := l.known
		l.report(func(a *actor) { apply(a, known) })
		l.remember(before)
	}
	update(listing, func(a *actor, known knowledge) { a.connected(l, session, known) })
	session.Follow(l.ctx, listing, func(listing client.Listing) { update(listing, (*actor).relisted) })

	if err := session.Err(); err != nil {
		l.report(func(a *actor) { a.lost(err) })
	}
	// A remote server's calls can end in their own time, beside the next connection.
	remote := session.Transport() == config.HTTP || session.Transport() == config.SSE
	if remote && (session.Err() != nil || l.unhurried.Load()) {
		close(l.vacated)
	} else {
		defer close(l.vacated)
	}
	session.Drain(l.drain)
	if err = context.Cause(l.drain); err == nil {
		err = errReplaced
	}
	session.Close(err)
}

func (l *link) connect() (*client.Session, client.Listing, error) {
	ctx, cancel := context.WithTimeoutCause(l.ctx, l.timeout, fmt.Errorf("%w (%v)", errStartTimeout, l.timeout))
	defer cancel()
	server, err := l.actor.prepared(ctx, l.server)
	if err != nil {
		return nil, client.Listing{}, err
	}
	l.prepared = server
	fresh := l.recall(ctx)
	if fresh && l.onlyToList {
		return nil, client.Listing{}, errFreshInCache
	}
	if l.actor.rt.cacheOnly {
		return nil, client.Listing{}, errCacheOnly
	}
	if server.URL != "" && l.known.transport != "" && l.known.live {
		server.Transport = l.known.transport
	}
	session, err := client.Connect(ctx, server, l.options(ctx, server))
	if err != nil {
		return nil, client.Listing{}, err
	}
	session.Listen(ctx)
	// What the server is slow to list is filled in from the last listing.
	var last client.Listing
	if !l.holdsAnothersListing() {
		last = l.known.listing
	}
	listing, err := session.List(ctx, last)
	if err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("%w: it does not list its tools", context.Cause(ctx))
		}
		session.Abort(err)
		return nil, client.Listing{}, err
	}
	return session, listing, nil
}

// prepared returns the entry as the host's hook completes it.
func (a *actor) prepared(ctx context.Context, s config.Server) (config.Server, error) {
	if ctx.Err() != nil {
		return s, context.Cause(ctx)
	}
	if a.rt.prepare == nil {
		return s, nil
	}
	draft := s
	draft.Args, draft.Env, draft.Headers = slices.Clone(s.Args), map[string]string{}, map[string]string{}
	maps.Copy(draft.Env, s.Env)
	maps.Copy(draft.Headers, s.Headers)
	p, err := guard.Call(ctx, a.log, "OnPrepare", func() (config.Server, error) { return a.rt.prepare(ctx, draft) })
	if err != nil {
		return s, fmt.Errorf("preparing the entry: %w", err)
	}
	// An entry that the hook leaves alone keeps its place in the cache.
	if len(p.Env) == 0 && len(s.Env) == 0 {
		p.Env = s.Env
	}
	if len(p.Headers) == 0 && len(s.Headers) == 0 {
		p.Headers = s.Headers
	}
	s.Command, s.Args, s.Env, s.Cwd, s.InheritEnv = p.Command, p.Args, p.Env, p.Cwd, p.InheritEnv
	s.URL, s.Headers, s.OAuth, s.Input = p.URL, p.Headers, p.OAuth, p.Input
	a.masker.Renew(a.rt.withInherited(s))
	return s, s.Validate()
}

func (l *link) options(ctx context.Context, server config.Server) client.Options {
	a, rt := l.actor, l.actor.rt
	opts := client.Options{
		Options: transport.Options{
			Logger: a.log, Env: rt.env, Stderr: l.stderr.add, HTTPClient: rt.mcpClient, Factory: rt.factories[a.name],
		},
		Info: rt.info, Legacy: l.known.legacy, LogLevel: rt.logLevel, Mask: a.masker.Hide, Notify: a.notified,
	}
	if server.URL != "" {
		opts.Authorizer = a.authorizer(ctx, server)
	}
	if rt.headers != nil {
		opts.Headers = func(ctx context.Context) (http.Header, error) {
			header, err := rt.headers(ctx, a.name)
			a.masker.AddHeaders(header)
			return header, err
		}
	}
	if !rt.noElicit {
		opts.Elicit = rt.ask
	}
	if rt.onSample != nil {
		opts.Sample = func(ctx context.Context, params json.RawMessage) (json.RawMessage, error) {
			return rt.onSample(ctx, a.name, params)
		}
	}
	if rt.roots != nil {
		opts.Roots = func() []*mcp.Root { return *rt.currentRoots.Load() }
	}
	if rt.tracers != nil {
		opts.Meta = traceContext
	}
	return opts
}
