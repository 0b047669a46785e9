package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/shell"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
)

// How the commands of one shell session take turns. A session has one entry for each
// server, and each command may read another, as in `STAGE=test mcpvisor call ...`. So a
// command holds its entries during each exchange, and one that needs others waits.

// shellLife is how long a shell session with no instance is remembered. Its mark outlasts that.
const shellLife = 35 * time.Minute

// shellClient is what servers are told of a shell, as they would be by a command that works alone.
var shellClient = bridge.Client{Capabilities: json.RawMessage(`{"elicitation":{"form":{},"url":{}}}`)}

// shellMember is the commands of one folder, with one --session. Its config's lock guards all but the mark.
type shellMember struct {
	member
	mark     *shell.Mark
	lastUsed time.Time
	entries  map[string]*heldEntry // by server
	// exchanges counts those under way, and released is closed and replaced when one ends.
	exchanges int
	released  chan struct{}
}

// heldEntry is the entry by which a session reaches a server now.
type heldEntry struct {
	server    config.Server
	workspace control.Workspace // the last that has read it so
	holders   int
}

// enterShell reads the config for a command, gives its session those entries, and waits for the servers as it asks.
// The entries stay until release is called.
func (c *served) enterShell(ctx context.Context, x *control.Exchange) (m *shellMember, release func(), err error) {
	for release == nil {
		var turn <-chan struct{}
		err = c.withDeployment(ctx, *x.Workspace, func(d *deployment, r *reading) (err error) {
			// The command has not asked for the inputs of other servers, so their entries stay.
			servers := r.only(x.Servers)
			if blocker := c.shellInTheWay(d, x.Shell.Name, servers); blocker != nil {
				turn = blocker.released
				return nil
			}
			if m, err = c.shellIn(ctx, d, r, x.Shell); err != nil {
				return err
			}
			// Not with ctx: if that ended meanwhile, nobody would know which entries the session has.
			if err := m.switchTo(d.life, servers, r.workspace); err != nil {
				return err
			}
			release = c.hold(m, x.Servers)
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
		if turn != nil {
			select {
			case <-turn:
			case <-ctx.Done():
				return nil, nil, ctx.Err()
			}
		}
	}
	var waits sync.WaitGroup
	for _, server := range x.Servers {
		waits.Go(func() { await(ctx, m.view, server, x.Shell) })
	}
	waits.Wait()
	return m, release, nil
}

// resumeShell is enterShell for a command that has entered before. Unless another has come between, it reads nothing.
func (c *served) resumeShell(ctx context.Context, x *control.Exchange) (m *shellMember, release func(), err error) {
	c.mu.Lock()
	if _, m = c.findShell(x.Shell.Name); m != nil && m.hasEntriesOf(*x.Workspace, x.Servers) {
		release = c.hold(m, x.Servers)
	}
	c.mu.Unlock()
	if release == nil {
		return c.enterShell(ctx, x)
	}
	return m, release, nil
}

// findShell returns nil if there is none of this name. A shell is a member of only one deployment.
func (c *served) findShell(name string) (*deployment, *shellMember) {
	for _, d := range c.deployments {
		if m := d.shells[name]; m != nil {
			return d, m
		}
	}
	return nil, nil
}

// shellInTheWay returns the session of this name if another of its commands is at work in another deployment, or with other entries.
func (c *served) shellInTheWay(d *deployment, name string, servers []config.Server) *shellMember {
	present, m := c.findShell(name)
	if m == nil || m.exchanges == 0 {
		return nil
	}
	isHeldOtherwise := func(s config.Server) bool {
		held := m.entries[s.Name]
		return held != nil && held.holders > 0 && !s.Shared && !isSameAddress(held.server, s)
	}
	if present != d || slices.ContainsFunc(servers, isHeldOtherwise) {
		return m
	}
	return nil
}

// shellIn returns a shell's member of d, to which it moves the session if need be.
func (c *served) shellIn(ctx context.Context, d *deployment, r *reading, named *control.Shell) (*shellMember, error) {
	present, m := c.findShell(named.Name)
	if present == d {
		return m, nil
	}
	if m != nil {
		present.endShell(named.Name)
	}
	mark, written := shell.OpenMark(named.Mark)
	joined, err := d.join(ctx, named.Name, r, written)
	if err != nil {
		return nil, err
	}
	m = &shellMember{member: joined, mark: mark, entries: map[string]*heldEntry{}, released: make(chan struct{})}
	d.shells[named.Name] = m
	return m, nil
}

func (m *shellMember) switchTo(ctx context.Context, servers []config.Server, w control.Workspace) error {
	for _, s := range servers {
		if m.entries[s.Name] == nil {
			m.entries[s.Name] = &heldEntry{}
		}
		m.entries[s.Name].server, m.entries[s.Name].workspace = s, w
	}
	return errors.Join(m.use(ctx, servers), bridge.ViewOf(m.view.Source()).Declare(ctx, shellClient))
}

func (m *shellMember) hasEntriesOf(w control.Workspace, servers []string) bool {
	for _, server := range servers {
		if held := m.entries[server]; held == nil || !reflect.DeepEqual(held.workspace, w) {
			return false
		}
	}
	return true
}

// hold keeps a session, and its entries for some servers, until release is called. The caller holds the lock, which release takes.
func (c *served) hold(m *shellMember, servers []string) (release func()) {
	var entries []*heldEntry
	for _, server := range servers {
		if held := m.entries[server]; held != nil {
			held.holders++
			entries = append(entries, held)
		}
	}
	m.exchanges++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, held := range entries {
			held.holders--
		}
		m.exchanges--
		m.lastUsed = time.Now()
		close(m.released)
		m.released = make(chan struct{})
	}
}

func (d *deployment) endShell(name string) {
	d.endSession(d.shells[name].member)
	delete(d.shells, name)
}

func (d *deployment) endIdleShells() {
	for name, m := range d.shells {
		if m.exchanges == 0 && time.Since(m.lastUsed) > shellLife && len(m.view.Instances()) == 0 {
			d.endShell(name)
		}
	}
}
