package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/audit"
	"github.com/mcpvisor/mcpvisor/gateway/internal/seal"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/logqueue"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/internal/zapslog"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// Server is a runtime served as one MCP server. It is safe for concurrent use.
type Server struct {
	log    *zap.Logger
	client *http.Client
	// loginOptions are those of WithLogins.
	loginOptions Logins
	// oneServer is the name given to WithOneServer, or "".
	oneServer string
	// certificate is nil without WithTLS.
	certificate *certificate
	// host is nil unless this is the gateway of [Connect].
	host *hostClient
	// callerLog is log, at a bounded rate, for what callers can cause at will.
	callerLog      *zap.Logger
	flushCallerLog func()

	// life ends every request.
	life   context.Context
	cancel context.CancelFunc
	// workers run all that Close waits for.
	workers *serve.Workers

	local      *access.Caller
	accounts   *access.Accounts
	audit      *audit.Log
	configs    *configs
	views      *views
	metrics    *metrics
	startup    *startup
	protocol   *serve.Server
	dispatcher *dispatcher
	listeners  *listeners
	parked     *parkedCalls
	logins     *logins
}

// Option adjusts a [Server].
type Option func(*Server)

// WithLogger logs rejections, faulty profiles and the causes of errors to log. By default nothing is logged.
func WithLogger(log *zap.Logger) Option { return func(s *Server) { s.log = log } }

// WithSlog is [WithLogger] for log/slog.
func WithSlog(log *slog.Logger) Option { return WithLogger(zapslog.New(log)) }

// WithHTTPClient sets the client that fetches the issuer's metadata and keys.
func WithHTTPClient(client *http.Client) Option { return func(s *Server) { s.client = client } }

// Prepare has b's runtime ask its servers for all their log messages, and declare
// sampling to those that are shared. Other servers are told of the gateway's clients.
func Prepare(b *supervisor.Builder) *supervisor.Builder {
	return b.WithServerLogLevel("debug").OnSampling(func(context.Context, string, *mcp.CreateMessageParams) (*mcp.CreateMessageResult, error) {
		return nil, &commands.ServerError{Code: wire.CodeInvalidRequest, Message: "it cannot be told which client this request is for"}
	})
}

// NewServer returns a gateway to rt. It fails if cfg is unsound, or names a
// server or tool that rt lacks; the tools of a server that has not listed yet
// are checked when it does.
//
// Once ctx is done, every request in progress or arriving is cancelled. To let
// calls finish, use [Server.Shutdown] first.
func NewServer(ctx context.Context, rt *supervisor.Runtime, cfg Config, opts ...Option) (*Server, error) {
	s := &Server{log: zap.NewNop(), client: http.DefaultClient}
	for _, opt := range opts {
		opt(s)
	}
	if err := s.loginOptions.validate(); err != nil {
		return nil, err
	}
	if s.loginOptions.Store == nil {
		s.loginOptions.Store = oauth.NewMemoryStore()
	}
	if _, exists := rt.Status(s.oneServer); s.oneServer != "" && !exists {
		return nil, errNoSuchServer(s.oneServer)
	}
	if s.certificate != nil {
		if err := s.certificate.load(ctx); err != nil {
			return nil, fmt.Errorf("gateway: %w", err)
		}
	}
	if err := s.start(ctx, rt, &rt.View, cfg); err != nil {
		return nil, err
	}
	return s, nil
}

// start runs the gateway until ctx or own ends. own is the runtime's own view, or else that
// of [Connect]. Then rt is nil: it is needed only for other users, HTTP, metrics and spans.
func (s *Server) start(ctx context.Context, rt *supervisor.Runtime, own *supervisor.View, cfg Config) error {
	s.life, s.cancel = context.WithCancel(ctx)
	s.assemble(rt, own)
	if err := s.Reconfigure(cfg); err != nil {
		s.cancel()
		return err
	}

	s.workers.Go(func() {
		s.configs.checkProfiles(own.WatchTools(s.life))
		s.cancel() // without its runtime a gateway has nothing to serve
		s.parked.close()
	})
	s.workers.Go(func() { s.startup.run(own, time.Duration(s.configs.current().StartWait), s.log) })
	s.workers.Go(s.sweepUntilClosed)
	if s.certificate != nil {
		s.workers.Go(func() { s.certificate.follow(s.life, s.log) })
	}
	s.workers.Go(func() { s.logins.followStore(s.life) })
	return nil
}

// assemble makes the gateway's parts, and gives each method its handler. It starts nothing.
func (s *Server) assemble(rt *supervisor.Runtime, own *supervisor.View) {
	s.callerLog, s.flushCallerLog = logqueue.Share(s.log)
	s.workers = serve.NewWorkers()
	s.local = access.NewLocal()
	s.accounts = access.NewAccounts()
	s.audit = &audit.Log{}
	s.metrics = newMetrics(rt, s.accounts)
	s.startup = &startup{life: s.life, over: make(chan struct{})}
	s.views = newViews(rt, own)
	s.listeners = &listeners{views: s.views, workers: s.workers, log: s.log}
	s.parked = newParkedCalls(s.accounts, s.workers, s.log)
	s.logins = newLogins(s, rt)

	errs := &errorWriter{log: s.callerLog, metrics: s.metrics}
	relay := &relay{parked: s.parked, rounds: &openRounds{}, listeners: s.listeners, errors: errs}
	recorder := &recorder{audit: s.audit, metrics: s.metrics, log: s.log}
	resources := &resources{startup: s.startup, relay: relay, recorder: recorder, log: s.log}
	tools := newTools(s.startup, relay, recorder, errs, s.logins, resources)
	tasks := &tasks{
		sealer: seal.New(s.loginOptions.Store, s.loginOptions.Namespace, s.callerLog),
		book:   &taskBook{accounts: s.accounts, life: s.life, byUser: map[string][]*taskEntry{}},
		tools:  tools, relay: relay, workers: s.workers,
	}
	tools.tasks = tasks
	tools.long = &longResults{listeners: s.listeners}
	clients := &clients{views: s.views, relay: relay, workers: s.workers}
	s.dispatcher = &dispatcher{life: s.life, views: s.views, tools: tools, relay: relay, clients: clients, errors: errs, log: s.log}
	s.dispatcher.tracing = newTracing(rt)
	s.dispatcher.host = s.host
	hooks := &sessionHooks{views: s.views, listeners: s.listeners, clients: clients, workers: s.workers, log: s.log, ending: make(chan struct{}, maxEnding)}
	hooks.kept = &tools.long.store
	s.protocol = serve.New(s.life, s.dispatcher.serve, hooks, s.accounts, s.metrics.countRefusal)
	s.configs = &configs{
		views: s.views, audit: s.audit, accounts: s.accounts, protocol: s.protocol, client: s.client, log: s.log,
	}
	s.dispatcher.configs, s.listeners.configs, clients.configs = s.configs, s.configs, s.configs

	handshake := &handshake{startup: s.startup, protocol: s.protocol, listeners: s.listeners, views: s.views, clients: clients}
	prompts := &prompts{startup: s.startup, relay: relay, resources: resources}
	completion := &completion{prompts: prompts, resources: resources, relay: relay}
	subscriptions := &subscriptions{protocol: s.protocol, listeners: s.listeners, resources: resources, relay: relay}
	extensions := &extensions{startup: s.startup, relay: relay, recorder: recorder}
	s.dispatcher.extension = method{handle: extensions.request, counted: true}
	s.dispatcher.methods = map[string]method{
		wire.Initialize:    {handle: handshake.initialize, needsNoServer: true},
		wire.Discover:      {handle: handshake.discover},
		wire.Ping:          {handle: ping, needsNoServer: true},
		wire.SetLogLevel:   {handle: setLogLevel, needsNoServer: true},
		wire.Listen:        {handle: subscriptions.listen},
		wire.Subscribe:     {handle: subscriptions.subscribe, counted: true},
		wire.Unsubscribe:   {handle: subscriptions.unsubscribe, counted: true},
		wire.ListTools:     {handle: tools.list, counted: true},
		wire.CallTool:      {handle: tools.call, counted: true},
		wire.ListPrompts:   {handle: prompts.list, counted: true},
		wire.GetPrompt:     {handle: prompts.get, counted: true},
		wire.ListResources: {handle: resources.list, counted: true},
		wire.ListTemplates: {handle: resources.listTemplates, counted: true},
		wire.ReadResource:  {handle: resources.read, counted: true},
		wire.Complete:      {handle: completion.complete, counted: true},
		wire.GetTask:       tasks.about(tasks.getLegacy, tasks.getModern),
		wire.CancelTask:    tasks.about(tasks.cancelLegacy, tasks.cancelModern),
		wire.TaskResult:    tasks.about(tasks.result, nil),
		wire.UpdateTask:    tasks.about(nil, tasks.update),
		serve.ListTasks:    {handle: tasks.list, counted: true},
	}
}

// CheckProfiles waits for the servers' first attempts, for [Settings.StartWait] at
// most. It returns what [NewServer] would have refused if they had listed by then.
func (s *Server) CheckProfiles() error {
	<-s.startup.over
	profiles := s.configs.current().policy.Profiles
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		faults = append(faults, s.views.faultsOf(profiles[name])...)
	}
	return errors.Join(faults...)
}

// Reconfigure puts cfg in force for all further requests, also of open
// sessions. After an error nothing has changed.
// It refuses to drop Auth, Authorization or Audit, so that no slip opens a running gateway.
func (s *Server) Reconfigure(cfg Config) error {
	if err := s.configs.apply(cfg); err != nil {
		return err
	}
	s.logins.configure(cfg.Auth)
	for _, l := range s.listeners.all() {
		l.listsChanged(allLists...)
	}
	return nil
}

// ServeStdio serves one client, a message a line, as the local caller. A line
// that is too long or no message is refused, and the session goes on.
//
// At the end of in, calls get [Settings.Drain] to finish. It also returns when
// ctx ends or the gateway closes; a Read or Write that is blocked then is left
// behind until the host closes in or out. The error is one of reading or writing.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	return s.ServeSession(ctx, "", in, out)
}

// sweepUntilClosed clears away what has expired, and follows a rotation of the audit file.
func (s *Server) sweepUntilClosed() {
	for {
		interval := time.Duration(s.configs.current().SessionIdle) / 4
		interval = min(max(interval, 10*time.Millisecond), 15*time.Second)
		select {
		case <-s.life.Done():
			return
		case <-time.After(interval):
		}
		s.protocol.EndIdleSessions()
		s.accounts.Sweep()
		s.views.sweep()
		s.dispatcher.relay.rounds.sweep()
		s.dispatcher.tools.tasks.book.sweep()
		if err := s.audit.FollowRotation(); err != nil {
			s.log.Error("the audit file was moved, and records still go to it", zap.Error(err))
		}
	}
}

// EndSubscriptions ends the streams that only wait for notifications, now and
// from now on, and leaves calls alone. Such streams would hold up
// http.Server.Shutdown, so it suits RegisterOnShutdown.
func (s *Server) EndSubscriptions() { s.protocol.EndStreams() }

// Shutdown ends subscriptions, refuses new requests, lets calls finish and
// closes. Answers to open questions are still taken, so keep listening until it
// returns. When ctx ends or [Settings.Drain] is over, it cancels the remaining
// calls and returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.Close()
	s.dispatcher.draining.Store(true)
	s.EndSubscriptions()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.configs.current().Drain))
	defer cancel()
	select {
	case <-s.accounts.Idle():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close cancels all requests, ends all sessions, and returns when the last
// audit record is written. It leaves the runtime running, and can be repeated.
// The error is always nil.
func (s *Server) Close() error {
	s.cancel()
	s.parked.close()
	<-s.accounts.Idle()
	s.protocol.EndSessions()
	s.listeners.close()
	s.workers.Stop()
	s.dispatcher.tools.long.store.Clear()
	s.audit.Close()
	s.flushCallerLog()
	return nil
}
