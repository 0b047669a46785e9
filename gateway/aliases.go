package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/mcpvisor/mcpvisor/gateway/internal/adapt"
)

// Of two servers that have one URI, the first by name keeps it. The other's resource goes by an
// alias, which holds the server's name and the URI. So an alias needs no table, and a template's is a template.

const (
	viewScheme = "ui://"
	aliasStart = "mcpvisor://"
	// viewAliasStart keeps the scheme, by which clients know an App's view.
	viewAliasStart = viewScheme + "mcpvisor."
)

// resourceAt is a resource as its server knows it.
type resourceAt struct{ server, uri string }

func (at resourceAt) alias() string {
	server := url.QueryEscape(at.server)
	if rest, isView := strings.CutPrefix(at.uri, viewScheme); isView {
		return viewAliasStart + server + "/" + rest
	}
	return aliasStart + server + "/" + at.uri
}

func readAlias(alias string) (at resourceAt, ok bool) {
	scheme := ""
	rest, ok := strings.CutPrefix(alias, aliasStart)
	if !ok {
		scheme = viewScheme
		rest, ok = strings.CutPrefix(alias, viewAliasStart)
	}
	escaped, uri, hasURI := strings.Cut(rest, "/")
	server, err := url.QueryUnescape(escaped)
	return resourceAt{server, scheme + uri}, ok && hasURI && err == nil
}

func toAlias(server string) adapt.Rewrite {
	return adapt.Text(func(uri string) string { return resourceAt{server, uri}.alias() })
}

func rewriteMember(key string, rule adapt.Rewrite) adapt.Rewrite {
	return adapt.Lenient(adapt.Members(map[string]adapt.Rewrite{key: rule}))
}

// locate returns the resource that uri stands for, if that needs no server's list. That is
// so for an alias, for an App's view, and for every URI of a server that is served alone.
func (r *request) locate(uri string) (at resourceAt, found bool) {
	if r.Server != "" {
		return resourceAt{r.Server, uri}, r.profile.Reaches(r.Server)
	}
	if server := r.serverOfView(uri); server != "" {
		return resourceAt{server, uri}, true
	}
	at, isAlias := readAlias(uri)
	if !isAlias || !r.profile.Reaches(at.server) {
		return at, false
	}
	if index := r.view.resources.get(r.profile); index != nil && index.exact[uri] != "" {
		return at, false // it is listed by a gateway behind this one
	}
	_, exists := r.view.Status(at.server)
	return at, exists
}

// withAliasedContents makes the result of a read by alias name its contents by theirs.
func withAliasedContents(result json.RawMessage, server string) json.RawMessage {
	return rewriteMember("contents", adapt.Lenient(adapt.Items(rewriteMember("uri", toAlias(server)))))(result)
}

// withOwnLinks makes the links and embedded resources in a server's result lead back to that server.
func (rs *resources) withOwnLinks(ctx context.Context, r *request, server string, result json.RawMessage) json.RawMessage {
	if r.Server != "" || !bytes.Contains(result, []byte(`uri"`)) || !bytes.Contains(result, []byte(`"resource`)) {
		return result
	}
	if !r.hasRivalFor(server) {
		return result
	}
	link := adapt.Text(func(uri string) string {
		index := r.view.resources.get(r.profile)
		if index == nil {
			index = rs.freshIndex(ctx, r)
		}
		return index.uriFor(resourceAt{server, uri})
	})
	block := adapt.Members(map[string]adapt.Rewrite{"uri": link, "resource": rewriteMember("uri", link)})
	return adapt.Blocks(block)(result)
}

// hasRivalFor reports whether both the server and another of r's have resources.
func (r *request) hasRivalFor(server string) bool {
	var own, others bool
	for _, status := range r.reachedServers() {
		if status.Capabilities.Resources != nil {
			own = own || status.Server == server
			others = others || status.Server != server
		}
	}
	return own && others
}
