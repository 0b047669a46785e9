package supervisor

import (
	"context"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
)

// How a session that outlives its runtime is still told of lost state.

// Written returns the servers at which a session has written, or has lost state and has
// not been told yet. If the session goes on in another runtime, give them to [View.AssumeLost] there.
func (v *View) Written() (servers []string) {
	b := v.rt.board
	b.mu.RLock()
	defer b.mu.RUnlock()
	for server, bd := range b.findSession(v.owner).bindings {
		if bd.state.mustBeKept() {
			servers = append(servers, server)
		}
	}
	slices.Sort(servers)
	return servers
}

// AssumeLost says that a session has written to instances of these servers that are gone.
// Its next write to each is refused once, with [commands.ErrStateLost].
func (v *View) AssumeLost(ctx context.Context, servers ...string) error {
	return v.ask(ctx, func(o order) message { return assumeLostMsg{o, v.owner, servers} })
}

type assumeLostMsg struct {
	order
	owner   commands.Owner
	servers []string
}

func (m *manager) assumeLost(msg assumeLostMsg) {
	m.change(func(b *board) {
		s := b.openSession(msg.owner)
		for _, server := range msg.servers {
			m.openBinding(s, server).state.assumeLost()
		}
		b.forgetIfBlank(s)
	})
	msg.reply.send(commands.Status{}, nil)
}

func (r *stateRecord) assumeLost() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.losses++
	r.refusing = r.losses
}
