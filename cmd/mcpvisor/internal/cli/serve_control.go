package cli

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/daemon"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// offerControl lets status, logs, history and restart reach a serve --http, until stop is called.
// A gateway that has no place for the socket, as on a read-only file system, serves without it.
func offerControl(files []string, observed *daemon.Observed, rt *supervisor.Runtime, log *zap.Logger) (stop func()) {
	observed.Runtimes = func() []*supervisor.Runtime { return []*supervisor.Runtime{rt} }
	var listener *control.Listener
	known, err := control.RealPaths(files)
	if err == nil {
		listener, err = control.Listen(control.ServeSocket(known))
	}
	if err != nil {
		log.Warn("status, logs, history and restart cannot reach this gateway", zap.Error(err))
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		listener.Serve(ctx, func(ctx context.Context, x *control.Exchange) (control.Reply, error) {
			if err := x.CheckVersion("serve", "run the command of its version, or restart it"); err != nil {
				return control.Reply{}, err
			}
			return observed.Answer(ctx, x)
		})
	})
	return func() {
		listener.Close()
		cancel()
		serving.Wait()
	}
}

// describeCaller names the user and the client of a call through the gateway.
func describeCaller(ctx context.Context) string {
	return cmp.Or(strings.TrimSpace(commands.OwnerOf(ctx).User+" "+gateway.ClientName(ctx)), "unnamed")
}
