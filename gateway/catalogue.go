package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/hidden"
	"github.com/mcpvisor/mcpvisor/registry"
)

var errNotInProfile = errors.New("the caller's profile does not have it")

// profilePolicy decides by the request in the context.
var profilePolicy = registry.Policy{
	Authorize: func(ctx context.Context, req registry.Request) error {
		r := requestOf(ctx)
		if r == nil || !r.profile.Allows(req.Operation.Tool) {
			return errNotInProfile
		}
		return nil
	},
	ScopeKey: func(ctx context.Context) string { return requestOf(ctx).Caller.ID },
}

// catalogue is one list of tools for each server, and what is derived from those.
// All sessions that see these lists share it. When a list changes, they get another.
type catalogue struct {
	*access.Catalogue
	// registries are made when they are first needed.
	registries func() registries
	apps       func() *apps
	// definitions holds the tools' definitions as clients get them, by [definitionKey].
	definitions sync.Map
}

type registries struct {
	tools *registry.Registry // the servers' tools
	meta  *registry.Registry // search_tools, inspect_tool and call_tool
}

func newCatalogue(servers []string, lists map[string]bridge.ToolList) *catalogue {
	return &catalogue{
		Catalogue: &access.Catalogue{Servers: servers, Lists: lists},
		apps:      sync.OnceValue(func() *apps { return findApps(lists) }),
		registries: sync.OnceValue(func() registries {
			cfg := registry.Config{Policy: profilePolicy, SkipToolOutput: true, AppTools: true}
			hidden.Of(&cfg).SkipToolInput = true
			*hidden.Of(&cfg.Source) = fixedSource(lists)
			tools, _ := registry.New(cfg) // it fails only for a missing policy, or for operations of the host's
			return registries{tools, tools.Meta()}
		}),
	}
}

// fixedSource is a [bridge.Source] that never changes. It calls through the view of the request in the context.
type fixedSource map[string]bridge.ToolList

func (fixedSource) Version() uint64                     { return 1 }
func (s fixedSource) Tools() map[string]bridge.ToolList { return s }

func (fixedSource) Call(ctx context.Context, name string, args json.RawMessage, opts ...commands.CallOption) (*commands.Result, error) {
	return requestOf(ctx).view.Call(ctx, name, args, opts...)
}

// catalogues finds the catalogue for some lists. It keeps none alive: the views and requests that use one do.
type catalogues struct {
	statuses func() []commands.Status

	mu         sync.Mutex
	byVersions map[string]weak.Pointer[catalogue]
	// servers holds the names of all servers, sorted, at a version of the runtime's sources.
	servers   []string
	serversAt uint64
}

// of returns the catalogue of the lists that a source had at a version.
func (cs *catalogues) of(lists map[string]bridge.ToolList, version uint64) *catalogue {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.servers == nil || version > cs.serversAt {
		cs.servers, cs.serversAt = serverNames(cs.statuses()), version
	}
	key := fmt.Appendf(nil, "%q", cs.servers)
	for _, server := range slices.Sorted(maps.Keys(lists)) {
		key = fmt.Appendf(key, "%q%d", server, lists[server].Version)
	}
	if shared := cs.byVersions[string(key)].Value(); shared != nil {
		return shared
	}
	c := newCatalogue(cs.servers, lists)
	if cs.byVersions == nil {
		cs.byVersions = map[string]weak.Pointer[catalogue]{}
	}
	cs.byVersions[string(key)] = weak.Make(c)
	return c
}

func serverNames(statuses []commands.Status) []string {
	names := make([]string, len(statuses))
	for i, status := range statuses {
		names[i] = status.Server
	}
	return names
}

// sweep drops the keys of the catalogues that are gone.
func (cs *catalogues) sweep() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	maps.DeleteFunc(cs.byVersions, func(_ string, c weak.Pointer[catalogue]) bool { return c.Value() == nil })
}
