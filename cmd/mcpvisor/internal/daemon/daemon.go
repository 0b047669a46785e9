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
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/shell"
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
	// IdleLimit is how long it keeps a config with no client, unless it was asked to with up.
	IdleLimit time.Duration
	// Log gets what is about no server.
	Log *zap.Logger
}

type daemon struct {
	Options
	life     context.Context
	stop     context.CancelFunc
	listener *control.Listener

	mu      sync.Mutex
	configs map[string]*served // by the key of their real paths; nil once it is stopping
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

	d := &daemon{Options: opts, configs: map[string]*served{}}
	if d.listener, err = control.Listen(control.DaemonSocket); err != nil {
		return err
	}
	d.life, d.stop = context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { d.listener.Serve(d.life, d.handle) })
	d.sweepUntilIdle(ctx)
	d.drop(nil)
	serving.Wait()
	return nil
}

// sweepUntilIdle drops each config that has been idle, and returns when none is left.
func (d *daemon) sweepUntilIdle(ctx context.Context) {
	started := time.Now()
	var marksSweptAt time.Time
	sweeps := time.Tick(min(time.Minute, d.IdleLimit/4))
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.life.Done():
			return
		case <-sweeps:
		}
		d.drop(d.isIdle)
		d.mu.Lock()
		configs := slices.Collect(maps.Values(d.configs))
		d.mu.Unlock()
		if len(configs) == 0 && time.Since(started) > d.IdleLimit {
			return
		}
		for _, c := range configs {
			c.sweep()
		}
		if time.Since(marksSweptAt) > 24*time.Hour {
			shell.RemoveExpiredMarks()
			marksSweptAt = time.Now()
		}
	}
}

// isIdle needs the lock.
func (d *daemon) isIdle(_ string, c *served) bool {
	return c.exchanges == 0 && !c.keptUp.Load() && time.Since(c.lastUsed) > d.IdleLimit
}

func (d *daemon) handle(ctx context.Context, x *control.Exchange) (control.Reply, error) {
	if x.Op == control.Down {
		return control.Reply{}, d.down(x)
	}
	brings := x.Op == control.Up || x.Op == control.Connect
	// An editor that was connected before an upgrade must find its way back. It only passes messages on.
	var otherVersion error
	if x.Editor == nil || !x.Editor.Resumed {
		otherVersion = x.CheckVersion("the daemon", "`mcpvisor down --all` stops it, and editors then connect again by themselves")
	}
	c, err := d.find(x.Config, brings && otherVersion == nil)
	if err == nil {
		defer d.release(c, brings)
	}
	if otherVersion != nil && (brings || err == nil) {
		return control.Reply{}, otherVersion
	}
	if err != nil {
		return control.Reply{}, err
	}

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
		ctx, cancel := c.bound(ctx) // or logs -f would wait on a config that is gone
		defer cancel()
		return c.Answer(ctx, x)
	}
}

// find returns a config that the daemon has, or with add a new one. It is not idle until it is released.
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
	d.configs[key].exchanges++
	return d.configs[key], nil
}

// release follows find. A config that was brought, and that nobody could read, is dropped with its last exchange.
func (d *daemon) release(c *served, wasBrought bool) {
	d.mu.Lock()
	c.exchanges--
	c.lastUsed = time.Now()
	d.mu.Unlock()
	if wasBrought && c.isUnread() {
		d.drop(func(_ string, other *served) bool { return other == c && c.exchanges == 0 })
	}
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

// down stops the request's config, or with none the daemon.
func (d *daemon) down(x *control.Exchange) error {
	var isNamed func(string, *served) bool
	if x.Config != nil {
		isNamed = func(key string, _ *served) bool { return key == control.Key(x.Config...) }
	}
	dropped, wasLast := d.drop(isNamed)
	if wasLast {
		x.HangUpAtExit()
	} else if dropped == 0 {
		return control.ErrAbsent
	}
	return nil
}

// drop stops the configs that match, or with nil all, and the daemon with its last.
// It returns when their processes are gone. matches runs under the lock.
func (d *daemon) drop(matches func(key string, c *served) bool) (dropped int, wasLast bool) {
	d.mu.Lock()
	var stopping []*served
	for key, c := range d.configs {
		if matches == nil || matches(key, c) {
			stopping = append(stopping, c)
			delete(d.configs, key)
		}
	}
	wasLast = len(d.configs) == 0 && (matches == nil || stopping != nil)
	if wasLast {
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
	return len(stopping), wasLast
}
