package cli

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/daemon"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/folders"
	"github.com/mcpvisor/mcpvisor/internal/logqueue"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	// clientWait is how long servers wait for the client on stdio, so that they start once and are told of it.
	clientWait = time.Second
	// lastResponsesWait is how long the last responses get to leave.
	lastResponsesWait = time.Second
	// heapFloor is counted as live, and never touched. The heap is otherwise so
	// small that under load the collector would run every few hundred calls.
	heapFloor = 32 << 20
)

func (a *app) serveCommand() *cobra.Command {
	var address, server string
	var operating operatorFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve all servers as one, on stdio or HTTP",
		Long: `Serve all servers as one MCP server: on stdio, or with --http at /mcp.
Each is also served alone, under its own names, at /mcp/SERVER. With --server,
only that one is started and served.

The config is read again on SIGHUP, and whenever it or a file that it includes
changes. Its keys "auth", "authorization", "audit" and "gateway" set tokens,
profiles, the audit log and limits. Without "auth", only this machine is served.
SIGTERM lets calls finish first. Traces go to $OTEL_EXPORTER_OTLP_ENDPOINT, if it is set.`,
		Example: `  mcpvisor serve -c mcp.json
  mcpvisor serve -c mcp.json --http :8080
  mcpvisor serve -c mcp.json --http :8443 --tls-cert cert.pem --tls-key key.pem --admin :9090
  mcpvisor serve -c mcp.json --server git`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.serve(cmd.Context(), address, server, cmd.Flags().Changed("http"), operating)
		},
	}
	cmd.Flags().StringVar(&address, "http", "", "serve streamable HTTP on `ADDR`, such as :8080")
	cmd.Flags().StringVar(&server, "server", "", "serve only the server `NAME`, under its own names")
	operating.addTo(cmd)
	return cmd
}

func (a *app) serve(ctx context.Context, address, server string, overHTTP bool, operating operatorFlags) error {
	files, err := a.files()
	if err != nil {
		return err
	}
	hangups := a.takeHangups()
	sections := &gatewaySections{paths: files}
	cfg, err := sections.load(ctx)
	if err != nil {
		return misuse(err, "Mend the file, or name another with -c FILE.")
	}
	options, err := operating.gatewayOptions(overHTTP)
	if err != nil {
		return err
	}
	admin, err := operating.listenAdmin()
	if err != nil {
		return err
	}
	defer admin.close()
	var listener net.Listener
	if overHTTP {
		if listener, err = cfg.Listen(address); err != nil {
			return misuse(err)
		}
		defer listener.Close()
	}

	log, stopLog := logqueue.New(a.serviceLog()) // nobody may be reading standard error
	defer stopLog()
	b := gateway.Prepare(a.builder()).WithLogger(log).WithInputs(presetInput).FromJSONFiles(files...).WatchFiles().WithStartWait(0)
	var observed daemon.Observed
	if overHTTP {
		observed.Watch(b, log, describeCaller)
	} else {
		b.AwaitClient(clientWait)
	}
	if server != "" {
		if err := a.startOnly(b, server); err != nil {
			return err
		}
	}
	defer traceFromEnvironment(ctx, b, log)()
	rt, err := b.Spawn(ctx)
	if errors.Is(err, commands.ErrUnavailable) {
		return failed(err)
	} else if err != nil {
		return misuse(err)
	}
	defer rt.Close()
	// The gateway outlives the signal, which only begins its drain.
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	var reloading sync.WaitGroup
	defer reloading.Wait()
	defer stop()
	gw, err := startGateway(ctx, rt, cfg, server, log, options...)
	if err != nil {
		return misuse(err)
	}
	defer gw.Close()
	admin.serve(gw, log)
	reloader := &reloader{sections: sections, runtime: rt, gateway: gw, log: log}
	reloading.Go(func() { reloader.run(life, hangups) })

	defer runtime.KeepAlive(make([]byte, heapFloor))
	served := make(chan error, 1)
	if overHTTP {
		web := gateway.NewHTTPServer(gw)
		defer closeHTTP(web)
		defer offerControl(files, &observed, rt, log)()
		log.Info("serving", zap.String("url", gw.URL(listener.Addr())))
		go func() { served <- operating.serveOn(web, listener) }()
	} else {
		go func() { served <- gw.ServeStdio(life, os.Stdin, os.Stdout) }()
	}
	if err := awaitEnd(ctx, served, checkProfiles(gw, cfg)); !errors.Is(err, errSignalled) {
		return err
	}
	log.Info("stopping once the calls in progress have ended")
	if gw.Shutdown(life) != nil {
		log.Warn("calls that did not end in time were cancelled")
	}
	if !overHTTP {
		<-served
	}
	return nil
}

// checkProfiles gives the outcome of holding the profiles against what the servers list.
// No client waits for that, since a faulty profile gets nothing of the server that it is wrong about.
func checkProfiles(gw *gateway.Server, cfg gateway.Config) <-chan error {
	checked := make(chan error, 1)
	if cfg.Authorization == nil {
		checked <- nil
	} else {
		go func() { checked <- gw.CheckProfiles() }()
	}
	return checked
}

var errSignalled = errors.New("a signal has come")

// awaitEnd returns when the profiles are found faulty, serving has ended, or a signal has come.
func awaitEnd(ctx context.Context, served, checked <-chan error) error {
	select {
	case err := <-checked:
		if err != nil {
			return misuse(err)
		}
	case <-ctx.Done():
		return errSignalled
	}
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
		return errSignalled
	}
}

func startGateway(ctx context.Context, rt *supervisor.Runtime, cfg gateway.Config, server string, log *zap.Logger, options ...gateway.Option) (*gateway.Server, error) {
	options = append(options, gateway.WithLogger(log), gateway.WithLogins(gatewayLogins()), gateway.WithOneServer(server))
	return gateway.NewServer(context.WithoutCancel(ctx), rt, cfg, options...)
}

func gatewayLogins() (logins gateway.Logins) {
	if dir := ownPath(os.UserConfigDir, folders.Tokens); dir != "" {
		logins.Store = oauth.NewFileStore(dir) // the runtime's, which replicas share
	}
	return logins
}

func closeHTTP(web *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), lastResponsesWait)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		_ = web.Close()
	}
}

// serviceLog writes to standard error: lines for a person, or JSON with --json.
func (a *app) serviceLog() *zap.Logger {
	format, level := zap.NewProductionEncoderConfig(), zap.InfoLevel
	format.EncodeTime, format.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(format)
	if a.json {
		encoder = zapcore.NewJSONEncoder(format)
	}
	if a.verbose {
		level = zap.DebugLevel
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level))
}
