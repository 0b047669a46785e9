// Daemon keeps the servers of a config file alive for as long as it runs, and
// calls one of their tools on a schedule.
//
//	daemon -config mcp.json -tool backup__run -every 1h
//
// It reloads on SIGHUP, and when the file or one that it includes changes. On
// SIGTERM or Ctrl-C it lets the call in flight finish; a second signal ends it at
// once. It logs JSON to stderr, and GET /healthz shows each server's state.
// mcpvisor-daemon.service runs it under systemd.
package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

var (
	configFile = flag.String("config", "", "the MCP config `file` (required)")
	cacheDir   = flag.String("cache", "", "a `folder` for the servers' listings")
	address    = flag.String("listen", "127.0.0.1:8080", "the `address` of the health endpoint")
	tool       = flag.String("tool", "", "the tool to call, such as backup__run")
	arguments  = flag.String("args", "{}", "its arguments, as JSON")
	every      = flag.Duration("every", time.Minute, "the pause between calls")
	drain      = flag.Duration("drain", 30*time.Second, "how long a call may delay the exit")
)

func main() {
	flag.Parse()
	if *configFile == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	log := zap.Must(zap.NewProduction(zap.AddStacktrace(zap.PanicLevel)))
	if err := run(log); err != nil {
		log.Fatal("the daemon failed", zap.Error(err))
	}
}

func run(log *zap.Logger) error {
	stopping, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	listener, err := net.Listen("tcp", *address)
	if err != nil {
		return err
	}
	defer listener.Close()

	// Nobody is there to answer questions, and only required servers are worth waiting for.
	builder := supervisor.MCP().FromJSONFiles(*configFile).WatchFiles().WithLogger(log).WithoutElicitation().WithStartWait(0)
	if *cacheDir != "" {
		builder.WithCache(*cacheDir)
	}
	rt, err := builder.Spawn(stopping)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	var work sync.WaitGroup
	defer work.Wait()
	defer rt.Close()

	web := &http.Server{Handler: health(rt, stopping.Done()), ReadHeaderTimeout: 5 * time.Second}
	defer web.Close()
	broken := make(chan error, 1)
	go func() { broken <- web.Serve(listener) }()
	if *tool != "" {
		work.Go(func() { callOnSchedule(rt, log, stopping.Done()) })
	}
	log.Info("ready", zap.Stringer("address", listener.Addr()))

	for {
		select {
		case <-hangups:
			// The runtime logs the outcome, so there is no need to wait for it.
			rt.Commands() <- commands.NewReload(context.Background())
		case err := <-broken:
			restoreSignals() // this ends the schedule
			return err
		case <-stopping.Done():
			restoreSignals() // a second one kills us, which leaves no server behind either
			log.Info("draining")
			ctx, cancel := context.WithTimeout(context.Background(), *drain)
			defer cancel()
			return rt.Shutdown(ctx)
		}
	}
}

// callOnSchedule stands for the daemon's own work. It needs no retry loop: a call
// waits for a server that is restarting.
func callOnSchedule(rt *supervisor.Runtime, log *zap.Logger, stopping <-chan struct{}) {
	for {
		// Its context is not the signal's, which would cancel what Shutdown lets finish.
		res, err := rt.Call(context.Background(), *tool, []byte(*arguments))
		switch {
		case errors.Is(err, commands.ErrOutcomeUnknown):
			log.Error("the tool may have run", zap.Error(err))
		case errors.Is(err, commands.ErrStateLost):
			// Each call here is a whole job. One of several steps would have to start over.
			log.Error("the server has lost its state", zap.Error(err))
		case errors.Is(err, commands.ErrNotSent):
			log.Warn("the tool did not run", zap.Error(err))
		case err != nil:
			log.Error("the server refused the call", zap.Error(err))
		case res.Restarted:
			log.Warn("the tool ran", zap.Bool("failed", res.IsError), zap.String("notice", commands.RestartNotice))
		default:
			log.Info("the tool ran", zap.Bool("failed", res.IsError))
		}
		select {
		case <-time.After(*every):
		case <-stopping:
			return
		}
	}
}
