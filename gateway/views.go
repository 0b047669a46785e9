package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

const (
	// sessionless names the session that a user's clients share if their protocol has none.
	sessionless = "sessionless"
	// sessionlessWithRoots keeps those that have roots apart from the others. See [rootsSessions].
	sessionlessWithRoots = "sessionless-roots"
	// viewLife is how long a view's caches are kept after its last request.
	viewLife = 10 * time.Minute
)

// ownerOf names the user and the session that a client is to the runtime.
func ownerOf(c serve.Client) commands.Owner {
	if c.Session == nil {
		return commands.Owner{User: c.Caller.User, Session: sessionless}
	}
	return commands.Owner{User: c.Caller.User, Session: c.Session.Name}
}

// ownerOfRequest is ownerOf, but for what a client without a session declares with each request.
func ownerOfRequest(r *serve.Request) commands.Owner {
	owner := ownerOf(r.Client)
	if r.Session == nil && r.Capabilities.Roots {
		owner.Session = sessionlessWithRoots
	}
	return owner
}

// view is the runtime as one session sees it. Handlers reach servers only
// through their request's view, so nothing of one user's can show to another.
//
// Beside that it holds only caches, and so can be dropped at any time.
type view struct {
	*supervisor.View
	bridge    bridge.View
	resources resourceCache
	client    sessionClient

	catalogues *catalogues
	latest     atomic.Pointer[catalogueAt]
}

// catalogueAt is a view's catalogue at one version of its source.
type catalogueAt struct {
	*catalogue
	version uint64
}

func newView(of *supervisor.View, catalogues *catalogues) *view {
	return &view{View: of, bridge: bridge.ViewOf(of.Source()), catalogues: catalogues}
}

// catalogue returns the view's present tools.
func (v *view) catalogue() *catalogue {
	// The version is read before the tools, so that a change in between is seen next time.
	version := v.bridge.Version()
	latest := v.latest.Load()
	if latest == nil || latest.version != version {
		latest = &catalogueAt{v.catalogues.of(v.bridge.Tools(), version), version}
		v.latest.Store(latest)
	}
	return latest.catalogue
}

// views holds the views of the sessions that are active.
type views struct {
	// rt is nil in the gateway of [Connect], whose one client has the view own.
	rt         *supervisor.Runtime
	catalogues *catalogues
	// own is the runtime's own view, which profiles are checked against. No other client has it.
	own     *view
	byRoots rootsSessions

	mu      sync.Mutex
	byOwner map[commands.Owner]*heldView
	// lastSweep is the clock for usedAt, which spares each request a reading of the real one.
	lastSweep time.Time
}

type heldView struct {
	*view
	usedAt time.Time
}

func newViews(rt *supervisor.Runtime, own *supervisor.View) *views {
	all := &catalogues{statuses: own.Statuses}
	return &views{rt: rt, catalogues: all, own: newView(own, all), byOwner: map[commands.Owner]*heldView{}, lastSweep: time.Now()}
}

// isBorrowed reports whether the one client has a view that the host has lent it.
func (vs *views) isBorrowed() bool { return vs.rt == nil }

func (vs *views) inRuntime(owner commands.Owner) *supervisor.View {
	if vs.isBorrowed() {
		return vs.own.View
	}
	if owner.User == "" {
		return vs.rt.Session(owner.Session)
	}
	return vs.rt.User(owner.User).Session(owner.Session)
}

// undeclared returns what a session of the same user would see if its client had declared nothing.
func (vs *views) undeclared(owner commands.Owner) *supervisor.View {
	return vs.inRuntime(commands.Owner{User: owner.User, Session: "undeclared"})
}

// of returns a session's view, which it makes if need be.
func (vs *views) of(owner commands.Owner) *view {
	if vs.isBorrowed() {
		return vs.own
	}
	vs.mu.Lock()
	defer vs.mu.Unlock()
	held := vs.byOwner[owner]
	if held == nil {
		held = &heldView{view: newView(vs.inRuntime(owner), vs.catalogues)}
		vs.byOwner[owner] = held
	}
	held.usedAt = vs.lastSweep
	return held.view
}

// faultsOf holds a profile against the servers' tools. Those are the runtime's own,
// or else some client's, since a server may have been started only for clients.
func (vs *views) faultsOf(profile *access.Profile) []error {
	own := vs.own.catalogue()
	lists := maps.Clone(own.Lists)
	vs.mu.Lock()
	held := slices.Collect(maps.Values(vs.byOwner))
	vs.mu.Unlock()
	for _, server := range own.Servers {
		status, _ := vs.own.Status(server)
		if _, isListed := lists[server]; isListed || status.Tools == 0 {
			continue
		}
		for _, v := range held {
			if list, isListed := v.catalogue().Lists[server]; isListed && v.Owner().User == status.Owner.User {
				lists[server] = list
				break
			}
		}
	}
	known := &access.Catalogue{Servers: own.Servers, Lists: lists}
	return known.Under(profile).Check(vs.own.Statuses())
}

// end ends a session in the runtime, and returns when the instances that only it used are gone.
func (vs *views) end(ctx context.Context, owner commands.Owner) error {
	if vs.isBorrowed() {
		vs.own.resources.close()
		return nil
	}
	vs.mu.Lock()
	vs.drop(owner)
	vs.mu.Unlock()
	return vs.inRuntime(owner).End(ctx)
}

// endUnused ends sessions that have long had no call, and so hardly an instance to wait for.
func (vs *views) endUnused(owners []commands.Owner) {
	for _, owner := range owners {
		ctx, cancel := context.WithTimeout(context.Background(), endWait)
		_ = vs.end(ctx, owner) // its instances stop in any case
		cancel()
	}
}

// sweep drops the views that have not been used for viewLife.
func (vs *views) sweep() {
	vs.endUnused(vs.byRoots.sweep())
	vs.catalogues.sweep()
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.lastSweep = time.Now()
	for owner, held := range vs.byOwner {
		if vs.lastSweep.Sub(held.usedAt) > viewLife {
			vs.drop(owner)
		}
		held.client.expire(vs.lastSweep)
	}
}

// drop needs the lock.
func (vs *views) drop(owner commands.Owner) {
	if held := vs.byOwner[owner]; held != nil {
		held.resources.close()
		delete(vs.byOwner, owner)
	}
}
