package daemon

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/journal"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/filewatch"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// served is a config that the daemon has.
type served struct {
	Observed
	opts Options
	// keptUp says that up has asked for it, so the daemon does not end for idleness.
	keptUp atomic.Bool
	// background has its watches of files and the ends of its members.
	background sync.WaitGroup

	// mu guards the deployments and their members. It is not held while a server is waited for.
	mu          sync.Mutex
	deployments []*deployment
	editors     int // so far, which numbers them
	closed      bool
}

func newServed(opts Options) *served {
	c := &served{opts: opts}
	c.Runtimes = func() (all []*supervisor.Runtime) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, d := range c.deployments {
			all = append(all, d.rt)
		}
		return all
	}
	return c
}

// withDeployment reads the config for a workspace, and calls use with the deployment that fits it. use runs under the lock.
func (c *served) withDeployment(ctx context.Context, w control.Workspace, use func(*deployment, *reading) error) error {
	r, err := c.opts.read(ctx, w, new(filewatch.Files))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return control.ErrAbsent
	}
	d := c.fitting(r)
	if d == nil { // the files may have changed only just now
		c.reloadLocked(ctx)
		d = c.fitting(r)
	}
	if d == nil {
		if d, err = c.deploy(ctx, r); err != nil {
			return err
		}
	}
	return use(d, r)
}

// isUnread reports whether nobody has been able to read the config.
func (c *served) isUnread() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.closed && len(c.deployments) == 0
}

func (c *served) fitting(r *reading) *deployment {
	i := slices.IndexFunc(c.deployments, func(d *deployment) bool { return d.first.fitsWith(r) })
	if i < 0 {
		return nil
	}
	return c.deployments[i]
}

func (c *served) deploy(ctx context.Context, r *reading) (*deployment, error) {
	clientOf := func(ctx context.Context) string { return commands.OwnerOf(ctx).Session }
	b := c.Watch(gateway.Prepare(c.opts.Builder()), journal.WithoutServers(c.opts.Log), clientOf).OnDemand().WithServers(r.servers...)
	r.remote.applyTo(b)
	if len(r.workspace.Roots) > 0 {
		b.WithRoots(r.workspace.Roots...)
	}
	rt, err := b.Spawn(ctx)
	if err != nil {
		return nil, err
	}
	d := &deployment{config: c, rt: rt, first: r, members: map[string]*member{}}
	d.life, d.end = context.WithCancel(context.Background())
	c.deployments = append(c.deployments, d)
	c.watch(d.life, r.files)
	return d, nil
}

// watch reloads whenever some files have been saved, until ctx ends.
func (c *served) watch(ctx context.Context, files *filewatch.Files) {
	c.background.Go(func() {
		files.Watch(ctx, zap.NewNop(), func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.reloadLocked(ctx)
		})
	})
}

func (c *served) reloadLocked(ctx context.Context) {
	for _, d := range c.deployments {
		d.reload(context.WithoutCancel(ctx))
	}
}

// sweep ends the shells that have long been idle, and then a deployment that nobody uses, unless it is the only one.
func (c *served) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range slices.Clone(c.deployments) {
		d.endIdleShells()
		if len(d.members) == 0 && len(c.deployments) > 1 {
			c.deployments = slices.DeleteFunc(c.deployments, func(other *deployment) bool { return other == d })
			c.background.Go(d.close)
		}
	}
}

// close returns when the config's servers are gone.
func (c *served) close() {
	c.mu.Lock()
	c.closed = true
	for _, d := range c.deployments {
		for _, m := range d.members {
			m.disconnect(true)
		}
		c.background.Go(d.close)
	}
	c.deployments = nil
	c.mu.Unlock()
	c.background.Wait()
}
