package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/yosida95/uritemplate/v3"
	"go.uber.org/zap"

	"github.com/mcpvisor/mcpvisor/commands"
)

const (
	// listingWait is how long one server can hold up a list of resources.
	listingWait = 5 * time.Second
	// codeLegacyNotFound is "resource not found" before protocol 2026-07-28.
	codeLegacyNotFound = -32002
)

// listing is what a server last listed. It never changes.
type listing struct {
	server    string
	resources []commands.Resource
	templates []commands.ResourceTemplate
}

// resourceIndex says whose each URI is, among one profile's servers. URIs pass
// unchanged, since results and prompts link to them; of two servers that list
// the same, the first by name has it.
type resourceIndex struct {
	version              uint64
	servers              []string
	resources, templates []json.RawMessage
	exact                map[string]string // URIs, and templates as they are written
	patterns             []pattern
	schemes              map[string][]string
}

type pattern struct {
	server string
	*regexp.Regexp
}

func unsupported(err error) bool {
	refusal, ok := errors.AsType[*commands.ServerError](err)
	return ok && refusal.Code == jsonrpc.CodeMethodNotFound
}

// notFound takes either era's code from any server, since many legacy ones use the modern code.
func notFound(err error) bool {
	refusal, ok := errors.AsType[*commands.ServerError](err)
	return ok && (refusal.Code == codeLegacyNotFound || refusal.Code == jsonrpc.CodeInvalidParams)
}

// survey asks the profile's servers for their resources, all at once.
func (s *Server) survey(ctx context.Context, p *profile) *resourceIndex {
	index := &resourceIndex{version: s.resourceVersion.Load(), exact: map[string]string{}, schemes: map[string][]string{}}
	statuses := s.rt.Statuses()
	listings := make([]*listing, len(statuses))
	var asking sync.WaitGroup
	for i, status := range statuses {
		unseen := status.Protocol == "" && status.State == commands.Idle
		if p.reaches(status.Server) && status.State != commands.Disabled && (status.Capabilities.Resources != nil || unseen) {
			asking.Go(func() { listings[i] = s.listingOf(ctx, status) })
		}
	}
	asking.Wait()
	for _, l := range listings {
		if l != nil {
			index.add(l)
		}
	}
	if ctx.Err() == nil {
		p.resources.Store(index)
	}
	return index
}

// listingOf makes do with the last listing of a server that is idle, down or slow.
func (s *Server) listingOf(ctx context.Context, status commands.Status) *listing {
	l, last := &listing{server: status.Server}, s.listings.get(status.Server)
	if last != nil && status.State != commands.Connected {
		return last
	}
	ctx, cancel := context.WithTimeout(ctx, listingWait)
	defer cancel()
	var err error
	if l.resources, err = s.rt.ListResources(ctx, l.server); err == nil || unsupported(err) {
		l.templates, err = s.rt.ListResourceTemplates(ctx, l.server)
	}
	if err != nil && !unsupported(err) {
		s.log.Warn("a server did not list its resources", zap.String("server", l.server), zap.Error(err))
		if last != nil {
			return last
		}
		return l
	}
	s.listings.take(l.server)
	s.listings.add(l.server, l)
	return l
}

func (index *resourceIndex) add(l *listing) {
	index.servers = append(index.servers, l.server)
	claim := func(uri string) bool {
		scheme, _, _ := strings.Cut(uri, ":")
		if !slices.Contains(index.schemes[scheme], l.server) {
			index.schemes[scheme] = append(index.schemes[scheme], l.server)
		}
		if index.exact[uri] != "" {
			return false
		}
		index.exact[uri] = l.server
		return true
	}
	for _, r := range l.resources {
		if claim(r.URI) {
			index.resources = append(index.resources, r.Raw)
		}
	}
	for _, t := range l.templates {
		if claim(t.URITemplate) {
			index.templates = append(index.templates, t.Raw)
		}
		if template, err := uritemplate.New(t.URITemplate); err == nil {
			index.patterns = append(index.patterns, pattern{l.server, template.Regexp()})
		}
	}
}

// owners returns the servers that may have uri, likeliest first. A URI that
// nobody lists may be had by those that use its scheme, or by the only server there is.
func (index *resourceIndex) owners(uri string) (servers []string) {
	if server := index.exact[uri]; server != "" {
		return []string{server}
	}
	for _, p := range index.patterns {
		if p.MatchString(uri) && !slices.Contains(servers, p.server) {
			servers = append(servers, p.server)
		}
	}
	if scheme, _, _ := strings.Cut(uri, ":"); servers == nil {
		servers = slices.Clone(index.schemes[scheme])
	}
	if servers == nil && len(index.servers) == 1 {
		return slices.Clone(index.servers)
	}
	return servers
}

// owners returns at least one server of the caller's for uri, or an error.
func (s *Server) owners(ctx context.Context, x *exchange, uri string) (servers []string, err error) {
	if err := s.awaitStart(ctx); err != nil {
		return nil, err
	}
	if index := x.profile.resources.Load(); index != nil && index.version == s.resourceVersion.Load() {
		servers = index.owners(uri)
	}
	if servers == nil {
		servers = s.survey(ctx, x.profile).owners(uri)
	}
	if servers = slices.DeleteFunc(servers, func(server string) bool { return !x.profile.reaches(server) }); len(servers) > 0 {
		return servers, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	missing := &jsonrpc.Error{Code: codeLegacyNotFound, Message: "Resource not found", Data: encode(mcp.SubscribeParams{URI: uri})}
	if x.modern() {
		missing.Code = jsonrpc.CodeInvalidParams
	}
	return nil, missing
}

func (s *Server) listResources(ctx context.Context, x *exchange) (frame, error) {
	return s.list(ctx, x, "resources", func() []json.RawMessage { return s.survey(ctx, x.profile).resources })
}

func (s *Server) listTemplates(ctx context.Context, x *exchange) (frame, error) {
	return s.list(ctx, x, "resourceTemplates", func() []json.RawMessage { return s.survey(ctx, x.profile).templates })
}

func (s *Server) readResource(ctx context.Context, x *exchange) (frame, error) {
	owners, err := s.owners(ctx, x, x.params.URI)
	if err != nil {
		return nil, err
	}
	raw, err := s.relay(ctx, x, func(ctx context.Context, opts ...commands.CallOption) (_ json.RawMessage, first error) {
		for _, server := range owners {
			s.use(x, server)
			res, err := s.rt.ReadResource(ctx, server, x.params.URI, opts...)
			switch {
			case err == nil:
				return res.Raw, nil
			case !notFound(err): // the resource may be this server's, so another's is no answer
				return nil, err
			case first == nil:
				first = err
			}
		}
		return nil, first
	})
	if refusal, ok := errors.AsType[*commands.ServerError](err); ok && refusal.Code == codeLegacyNotFound && x.modern() {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: refusal.Message, Data: refusal.Data}
	} else if err != nil {
		return nil, err
	}
	return x.passedResource(raw), nil
}
