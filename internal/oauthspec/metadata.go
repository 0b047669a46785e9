package oauthspec

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// The well-known paths of metadata.
const (
	ResourcePath = "/.well-known/oauth-protected-resource"   // RFC 9728
	IssuerPath   = "/.well-known/oauth-authorization-server" // RFC 8414
	OpenIDPath   = "/.well-known/openid-configuration"
)

const maxMetadataSize = 1 << 20

// ErrNotJSON is an answer of 200 that holds something else, such as a web page.
var ErrNotJSON = errors.New("the answer is not a JSON document of metadata")

// StatusError is an answer other than 200 to a request for metadata.
type StatusError int

func (e StatusError) Error() string { return fmt.Sprintf("HTTP %d", int(e)) }

// FetchMetadata reads the JSON document at address, which its errors name. go-sdk's
// functions for this do not tell a 404 from a 403, and refuse every private address.
func FetchMetadata[T any](ctx context.Context, client *http.Client, address string) (*T, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %w", address, StatusError(resp.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxMetadataSize))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	var document T
	if json.Unmarshal(body, &document) != nil {
		return nil, fmt.Errorf("%s: %w", address, ErrNotJSON)
	}
	return &document, nil
}
