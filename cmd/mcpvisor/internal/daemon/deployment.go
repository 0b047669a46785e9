package daemon

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/shell"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	// reloadWait bounds the wait for changed servers to finish their calls. The change holds all the same.
	reloadWait = time.Second
	// shellLife is how long a shell session with no instance is remembered. Its mark outlasts that.
	shellLife = 35 * time.Minute
)

// deployment is a runtime and its members. Its config's lock guards it.
type deployment struct {
	config *served
	rt     *supervisor.Runtime
	life   context.Context
	end    context.CancelFunc

	// first is the reading of the workspace that brought it about. That gives the settings, and the servers that are shared.
	first   *reading
	gateway *gateway.Server // nil until an editor comes
	members map[string]*member
}

// member is a session of a deployment.
type member struct {
	view    *supervisor.View
	reading *reading
	// runnable holds the servers whose last entry was sound.
	runnable map[string]bool
	// hangUp ends an editor's connection. It is nil for a shell.
	hangUp       func(asked bool)
	stopWatching context.CancelFunc
	// These are a shell's.
	mark     *shell.Mark
	lastUsed time.Time
}

func (m *member) disconnect(asked bool) {
	if m.hangUp != nil {
		m.hangUp(asked)
	}
}

// join adds a session that has written to some servers in an earlier life.
func (d *deployment) join(ctx context.Context, id string, r *reading, written []string) (*member, error) {
	m := &member{view: d.rt.Session(id), reading: r, runnable: map[string]bool{}, stopWatching: func() {}}
	d.members[id] = m
	err := m.use(ctx, r.servers)
	if err == nil {
		err = m.view.AssumeLost(ctx, written...)
	}
	if err != nil {
		d.leave(m)
		return nil, err
	}
	return m, nil
}

func (m *member) use(ctx context.Context, servers []config.Server) error {
	for _, s := range servers {
		m.runnable[s.Name] = s.Validate() == nil
	}
	return m.view.UseEntries(ctx, servers...)
}

// leave ends a session, and so the instances that only it used. It can be repeated.
func (d *deployment) leave(m *member) {
	id := m.view.Owner().Session
	if d.members[id] != m {
		return
	}
	delete(d.members, id)
	m.stopWatching()
	m.disconnect(false)
	// The next session of this name must come after the end has begun, but need not wait for the processes.
	ctx, cancel := context.WithTimeout(d.life, 50*time.Millisecond)
	defer cancel()
	_ = m.view.End(ctx)
}

// reload reads the config again for everybody. A member that no longer fits leaves, and finds another deployment by itself.
func (d *deployment) reload(ctx context.Context) {
	log := d.config.opts.Log
	first, err := d.config.opts.read(ctx, d.first.workspace, d.first.files)
	if err != nil {
		log.Error("the changed config is not in force", zap.Error(err))
		return
	}
	d.first = first
	// Members come first, so that none ever reaches a new server with another's variables.
	for _, m := range slices.Collect(maps.Values(d.members)) {
		if !d.reloadMember(ctx, m) {
			d.leave(m)
		}
	}
	wait, cancel := context.WithTimeout(ctx, reloadWait)
	defer cancel()
	if _, err := d.rt.SetServers(wait, first.servers...); err != nil && wait.Err() == nil {
		log.Error("not all of the changed config is in force", zap.Error(err))
	}
	if d.gateway == nil {
		return
	}
	if err = first.gatewayErr; err == nil {
		err = d.gateway.Reconfigure(first.gateway)
	}
	if err != nil {
		log.Error("the gateway keeps its previous profiles and limits", zap.Error(err))
	}
}

func (d *deployment) reloadMember(ctx context.Context, m *member) (stillFits bool) {
	r, err := d.config.opts.read(ctx, m.reading.workspace, m.reading.files)
	if err != nil || !r.fitsWith(d.first) {
		return false
	}
	m.reading = r
	// A slip in an entry does not stop a server that runs.
	isSlip := func(s config.Server) bool { return m.runnable[s.Name] && !s.Forbidden && s.Validate() != nil }
	return m.use(ctx, slices.DeleteFunc(slices.Clone(r.servers), isSlip)) == nil
}

func (d *deployment) endIdleShells() {
	for _, m := range slices.Collect(maps.Values(d.members)) {
		if m.mark != nil && time.Since(m.lastUsed) > shellLife && len(m.view.Instances()) == 0 {
			d.leave(m)
		}
	}
}

// close needs no lock, since the deployment has been taken out of its config.
func (d *deployment) close() {
	d.end()
	if d.gateway != nil {
		_ = d.gateway.Close()
	}
	_ = d.rt.Close()
}
