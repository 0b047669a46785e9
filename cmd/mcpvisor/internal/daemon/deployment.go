package daemon

import (
	"context"
	"time"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// deployment is a runtime and its members. Its config's lock guards it.
type deployment struct {
	config *served
	rt     *supervisor.Runtime
	life   context.Context
	end    context.CancelFunc

	// readings give the runtime its entries. The first is that of the workspace which brought the
	// deployment about. Any other has an entry that those before it could not read, as for want of a variable.
	readings     []*reading
	stopWatching context.CancelFunc // of their files

	gateway *gateway.Server // nil until an editor comes
	editors map[*editorMember]bool
	shells  map[string]*shellMember // by name
}

// first returns the reading that gives the settings.
func (d *deployment) first() *reading { return d.readings[0] }

// member is a session of a deployment.
type member struct {
	view *supervisor.View
	// runnable holds the servers whose last entry was sound.
	runnable map[string]bool
}

// join adds a session that has written to some servers in an earlier life.
func (d *deployment) join(ctx context.Context, id string, r *reading, written []string) (member, error) {
	m := member{view: d.rt.Session(id), runnable: map[string]bool{}}
	err := m.use(ctx, r.servers)
	if err == nil {
		err = m.view.AssumeLost(ctx, written...)
	}
	if err != nil {
		d.endSession(m)
	}
	return m, err
}

func (m member) use(ctx context.Context, servers []config.Server) error {
	for _, s := range servers {
		m.runnable[s.Name] = s.Validate() == nil
	}
	return m.view.UseEntries(ctx, servers...)
}

// endSession ends the instances that only a member has used. None of its requests may be
// under way, since one that came after the end would reach its server by the runtime's own entry.
func (d *deployment) endSession(m member) {
	// The next session of this name must come after the end has begun, but need not wait for the processes.
	ctx, cancel := context.WithTimeout(d.life, 50*time.Millisecond)
	defer cancel()
	_ = m.view.End(ctx)
}

// close needs no lock, since the deployment has been taken out of its config.
func (d *deployment) close() {
	d.end()
	if d.gateway != nil {
		_ = d.gateway.Close()
	}
	_ = d.rt.Close()
}
