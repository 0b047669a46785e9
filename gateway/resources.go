package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

// listingWait is how long one server can hold up a list of resources.
const listingWait = 5 * time.Second

// resources lists and reads resources, and knows which server has each.
type resources struct {
	startup  *startup
	relay    *relay
	recorder *recorder
	log      *zap.Logger
}

func (rs *resources) list(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, rs.startup.await, "resources", func() []json.RawMessage { return rs.freshIndex(ctx, r).resources })
}

func (rs *resources) listTemplates(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, rs.startup.await, "resourceTemplates", func() []json.RawMessage { return rs.freshIndex(ctx, r).templates })
}

// find returns the likeliest resource for uri, for a request that can go to only one
// server. That has no second try, so the session's index counts only if it lists uri.
func (rs *resources) find(ctx context.Context, r *request, uri string) (resourceAt, error) {
	if at, found := r.locate(uri); found {
		return at, nil
	}
	if index := r.view.resources.get(r.profile); index != nil && index.exact[uri] != "" {
		return resourceAt{index.exact[uri], uri}, nil
	}
	servers, err := rs.askWhoHas(ctx, r, uri)
	if err != nil {
		return resourceAt{}, err
	}
	return resourceAt{servers[0], uri}, nil
}

// askWhoHas returns at least one server of the caller's that may have uri, or an error.
func (rs *resources) askWhoHas(ctx context.Context, r *request, uri string) ([]string, error) {
	if r.resources == nil {
		if err := rs.startup.await(ctx, r); err != nil {
			return nil, err
		}
	}
	if servers := rs.freshIndex(ctx, r).serversOf(uri); servers != nil {
		return servers, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, r.notFound(uri)
}

// freshIndex asks the servers of r's profile for their resources, all at once.
// It does so once for a request, however many URIs that names.
func (rs *resources) freshIndex(ctx context.Context, r *request) *resourceIndex {
	if r.resources != nil {
		return r.resources
	}
	index := newResourceIndex(r.profile)
	for uri, servers := range r.catalogue.apps().serversOfView {
		for _, server := range servers {
			if r.profile.Reaches(server) {
				index.claim(server, uri) // before all lists, so that a view is whose the list of tools says it is
			}
		}
	}
	for _, server := range r.catalogue.Servers { // before the statuses, so that one which lists meanwhile is asked below
		if r.profile.Includes(server) && r.view.bridge.IsYetToList(server) {
			index.unconnected = append(index.unconnected, server)
		}
	}
	statuses := r.view.Statuses()
	listings := make([]*listing, len(statuses))
	var asking sync.WaitGroup
	for i, status := range statuses {
		if r.profile.Reaches(status.Server) && mayHaveResources(status) {
			asking.Go(func() { listings[i] = rs.listingOf(ctx, r.view, status) })
		}
	}
	asking.Wait()
	for i, l := range listings {
		if l == nil {
			continue
		}
		index.add(r.withAllowedDefinitions(l))
		if l.failed && mayConnectSoon(statuses[i].State) && !slices.Contains(index.unconnected, l.server) {
			index.unconnected = append(index.unconnected, l.server)
		}
	}
	if ctx.Err() == nil {
		r.view.resources.put(index, r.Account)
	}
	r.resources = index
	return index
}

// withAllowedDefinitions returns a copy of l whose definitions are as the protocol allows them.
func (r *request) withAllowedDefinitions(l *listing) *listing {
	allowed := &listing{l.server, slices.Clone(l.resources), slices.Clone(l.templates), l.failed}
	for i, resource := range l.resources {
		allowed.resources[i].Raw = r.noteChange("a resource's definition", l.server, resource.URI, resource.Raw, adapt.Resource(resource.Raw))
	}
	for i, template := range l.templates {
		allowed.templates[i].Raw = r.noteChange("a template", l.server, template.URITemplate, template.Raw, adapt.Resource(template.Raw))
	}
	return allowed
}

func mayHaveResources(status commands.Status) bool {
	neverStarted := status.Protocol == "" && status.State == commands.Idle
	return status.State != commands.Disabled && (status.Capabilities.Resources != nil || neverStarted)
}

// mayConnectSoon reports whether a call would wait for a server in this state. That is so even if
// the server's tools are known, since its resources can only be listed over a connection.
func mayConnectSoon(state commands.State) bool {
	return state == commands.Idle || state == commands.Starting || state == commands.Restarting
}

// listingOf makes do with the last listing of a server that is idle, down or slow.
func (rs *resources) listingOf(ctx context.Context, v *view, status commands.Status) *listing {
	last := v.resources.lastListing(status.Server)
	if last != nil && status.State != commands.Connected {
		return last
	}
	ctx, cancel := context.WithTimeout(ctx, listingWait)
	defer cancel()
	l := &listing{server: status.Server}
	var err error
	l.resources, err = v.ListResources(ctx, l.server)
	if err == nil || hasCode(err, wire.CodeMethodNotFound) {
		l.templates, err = v.ListResourceTemplates(ctx, l.server)
	}
	if err != nil && !hasCode(err, wire.CodeMethodNotFound) {
		rs.log.Warn("a server did not list its resources", zap.String("server", l.server), zap.Error(err))
		l.failed = true
		return cmp.Or(last, l)
	}
	return l
}
