package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// metadata is what the gateway needs of an issuer's OpenID or RFC 8414 document.
type metadata struct {
	// Issuer is spelt as in the issuer's tokens.
	Issuer string `json:"issuer"`
	Keys   string `json:"jwks_uri"`
}

// findMetadata returns the first document that names issuer and its keys. Many
// hosts answer an unknown path with a page or a refusal, so no failure ends the search.
func findMetadata(ctx context.Context, client *http.Client, issuer string) (metadata, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return metadata{}, err
	}
	var failures []error
	for _, address := range metadataAddresses(u) {
		found, err := oauthspec.FetchMetadata[metadata](ctx, client, address)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if err := found.check(issuer); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", address, err))
			continue
		}
		return *found, nil
	}
	return metadata{}, errors.Join(failures...)
}

// metadataAddresses lists where an issuer's metadata can be. OpenID Connect puts
// its name after the issuer's path and RFC 8414 before it, and some issuers mix the two.
//
// MCP prescribes another order for a client's login. Here OpenID's document comes
// first, since only that one must name the keys, and requests to the issuer are paced.
func metadataAddresses(issuer *url.URL) []string {
	const openID, oauth = oauthspec.OpenIDPath, oauthspec.IssuerPath
	root := issuer.Scheme + "://" + issuer.Host
	path := strings.TrimSuffix(issuer.EscapedPath(), "/")
	standard := []string{root + path + openID, root + oauth + path}
	if path == "" {
		return standard
	}
	return slices.Concat(standard, []string{root + openID + path, root + path + oauth})
}

func (m metadata) check(issuer string) error {
	if oauthspec.IssuerKey(m.Issuer) != oauthspec.IssuerKey(issuer) {
		return fmt.Errorf("the metadata names the issuer %.200q, and auth.issuer is %q", m.Issuer, issuer)
	}
	if m.Keys == "" {
		return errors.New("the metadata has no jwks_uri, so no token can be verified")
	}
	return nil
}
