package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/filewatch"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// refusalWait is how long the runtime gets to add the servers that new profiles
// name, before the gateway's refusal of those profiles is logged.
const refusalWait = time.Second

// gatewaySections reads the gateway's own keys from the config files.
type gatewaySections struct {
	paths []string
	files filewatch.Files // the paths, and what the sections include
}

func (s *gatewaySections) load(ctx context.Context) (cfg gateway.Config, err error) {
	sources := collect(s.paths, func(path string) any { return path })
	err = s.files.Read(ctx, func(onRead func(string)) error {
		cfg, err = gateway.LoadConfig(config.Loader{Input: presetInput, OnRead: onRead}, sources...)
		return err
	})
	return cfg, err
}

// reloader keeps a gateway's tokens, profiles and limits up with its files. It
// watches them itself: the runtime's reload waits for busy servers, and its events can be missed.
type reloader struct {
	sections *gatewaySections
	runtime  *supervisor.Runtime
	gateway  *gateway.Server
	log      *zap.Logger

	// refused is a config that the gateway has not taken, or nil. Its profiles may
	// name servers or tools that are yet to come, so it is tried as servers change.
	refused *gateway.Config
	refusal error
}

// run reloads on each change of the files and each hangup, until ctx ends.
func (r *reloader) run(ctx context.Context, hangups <-chan os.Signal) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	saved := make(chan struct{})
	watching.Go(func() {
		r.sections.files.Watch(ctx, zap.NewNop(), func() { // the runtime logs which file it waits for
			select {
			case saved <- struct{}{}:
			case <-ctx.Done():
			}
		})
	})

	statuses := r.runtime.WatchStatus(ctx)
	var reportDue <-chan time.Time
	for {
		select {
		case <-hangups:
			r.reload(ctx) // first, so that a revocation does not wait for the runtime
			r.reloadServers(ctx)
			reportDue = time.After(refusalWait)
		case <-saved:
			r.reload(ctx)
			reportDue = time.After(refusalWait)
		case <-reportDue:
			if r.refused != nil {
				r.report(r.refusal)
			}
		case _, open := <-statuses:
			if !open {
				return
			}
			if r.refused != nil {
				r.apply(*r.refused)
			}
		}
	}
}

// reloadServers does not wait for the outcome, which the runtime logs.
func (r *reloader) reloadServers(ctx context.Context) {
	select {
	case r.runtime.Commands() <- commands.NewReload(ctx):
	case <-r.runtime.Done():
	}
}

func (r *reloader) reload(ctx context.Context) {
	r.refused = nil
	cfg, err := r.sections.load(ctx)
	if err == nil {
		r.apply(cfg)
	} else if ctx.Err() == nil {
		r.report(err)
	}
}

func (r *reloader) apply(cfg gateway.Config) {
	r.refusal = r.gateway.Reconfigure(cfg)
	if r.refusal != nil {
		r.refused = &cfg
		return
	}
	r.refused = nil
	r.log.Info("the gateway's config was reloaded")
}

func (r *reloader) report(err error) {
	r.log.Error("the gateway keeps its previous tokens, profiles and limits", zap.Error(err))
}
