package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// predecessorWait is how long a daemon that is stopping gets to finish.
const predecessorWait = 15 * time.Second

// Options are what the daemon takes from the CLI.
type Options struct {
	// Builder starts a chain with the account's cache and tokens.
	Builder func() *supervisor.Builder
	// TokenDir returns where a command with a workspace's variables keeps its logins, or "".
	TokenDir func(lookup func(string) (string, bool)) string
	// Input answers a config's input from a workspace's variables.
	Input func(lookup func(string) (string, bool), in config.Input) (string, error)
	// Logins holds the key of task ids, which then outlast the daemon.
	Logins gateway.Logins
	// IdleLimit is how long it runs with no client, unless it was asked to with up.
	IdleLimit time.Duration
	// Log gets what is about no server.
	Log *zap.Logger
}

type daemon struct {
	Options
	life     context.Context
	stop     context.CancelFunc
	listener *control.Listener

	mu        sync.Mutex
	configs   map[string]*served // by the key of their real paths
	exchanges int
	lastUsed  time.Time
}

// Run serves until ctx ends, the last config is taken down, or it has been idle. It returns when all servers are gone.
func Run(ctx context.Context, opts Options) error {
	dir, err := control.MakeDir()
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "daemon.lock"))
	wait, cancel := context.WithTimeout(ctx, predecessorWait)
	defer cancel()
	if locked, err := lock.TryLockContext(wait, 10*time.Millisecond); !locked {
		return fmt.Errorf("another daemon holds %s and does not answer: %w", lock.Path(), err)
	}
	defer lock.Close()

	d := &daemon{Options: opts, configs: map[string]*served{}, lastUsed: time.Now()}
	if d.listener, err = control.Listen(control.DaemonSocket); err != nil {
		return err
	}
	d.life, d.stop = context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { d.listener.Serve(d.life, d.handle) })
	d.sweepUntilIdle(ctx)
	_, _ = d.down(nil) // only one config can be absent
	serving.Wait()
	return nil
}

func (d *daemon) sweepUntilIdle(ctx context.Context) {
	sweeps := time.Tick(min(time.Minute, d.IdleLimit/4))
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.life.Done():
			return
		case <-sweeps:
		}
		d.mu.Lock()
		configs := slices.Collect(maps.Values(d.configs))
		isKeptUp := slices.ContainsFunc(configs, func(c *served) bool { return c.keptUp.Load() })
		isIdle := d.exchanges == 0 && !isKeptUp && time.Since(d.lastUsed) > d.IdleLimit
		d.mu.Unlock()
		if isIdle {
			return
		}
		for _, c := range configs {
			c.sweep()
		}
	}
}

func (d *daemon) countExchange(delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.exchanges += delta
	d.lastUsed = time.Now()
}

func (d *daemon) handle(ctx context.Context, x *control.Exchange) (control.Reply, error) {
	if x.Op == control.Down {
		isLast, err := d.down(x.Config)
		if isLast {
			x.HangUpAtExit()
		}
		return control.Reply{}, err
	}
	brings := x.Op == control.Up || x.Op == control.Connect
	// An editor that was connected before an upgrade must find its way back. It only passes messages on.
	var otherVersion error
	if x.Editor == nil || !x.Editor.Resumed {
		otherVersion = x.CheckVersion("the daemon", "`mcpvisor down --all` stops it, and editors then connect again by themselves")
	}
	c, err := d.find(x.Config, brings && otherVersion == nil)
	if otherVersion != nil && (brings || err == nil) {
		return control.Reply{}, otherVersion
	}
	if err != nil {
		return control.Reply{}, err
	}
	d.countExchange(1)
	defer d.countExchange(-1)
	defer func() {
		if brings && c.isUnread() {
			_, _ = d.down(x.Config) // another exchange may have done that
		}
	}()

	switch x.Op {
	case control.Up:
		return control.Reply{}, d.up(ctx, c, x)
	case control.Connect:
		return control.Reply{}, c.serveEditor(ctx, x)
	case control.Open:
		return c.openShell(ctx, x)
	case control.Forward:
		return c.forward(ctx, x)
	default:
		return c.Answer(ctx, x)
	}
}

// find returns a config that the daemon has, or with add a new one.
func (d *daemon) find(paths []string, add bool) (*served, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := control.Key(paths...)
	if d.configs == nil { // it is stopping
		return nil, control.ErrAbsent
	}
	if d.configs[key] == nil && add {
		d.configs[key] = newServed(d.Options)
	}
	if d.configs[key] == nil {
		return nil, control.ErrAbsent
	}
	return d.configs[key], nil
}

func (d *daemon) up(ctx context.Context, c *served, x *control.Exchange) error {
	if x.Workspace == nil {
		return errors.New("the request has no workspace")
	}
	err := c.withDeployment(ctx, *x.Workspace, func(*deployment, *reading) error { return nil })
	if err == nil {
		c.keptUp.Store(true)
	}
	return err
}

// down stops a config, or with nil all of them, and the daemon with its last. It returns when their processes are gone.
func (d *daemon) down(paths []string) (isLast bool, err error) {
	d.mu.Lock()
	var stopping []*served
	for key, c := range d.configs {
		if paths == nil || key == control.Key(paths...) {
			stopping = append(stopping, c)
			delete(d.configs, key)
		}
	}
	isLast = len(d.configs) == 0 && (paths == nil || stopping != nil)
	if isLast {
		d.configs = nil
		d.listener.Close()
		defer d.stop()
	}
	d.mu.Unlock()

	var closing sync.WaitGroup
	for _, c := range stopping {
		closing.Go(c.close)
	}
	closing.Wait()
	if stopping == nil && !isLast {
		return false, control.ErrAbsent
	}
	return isLast, nil
}
