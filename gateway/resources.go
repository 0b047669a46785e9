package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/serve"
	"github.com/mcpvisor/mcpvisor/gateway/internal/table"
	"github.com/mcpvisor/mcpvisor/internal/wire"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// listingWait is how long one server can hold up a list of resources.
const listingWait = 5 * time.Second

// resources lists and reads resources, and knows which server has each.
type resources struct {
	rt      *supervisor.Runtime
	startup *startup
	relay   *relay
	log     *zap.Logger

	// version changes whenever a list of resources may have.
	version  atomic.Uint64
	listings table.Table[string, *listing]       // by server
	indexes  table.Table[string, *resourceIndex] // by profile
}

func (rs *resources) list(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, rs.startup, "resources", func() []json.RawMessage { return rs.buildIndex(ctx, r.profile).resources })
}

func (rs *resources) listTemplates(ctx context.Context, r *request) (serve.Result, error) {
	return r.listResult(ctx, rs.startup, "resourceTemplates", func() []json.RawMessage { return rs.buildIndex(ctx, r.profile).templates })
}

func (rs *resources) read(ctx context.Context, r *request) (serve.Result, error) {
	servers, err := rs.serversOf(ctx, r, r.Params.URI)
	if err != nil {
		return nil, err
	}
	res, err := rs.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		return rs.readFromFirst(ctx, r, servers, opt)
	})
	refusal, refused := errors.AsType[*commands.ServerError](err)
	if refused && refusal.Code == wire.CodeLegacyNotFound {
		return nil, &wire.Error{Code: r.notFoundCode(), Message: refusal.Message, Data: refusal.Data}
	}
	if err != nil {
		return nil, err
	}
	return r.passOnResource(res), nil
}

// readFromFirst goes on to the next server only after "not found". After any other
// error the resource may be this server's, so another's is no answer.
func (rs *resources) readFromFirst(ctx context.Context, r *request, servers []string, opt commands.CallOption) (serverResult, error) {
	var firstErr error
	for _, server := range servers {
		rs.relay.aim(r, server)
		res, err := rs.rt.ReadResource(ctx, server, r.Params.URI, opt)
		if err == nil {
			return r.serverResult(res.Raw), nil
		}
		// Many legacy servers use the modern code.
		if !hasCode(err, wire.CodeLegacyNotFound) && !hasCode(err, wire.CodeInvalidParams) {
			return serverResult{}, err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return serverResult{}, firstErr
}

func (r *request) notFoundCode() int64 {
	if r.Modern {
		return wire.CodeInvalidParams
	}
	return wire.CodeLegacyNotFound
}

// serversOf returns at least one server of the caller's that may have uri, or an error.
func (rs *resources) serversOf(ctx context.Context, r *request, uri string) (servers []string, err error) {
	if err := rs.startup.wait(ctx); err != nil {
		return nil, err
	}
	index := rs.indexes.Get(r.profile.Name)
	if index != nil && index.profile == r.profile && index.version == rs.version.Load() {
		servers = index.serversOf(uri)
	}
	if servers == nil {
		servers = rs.buildIndex(ctx, r.profile).serversOf(uri)
	}
	servers = slices.DeleteFunc(servers, func(server string) bool { return !r.profile.Reaches(server) })
	if len(servers) > 0 {
		return servers, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, &wire.Error{Code: r.notFoundCode(), Message: "Resource not found", Data: serve.Encode(map[string]string{"uri": uri})}
}

// buildIndex asks the profile's servers for their resources, all at once.
func (rs *resources) buildIndex(ctx context.Context, p *access.Profile) *resourceIndex {
	index := newResourceIndex(p, rs.version.Load())
	statuses := rs.rt.Statuses()
	listings := make([]*listing, len(statuses))
	var asking sync.WaitGroup
	for i, status := range statuses {
		if p.Reaches(status.Server) && mayHaveResources(status) {
			asking.Go(func() { listings[i] = rs.listingOf(ctx, status) })
		}
	}
	asking.Wait()
	for _, l := range listings {
		if l != nil {
			index.add(l)
		}
	}
	if ctx.Err() == nil {
		rs.indexes.Set(p.Name, index)
	}
	return index
}

func mayHaveResources(status commands.Status) bool {
	neverStarted := status.Protocol == "" && status.State == commands.Idle
	return status.State != commands.Disabled && (status.Capabilities.Resources != nil || neverStarted)
}

// listingOf makes do with the last listing of a server that is idle, down or slow.
func (rs *resources) listingOf(ctx context.Context, status commands.Status) *listing {
	last := rs.listings.Get(status.Server)
	if last != nil && status.State != commands.Connected {
		return last
	}
	ctx, cancel := context.WithTimeout(ctx, listingWait)
	defer cancel()
	l := &listing{server: status.Server}
	var err error
	l.resources, err = rs.rt.ListResources(ctx, l.server)
	if err == nil || hasCode(err, wire.CodeMethodNotFound) {
		l.templates, err = rs.rt.ListResourceTemplates(ctx, l.server)
	}
	if err != nil && !hasCode(err, wire.CodeMethodNotFound) {
		rs.log.Warn("a server did not list its resources", zap.String("server", l.server), zap.Error(err))
		return cmp.Or(last, l)
	}
	rs.listings.Set(l.server, l)
	return l
}

// changed outdates the indexes.
func (rs *resources) changed() { rs.version.Add(1) }

// forget drops the listing of a server that was removed.
func (rs *resources) forget(server string) { rs.listings.Take(server) }
