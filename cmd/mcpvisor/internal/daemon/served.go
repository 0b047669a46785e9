package daemon

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	// life ends when the config is taken down.
	life context.Context
	end  context.CancelFunc
	// keptUp says that up has asked for it, so it does not end for idleness.
	keptUp atomic.Bool
	// background has its watches of files and the ends of its deployments.
	background sync.WaitGroup

	// The daemon's lock guards these two.
	exchanges int
	lastUsed  time.Time

	// reloading is held for a whole reload, so that an older reading never follows a newer. It is taken before mu.
	reloading sync.Mutex
	// mu guards the deployments and their members. It is not held while a file is read, nor while a server starts.
	mu          sync.Mutex
	deployments []*deployment
	editors     int // so far, which numbers them
}

func newServed(opts Options) *served {
	c := &served{opts: opts}
	c.life, c.end = context.WithCancel(context.Background())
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
	ctx, cancel := c.bound(ctx)
	defer cancel()
	r, err := c.opts.read(ctx, w, new(filewatch.Files))
	if err == nil && c.isBehind(r) {
		c.reload(r)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return control.ErrAbsent
	}
	if err != nil {
		return err
	}
	d := c.fitting(r)
	if d == nil {
		if d, err = c.deploy(ctx, r); err != nil {
			return err
		}
	}
	return use(d, r)
}

// bound returns a context that also ends with the config.
func (c *served) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// isBehind reports whether r may know more than the deployments, as when the files have changed only just now.
func (c *served) isBehind(r *reading) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.fitting(r)
	return d == nil || d.gainsFrom(r)
}

// isUnread reports whether nobody has been able to read the config.
func (c *served) isUnread() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.life.Err() == nil && len(c.deployments) == 0
}

func (c *served) fitting(r *reading) *deployment {
	i := slices.IndexFunc(c.deployments, func(d *deployment) bool { return d.first().fitsWith(r) })
	if i < 0 {
		return nil
	}
	return c.deployments[i]
}

func (c *served) deploy(ctx context.Context, r *reading) (*deployment, error) {
	clientOf := func(ctx context.Context) string { return commands.OwnerOf(ctx).Session }
	b := c.Watch(gateway.Prepare(c.opts.Builder()), journal.WithoutServers(c.opts.Log), clientOf).OnDemand().WithServers(r.servers...)
	b.Use(tellOfCancelledWrites)
	r.remote.applyTo(b)
	if len(r.workspace.Roots) > 0 {
		b.WithRoots(r.workspace.Roots...)
	}
	rt, err := b.Spawn(ctx)
	if err != nil {
		return nil, err
	}
	d := &deployment{config: c, rt: rt, stopWatching: func() {}, editors: map[*editorMember]bool{}, shells: map[string]*shellMember{}}
	d.life, d.end = context.WithCancel(context.Background())
	c.deployments = append(c.deployments, d)
	d.setReadings([]*reading{r})
	return d, nil
}

// sweep ends the shells that have long been idle, and then a deployment that nobody uses, unless it is the only one.
func (c *served) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range slices.Clone(c.deployments) {
		d.endIdleShells()
		if len(d.editors)+len(d.shells) == 0 && len(c.deployments) > 1 {
			c.deployments = slices.DeleteFunc(c.deployments, func(other *deployment) bool { return other == d })
			c.background.Go(d.close)
		}
	}
}

// close returns when the config's servers are gone.
func (c *served) close() {
	c.mu.Lock()
	c.end()
	for _, d := range c.deployments {
		for e := range d.editors {
			d.dismiss(e, true)
		}
		c.background.Go(d.close)
	}
	c.deployments = nil
	c.mu.Unlock()
	c.background.Wait()
}
