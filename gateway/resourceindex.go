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
// the same, the first by name has it, and the other goes by an alias.
type resourceIndex struct {
	profile  *access.Permissions
	listings map[string]*listing // by server
	// bytes is about what it holds.
	bytes int
	// unconnected are the servers whose resources it lacks because they were idle or still starting.
	unconnected []string

	servers              []string
	resources, templates []json.RawMessage
	exact                map[string]string   // the server, by URI or by template as it is written
	shadowed             map[resourceAt]bool // listed, but under a URI that is another server's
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
		shadowed: map[resourceAt]bool{},
	}
}

func (index *resourceIndex) add(l *listing) {
	index.servers = append(index.servers, l.server)
	if !l.failed {
		index.listings[l.server] = l
	}
	for _, r := range l.resources {
		index.bytes += resourceBytes + 2*len(r.Raw)
		if !index.claim(l.server, r.URI) {
			r.Raw = rewriteMember("uri", toAlias(l.server))(r.Raw)
		}
		index.resources = append(index.resources, r.Raw)
	}
	for _, t := range l.templates {
		index.bytes += templateBytes + 2*len(t.Raw)
		isFirst := index.claim(l.server, t.URITemplate)
		if template, err := uritemplate.New(t.URITemplate); err == nil {
			pattern := uriPattern{l.server, template.Regexp()}
			isFirst = isFirst && !slices.ContainsFunc(index.patterns, pattern.isShadowedBy)
			index.patterns = append(index.patterns, pattern)
		}
		if !isFirst {
			t.Raw = rewriteMember("uriTemplate", toAlias(l.server))(t.Raw)
		}
		index.templates = append(index.templates, t.Raw)
	}
}

// isShadowedBy reports whether another server has the same template, whatever it calls the variables.
func (p uriPattern) isShadowedBy(earlier uriPattern) bool {
	return earlier.server != p.server && earlier.String() == p.String()
}

// uriFor returns the URI by which a client reaches a resource. One that its
// server neither lists nor has a template for stays as it is: it may well be another's.
func (index *resourceIndex) uriFor(at resourceAt) string {
	fits := func(p uriPattern) bool { return p.server == at.server && p.MatchString(at.uri) }
	isItsOwn := index.shadowed[at] || slices.ContainsFunc(index.patterns, fits)
	if isItsOwn && index.serversOf(at.uri)[0] != at.server {
		return at.alias()
	}
	return at.uri
}

// claim reports whether server is the first to list uri.
func (index *resourceIndex) claim(server, uri string) bool {
	scheme, _, _ := strings.Cut(uri, ":")
	if !slices.Contains(index.schemes[scheme], server) {
		index.schemes[scheme] = append(index.schemes[scheme], server)
	}
	if first := index.exact[uri]; first != "" && first != server {
		index.shadowed[resourceAt{server, uri}] = true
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
