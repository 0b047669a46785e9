package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const maxMetadataSize = 1 << 20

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
		found, err := fetchMetadata(ctx, client, address)
		if err == nil {
			err = found.check(issuer)
		}
		if err == nil {
			return found, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", address, err))
	}
	return metadata{}, errors.Join(failures...)
}

// metadataAddresses lists where an issuer's metadata can be. OpenID Connect puts
// its name after the issuer's path and RFC 8414 before it, and some issuers mix the two.
func metadataAddresses(issuer *url.URL) []string {
	const openID, oauth = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
	root := issuer.Scheme + "://" + issuer.Host
	path := strings.TrimSuffix(issuer.EscapedPath(), "/")
	standard := []string{root + path + openID, root + oauth + path}
	if path == "" {
		return standard
	}
	return slices.Concat(standard, []string{root + openID + path, root + path + oauth})
}

func fetchMetadata(ctx context.Context, client *http.Client, address string) (metadata, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return metadata{}, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return metadata{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return metadata{}, fmt.Errorf("HTTP %d", resp.StatusCode)
	}
	var found metadata
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxMetadataSize)).Decode(&found); err != nil {
		return metadata{}, fmt.Errorf("the answer is not a JSON document of metadata: %w", err)
	}
	return found, nil
}

// check overlooks a final slash, which operators and issuers are not consistent about.
func (m metadata) check(issuer string) error {
	if strings.TrimSuffix(m.Issuer, "/") != strings.TrimSuffix(issuer, "/") {
		return fmt.Errorf("the metadata names the issuer %.200q, and auth.issuer is %q", m.Issuer, issuer)
	}
	if m.Keys == "" {
		return errors.New("the metadata has no jwks_uri, so no token can be verified")
	}
	return nil
}
