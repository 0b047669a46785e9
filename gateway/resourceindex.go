package gateway

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
)

// These are about what an index holds for each item, beside its definition raw and decoded.
const (
	resourceBytes = 256
	templateBytes = 4 << 10 // for its regular expression
)

// listing is the resources that a server last listed. It never changes.
type listing struct {
	server    string
	resources []commands.Resource
	templates []commands.ResourceTemplate
	// failed says that the server did not list them all, so that it is asked again.
	failed bool
}

// resourceIndex says whose each URI is, among one profile's servers. URIs pass
// unchanged, since results and prompts link to them; of two servers that list
// the same, the first by name has it.
type resourceIndex struct {
	profile  *access.Permissions
	listings map[string]*listing // by server
	// bytes is about what it holds.
	bytes int

	servers              []string
	resources, templates []json.RawMessage
	exact                map[string]string // the server, by URI or by template as it is written
	patterns             []uriPattern
	schemes              map[string][]string // the servers that use each
}

type uriPattern struct {
	server string
	*regexp.Regexp
}

func newResourceIndex(profile *access.Permissions) *resourceIndex {
	return &resourceIndex{
		profile: profile, listings: map[string]*listing{}, exact: map[string]string{}, schemes: map[string][]string{},
	}
}

func (index *resourceIndex) add(l *listing) {
	index.servers = append(index.servers, l.server)
	if !l.failed {
		index.listings[l.server] = l
	}
	for _, r := range l.resources {
		index.bytes += resourceBytes + 2*len(r.Raw)
		if index.claim(l.server, r.URI) {
			index.resources = append(index.resources, r.Raw)
		}
	}
	for _, t := range l.templates {
		index.bytes += templateBytes + 2*len(t.Raw)
		if index.claim(l.server, t.URITemplate) {
			index.templates = append(index.templates, t.Raw)
		}
		if template, err := uritemplate.New(t.URITemplate); err == nil {
			index.patterns = append(index.patterns, uriPattern{l.server, template.Regexp()})
		}
	}
}

// claim reports whether server is the first to list uri.
func (index *resourceIndex) claim(server, uri string) bool {
	scheme, _, _ := strings.Cut(uri, ":")
	if !slices.Contains(index.schemes[scheme], server) {
		index.schemes[scheme] = append(index.schemes[scheme], server)
	}
	if index.exact[uri] != "" {
		return false
	}
	index.exact[uri] = server
	return true
}

// serversOf returns the servers that may have uri, likeliest first. A URI that
// nobody lists may be had by those that use its scheme, or by the only server there is.
func (index *resourceIndex) serversOf(uri string) (servers []string) {
	if server := index.exact[uri]; server != "" {
		return []string{server}
	}
	for _, p := range index.patterns {
		if p.MatchString(uri) && !slices.Contains(servers, p.server) {
			servers = append(servers, p.server)
		}
	}
	if servers == nil {
		scheme, _, _ := strings.Cut(uri, ":")
		servers = slices.Clone(index.schemes[scheme])
	}
	if servers == nil && len(index.servers) == 1 {
		servers = slices.Clone(index.servers)
	}
	return servers
}
