package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/version"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/internal/zapslog"
	"github.com/mcpvisor/mcpvisor/transport"
)

// Builder describes a runtime. Its methods return the same Builder, and their
// errors come out of [Builder.Spawn]. It is not safe for concurrent use.
type Builder struct {
	settings
	errs []error
}

// settings is what the host chose. It does not change after Spawn.
type settings struct {
	sources    []any // as config.Loader takes them, in order
	inProcess  map[string]inProcess
	env        func(string) (string, bool)
	input      func(config.Input) (string, error)
	watchFiles bool
	requireAll bool
	startWait  *time.Duration
	clientWait time.Duration
	onDemand   bool
	middleware []Middleware
	cacheDir   string
	cacheOnly  bool
	// wholeConfig is nil unless the runtime has only a part of the host's entries.
	wholeConfig func() ([]config.Server, error)

	info       mcp.Implementation
	extensions map[string]json.RawMessage
	log        *zap.Logger
	logLevel   string
	tracers    trace.TracerProvider
	meters     metric.MeterProvider
	roots      []*mcp.Root // nil unless roots are declared
	noElicit   bool
	onElicit   func(*commands.Elicitation)
	onSample   func(ctx context.Context, server string, params json.RawMessage) (json.RawMessage, error)
	prepare    func(context.Context, config.Server) (config.Server, error)
	onExec     func(ctx context.Context, server string, cmd *exec.Cmd) error
	headers    func(ctx context.Context, server string) (http.Header, error)
	http       *http.Client
	proxy      func(*http.Request) (*url.URL, error)
	oauth      commands.OAuthHandler
	tokens     oauth.Store
	namespace  string

	showSecrets bool

	hiddenStage
}

// inProcess is how the host's own code supplies a server. One of the two is set.
type inProcess struct {
	server    transport.Factory
	transport func(context.Context, config.Server) (mcp.Transport, error)
}

// MCP starts a builder chain.
func MCP() *Builder {
	return &Builder{settings: settings{
		inProcess: map[string]inProcess{},
		info:      mcp.Implementation{Name: "mcpvisor", Version: version.String()},
	}}
}

func (b *Builder) fail(err error) *Builder {
	b.errs = append(b.errs, err)
	return b
}

// FromJSONFiles adds the servers of config files, in any dialect that package
// config reads. Among all sources, the last with a server's name wins.
func (b *Builder) FromJSONFiles(paths ...string) *Builder {
	for _, path := range paths {
		// A reload must find the file even if the host has changed its directory.
		absolute, err := filepath.Abs(path)
		if err != nil {
			return b.fail(err)
		}
		b.sources = append(b.sources, absolute)
	}
	return b
}

// FromJSON adds the servers of a config file's content.
func (b *Builder) FromJSON(data []byte) *Builder {
	b.sources = append(b.sources, bytes.Clone(data))
	return b
}

// WithServers adds servers given in Go. Their values are literal.
func (b *Builder) WithServers(servers ...config.Server) *Builder {
	b.sources = append(b.sources, slices.Clone(servers))
	return b
}

// RegisterInMemoryServer adds a go-sdk server that runs in this process. The
// factory makes a new one for each start, with a context that ends when that
// one is stopped. An entry of the same name in another source loses its command or
// URL, but can still disable the server or give it Args and Input.
func (b *Builder) RegisterInMemoryServer(name string, factory func(context.Context, config.Server) (*mcp.Server, error)) *Builder {
	if name == "" || factory == nil {
		return b.fail(fmt.Errorf("in-memory server %q needs a name and a factory", name))
	}
	b.inProcess[name] = inProcess{server: factory}
	return b
}

// RegisterTransport adds a server that is reached through the host's own
// go-sdk transport, such as one over a WebSocket. The factory makes a new
// transport for each start. Entries of the same name apply as they do for
// [Builder.RegisterInMemoryServer].
func (b *Builder) RegisterTransport(name string, factory func(context.Context, config.Server) (mcp.Transport, error)) *Builder {
	if name == "" || factory == nil {
		return b.fail(fmt.Errorf("transport %q needs a name and a factory", name))
	}
	b.inProcess[name] = inProcess{transport: factory}
	return b
}

// WithEnv replaces the process's environment as the source of config
// variables and of what children inherit.
func (b *Builder) WithEnv(lookup func(name string) (string, bool)) *Builder {
	b.env = lookup
	return b
}

// WithInputs resolves ${input:id} in config files. Each id is asked for once.
func (b *Builder) WithInputs(ask func(config.Input) (string, error)) *Builder {
	b.input = ask
	return b
}

// WatchFiles reloads when a config file changes, or a file that it includes, such
// as an envFile. Each outcome is logged, and is a Reloaded event on [View.WatchEvents].
func (b *Builder) WatchFiles() *Builder {
	b.watchFiles = true
	return b
}

// RequireAll makes every enabled server required: the first that fails to
// start stops the others and is Spawn's error.
func (b *Builder) RequireAll() *Builder {
	b.requireAll = true
	return b
}

// WithStartWait makes Spawn return after d at the latest, unless a required
// server is still starting. The others join through the channels.
func (b *Builder) WithStartWait(d time.Duration) *Builder {
	b.startWait = &d
	return b
}

// WithCache keeps each server's tools, prompts, instructions and protocol era
// in dir. Spawn does not wait for a server that is found there. A listing is
// found only with the credentials that fetched it, so the search comes after
// [Builder.OnPrepare] and [Builder.WithHeaders].
func (b *Builder) WithCache(dir string) *Builder {
	if dir == "" {
		return b.fail(errors.New("WithCache needs a folder"))
	}
	var err error
	if b.cacheDir, err = filepath.Abs(dir); err != nil {
		return b.fail(err)
	}
	return b
}

// CacheOnly lists what the cache has, however old, and never starts or contacts
// a server. Calls fail. It suits work such as completion in a shell.
func (b *Builder) CacheOnly() *Builder {
	b.cacheOnly = true
	return b
}

// PartOf says that the runtime is given only some entries of a config, and how
// to read all of them. The others are never started. They are read only to decide
// whether a login from version 1 of the token store fits just one entry.
func (b *Builder) PartOf(wholeConfig func() ([]config.Server, error)) *Builder {
	b.wholeConfig = wholeConfig
	return b
}

// WithRoots offers servers these folders or file URLs as roots. It also allows
// [View.SetRoots], so call it even with none to add some later.
func (b *Builder) WithRoots(roots ...string) *Builder {
	parsed, err := parseRoots(roots)
	if err != nil {
		return b.fail(err)
	}
	b.roots = append(append([]*mcp.Root{}, b.roots...), parsed...)
	return b
}

// WithClientInfo sets the name and version that servers are told.
func (b *Builder) WithClientInfo(name, version string) *Builder {
	b.info = mcp.Implementation{Name: name, Version: version}
	return b
}

// WithExtension tells servers that the host supports an extension of the
// protocol. Its name has a prefix and a slash, as in "io.modelcontextprotocol/ui".
// settings is a JSON object, or nil.
func (b *Builder) WithExtension(name string, settings json.RawMessage) *Builder {
	settings, err := wire.CheckExtension(name, settings)
	if err != nil {
		return b.fail(err)
	}
	if b.extensions == nil {
		b.extensions = map[string]json.RawMessage{}
	}
	b.extensions[name] = settings
	return b
}

// WithLogger logs to log, servers' own log messages included. By default
// nothing is logged. Entries are written from a goroutine of their own, so a log
// that blocks holds nothing up; Close waits a second at most for the last.
func (b *Builder) WithLogger(log *zap.Logger) *Builder {
	b.log = log
	return b
}

// WithSlog is [Builder.WithLogger] for log/slog.
func (b *Builder) WithSlog(log *slog.Logger) *Builder { return b.WithLogger(zapslog.New(log)) }

// WithServerLogLevel asks servers for their log messages from this level up,
// such as "debug" or "warning". By default it is the logger's level.
func (b *Builder) WithServerLogLevel(level string) *Builder {
	if !slices.Contains(wire.LogLevels, level) {
		return b.fail(fmt.Errorf("%q is not an MCP log level", level))
	}
	b.logLevel = level
	return b
}

// WithTelemetry records a span for each call, passes its trace context to the
// server, and reports metrics. Either provider may be nil.
func (b *Builder) WithTelemetry(tracers trace.TracerProvider, meters metric.MeterProvider) *Builder {
	b.tracers, b.meters = tracers, meters
	return b
}

// OnElicitation gives f the questions that would go to [View.Elicitations],
// each on a goroutine of its own. f may answer after it has returned.
func (b *Builder) OnElicitation(f func(*commands.Elicitation)) *Builder {
	b.onElicit = f
	return b
}

// WithoutElicitation tells servers that they cannot ask questions.
func (b *Builder) WithoutElicitation() *Builder {
	b.noElicit = true
	return b
}

// OnSampling lets servers use the host's model.
func (b *Builder) OnSampling(f func(ctx context.Context, server string, params *mcp.CreateMessageParams) (*mcp.CreateMessageResult, error)) *Builder {
	b.onSample = func(ctx context.Context, server string, raw json.RawMessage) (json.RawMessage, error) {
		var params mcp.CreateMessageParams
		if err := json.Unmarshal(raw, &params); err != nil {
			return nil, err
		}
		result, err := f(ctx, server, &params)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	return b
}

// OnPrepare has f complete a copy of a server's entry before each attempt, for
// example with secrets from a vault. An error fails that attempt. Only the
// fields that say how to reach the server are taken from the result.
func (b *Builder) OnPrepare(f func(context.Context, config.Server) (config.Server, error)) *Builder {
	b.prepare = f
	return b
}

// WithHeaders has f add headers to each HTTP request. For a call, its context
// has the caller's values; for the runtime's own requests it has none.
func (b *Builder) WithHeaders(f func(ctx context.Context, server string) (http.Header, error)) *Builder {
	b.headers = f
	return b
}

// WithHTTPClient sets the client for HTTP servers and OAuth. Its Timeout is not
// applied to MCP requests, which have their own.
func (b *Builder) WithHTTPClient(client *http.Client) *Builder {
	b.http = client
	return b
}

// WithProxy picks the proxy for HTTP servers and OAuth, in place of the process's
// variables. A client from [Builder.WithHTTPClient] keeps its own.
func (b *Builder) WithProxy(proxy func(*http.Request) (*url.URL, error)) *Builder {
	b.proxy = proxy
	return b
}

// WithOAuthHandler sets how servers are logged in to. See package client/oauth.
func (b *Builder) WithOAuthHandler(handler commands.OAuthHandler) *Builder {
	b.oauth = handler
	return b
}

// WithTokenStore keeps tokens in store, under a namespace such as the id of the
// host's user. By default they are held in memory only.
func (b *Builder) WithTokenStore(store oauth.Store, namespace string) *Builder {
	b.tokens, b.namespace = store, namespace
	return b
}
