package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// resource is what a server's metadata (RFC 9728) and its entry say about
// getting a token for it.
type resource struct {
	// indicator is the resource parameter (RFC 8707), or "" to send none.
	indicator string
	// issuers has at least one element.
	issuers []string
	scopes  []string
	// assumed means that neither names an issuer. The server's origin is then
	// taken for it, as in protocol 2025-03-26.
	assumed bool
}

// findResource reads the server's metadata, and applies the entry's settings.
func (a *Authorizer) findResource(ctx context.Context, c challenge) (resource, error) {
	entry := a.opts.Server.OAuth
	server, err := url.Parse(a.opts.Server.URL)
	if err != nil {
		return resource{}, withoutURL(err)
	}
	found := resource{indicator: origin(server) + server.EscapedPath()}
	metadata, err := a.resourceMetadata(ctx, server, c.metadataURL)
	switch {
	case metadata != nil:
		found = resource{indicator: metadata.Resource, issuers: metadata.AuthorizationServers, scopes: metadata.ScopesSupported}
	case err == nil:
		found.issuers, found.assumed = []string{origin(server)}, entry.Issuer == ""
	case entry.Issuer == "" && errors.Is(err, errPrivate):
		return resource{}, fmt.Errorf("reading the server's OAuth metadata: %w. To do without it, %s", err, addKey("issuer", "URL"))
	case entry.Issuer == "" || errors.Is(err, errOtherResource):
		return resource{}, fmt.Errorf("reading the server's OAuth metadata: %w", err)
	}

	if entry.Issuer != "" {
		found.issuers = []string{entry.Issuer}
	}
	if len(found.issuers) == 0 {
		return resource{}, fmt.Errorf("the server's OAuth metadata names no authorization server: %s", addKey("issuer", "URL"))
	}
	found.indicator = cmp.Or(entry.Resource, found.indicator)
	if entry.NoResource {
		found.indicator = ""
	}
	return found, nil
}

var errOtherResource = errors.New("it describes another resource")

// resourceMetadata tries the announced address and then the well-known ones. It
// returns nil and no error if the server neither has nor claims to have any.
func (a *Authorizer) resourceMetadata(ctx context.Context, server *url.URL, announced string) (*oauthex.ProtectedResourceMetadata, error) {
	wellKnown := origin(server) + oauthspec.ResourcePath
	path := server.EscapedPath()
	addresses := union([]string{announced, wellKnown + path, wellKnown + strings.TrimSuffix(path, "/"), wellKnown})
	addresses = slices.DeleteFunc(addresses, func(address string) bool { return address == "" })

	// An entry that sets the indicator takes none from the metadata.
	entry := a.opts.Server.OAuth
	overridden := entry.Resource != "" || entry.NoResource

	var failure error
	for _, address := range addresses {
		metadata, err := oauthspec.FetchMetadata[oauthex.ProtectedResourceMetadata](ctx, a.metadataClient(), address)
		if err == nil && metadata.Resource == "" && len(metadata.AuthorizationServers) == 0 {
			err = fmt.Errorf("%s: %w", address, oauthspec.ErrNotJSON)
		}
		switch {
		case err == nil && (overridden || covers(metadata.Resource, server)):
			return metadata, nil
		case err == nil:
			mismatch := fmt.Errorf("%w, %q. If this server should get that resource's tokens, %s",
				errOtherResource, metadata.Resource, addKey("resource", metadata.Resource))
			failure = cmp.Or(failure, mismatch)
		case address == announced || !absent(err):
			failure = cmp.Or(failure, err)
		}
	}
	return nil, failure
}

// absent tells an address that has no metadata from one that is out of order.
// Many servers answer every unknown path with a 401, or with a page.
func absent(err error) bool {
	if status, ok := errors.AsType[oauthspec.StatusError](err); ok {
		return status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout
	}
	return errors.Is(err, oauthspec.ErrNotJSON)
}

// covers reports whether named is the server's URL, or a parent path of it.
func covers(named string, server *url.URL) bool {
	u, err := url.Parse(named)
	if err != nil || origin(u) != origin(server) || (u.RawQuery != "" && u.RawQuery != server.RawQuery) {
		return false
	}
	parent := strings.TrimSuffix(u.EscapedPath(), "/") + "/"
	return strings.HasPrefix(server.EscapedPath()+"/", parent)
}
