package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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

// read gives out a resource only once the read is recorded.
func (rs *resources) read(ctx context.Context, r *request) (serve.Result, error) {
	start := time.Now()
	call, err := rs.reader(ctx, r)
	if err == nil {
		err = rs.recorder.audit.Check()
	}
	if err != nil {
		return nil, rs.recorder.recordRead(r, start, serverResult{}, err)
	}
	res, err := rs.relay.run(ctx, r, func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		res, err := call(ctx, opt)
		if err == nil { // the dispatcher would refuse it too, but after the record
			err = r.checkReplySize(replySize(r.passOnResource(res), nil))
		}
		if err := rs.recorder.recordRead(r, start, res, err); err != nil {
			return serverResult{}, err
		}
		return res, nil
	})
	if refusal, ok := errors.AsType[notStartedError](err); ok {
		return nil, rs.recorder.recordRead(r, start, serverResult{}, refusal.error)
	}
	if refusal, refused := errors.AsType[*commands.ServerError](err); refused && r.meansNotFound(refusal.Code) {
		return nil, &wire.Error{Code: r.notFoundCode(), Message: refusal.Message, Data: refusal.Data}
	}
	if err != nil {
		return nil, err
	}
	return r.passOnResource(res), nil
}

// meansNotFound reports whether a code is the one for a missing resource in the era of the server that r went to.
func (r *request) meansNotFound(code int64) bool {
	if t := r.target.Load(); t != nil && code == wire.CodeInvalidParams {
		status, _ := r.view.Status(t.server)
		return wire.IsModern(status.Protocol)
	}
	return code == wire.CodeLegacyNotFound
}

// reader returns the call that reads r's URI.
func (rs *resources) reader(ctx context.Context, r *request) (serverCall, error) {
	uri := r.Params.URI
	at, found := r.locate(uri)
	var servers []string
	if index := r.view.resources.get(r.profile); index != nil {
		servers = index.serversOf(uri)
	}
	if !found && servers == nil {
		var err error
		servers, err = rs.askWhoHas(ctx, r, uri)
		at, found = r.locate(uri) // servers may have listed meanwhile
		mayStillCome := isOwnNotFound(err) && r.resources.starting != nil
		if err != nil && !found && !mayStillCome {
			return nil, err
		}
	}
	if found {
		return func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
			return rs.readAt(ctx, r, at, opt)
		}, nil
	}
	return func(ctx context.Context, opt commands.CallOption) (serverResult, error) {
		return rs.readWherever(ctx, r, servers, opt)
	}, nil
}

// readWherever tries the servers that are likely to have r's URI, and then any that turn out to have it.
func (rs *resources) readWherever(ctx context.Context, r *request, likely []string, opt commands.CallOption) (serverResult, error) {
	res, err := rs.readFromFirst(ctx, r, likely, opt)
	isMissing := func() bool { return isNotFound(err) || isOwnNotFound(err) }
	if !isMissing() && !errors.Is(err, commands.ErrNotSent) {
		return res, err
	}
	tryAgain := func(index *resourceIndex) {
		if present := index.serversOf(r.Params.URI); !slices.Equal(present, likely) {
			likely = present
			res, err = rs.readFromFirst(ctx, r, likely, opt)
		}
	}

	// The resource may have moved since the session's index was made.
	index := rs.freshIndex(ctx, r)
	tryAgain(index)
	if !isMissing() {
		return res, err
	}
	// A URI does not say whose it is, so any server that is still starting may bring it.
	for range r.view.starts(ctx, index.starting) {
		if ctx.Err() != nil {
			return serverResult{}, ctx.Err()
		}
		tryAgain(rs.freshIndex(ctx, r.refreshedCopy()))
		if !isMissing() {
			break
		}
	}
	return res, err
}

func (rs *resources) readAt(ctx context.Context, r *request, at resourceAt, opt commands.CallOption) (serverResult, error) {
	rs.relay.noteTarget(r, at.server)
	res, err := r.view.ReadResource(ctx, at.server, at.uri, opt)
	if err != nil {
		return serverResult{}, err
	}
	if at.uri != r.Params.URI {
		return r.serverResult(withAliasedContents(res.Raw, at.server)), nil
	}
	return r.serverResult(res.Raw), nil
}

// readFromFirst goes on to the next server only after "not found". After any other
// error the resource may be this server's, so another's is no answer.
func (rs *resources) readFromFirst(ctx context.Context, r *request, servers []string, opt commands.CallOption) (serverResult, error) {
	var firstErr error
	for _, server := range servers {
		res, err := rs.readAt(ctx, r, resourceAt{server, r.Params.URI}, opt)
		if !isNotFound(err) {
			return res, err
		}
		firstErr = cmp.Or(firstErr, err)
	}
	if firstErr == nil {
		return serverResult{}, r.notFound(r.Params.URI)
	}
	return serverResult{}, firstErr
}

// isNotFound takes both eras' codes, since many legacy servers use the modern one.
func isNotFound(err error) bool {
	return hasCode(err, wire.CodeLegacyNotFound) || hasCode(err, wire.CodeInvalidParams)
}

const notFoundMessage = "Resource not found"

// isOwnNotFound reports whether err is from [request.notFound].
func isOwnNotFound(err error) bool {
	own, ok := errors.AsType[*wire.Error](err)
	return ok && own.Message == notFoundMessage
}

func (r *request) notFound(uri string) *wire.Error {
	return &wire.Error{Code: r.notFoundCode(), Message: notFoundMessage, Data: serve.Encode(map[string]string{"uri": uri})}
}

func (r *request) notFoundCode() int64 {
	if r.Modern {
		return wire.CodeInvalidParams
	}
	return wire.CodeLegacyNotFound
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
			index.starting = append(index.starting, server)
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
		if l.failed && isOnItsWay(statuses[i].State) && !slices.Contains(index.starting, l.server) {
			index.starting = append(index.starting, l.server)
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

// isOnItsWay reports whether a request would wait for a server in this state to connect.
func isOnItsWay(state commands.State) bool {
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
