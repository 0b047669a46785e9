package oauth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
)

// maxScopes bounds what a server can pile up by demanding ever new scopes.
const maxScopes = 256

// challenge is what a server said about the token that it wants.
type challenge struct {
	metadataURL string
	scopes      []string
	// stepUp means that the token is good but lacks scopes.
	stepUp bool
	// lacking are the scopes of all step-up challenges since the last login.
	lacking []string
}

// parseChallenge reads WWW-Authenticate. A malformed one counts as absent,
// which leaves the well-known addresses to try.
func parseChallenge(resp *http.Response) challenge {
	var c challenge
	all, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate"))
	for _, one := range all {
		if one.Scheme != "bearer" {
			c.metadataURL = cmp.Or(c.metadataURL, one.Params["resource_metadata"])
			continue
		}
		c.metadataURL = cmp.Or(one.Params["resource_metadata"], c.metadataURL)
		c.scopes = strings.Fields(one.Params["scope"])
		c.stepUp = resp.StatusCode == http.StatusForbidden && one.Params["error"] == "insufficient_scope"
	}
	return c
}

// remember keeps the server's answer to token for the next login, and returns it
// with what earlier ones add.
func (a *Authorizer) remember(token string, c challenge) challenge {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refused = token
	if last := a.challenge; last != nil {
		c.metadataURL, c.lacking = cmp.Or(c.metadataURL, last.metadataURL), last.lacking
	}
	if c.stepUp {
		c.lacking = union(c.scopes, c.lacking)
	}
	a.challenge = &c
	return c
}

func (a *Authorizer) forgetChallenge() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.challenge = nil
}

// lastChallenge returns the remembered challenge, or draws one from the server
// with a request that has no token and no effect.
func (a *Authorizer) lastChallenge(ctx context.Context) (challenge, error) {
	a.mu.Lock()
	last := a.challenge
	a.mu.Unlock()
	if last != nil {
		return *last, nil
	}

	server := a.opts.Server.WithDefaults()
	method, body := http.MethodPost, `{"jsonrpc":"2.0","id":0,"method":"ping"}`
	if server.Transport == config.SSE {
		method, body = http.MethodGet, ""
	}
	req, err := http.NewRequestWithContext(ctx, method, server.URL, strings.NewReader(body))
	if err != nil {
		return challenge{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for name, value := range server.Headers {
		req.Header.Set(name, value)
	}
	resp, err := a.confined().Do(req)
	if err != nil {
		return challenge{}, fmt.Errorf("asking the server how to log in: %w", withoutURL(err))
	}
	defer resp.Body.Close()
	return parseChallenge(resp), nil
}

// scopes returns what to ask for: the entry's scopes, else the challenge's,
// else all that the server lists; and always those held, those found lacking
// and the grant's.
func (a *Authorizer) scopes(grant commands.OAuthGrant, found *discovery, c challenge, earlier []string) []string {
	base := a.opts.Server.OAuth.Scopes
	if len(base) == 0 {
		base = c.scopes
	}
	if len(base) == 0 {
		base = found.resource.scopes
	}
	return union(earlier, base, c.lacking, grant.Scopes)
}

func union(lists ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(lists...) {
		if len(all) < maxScopes && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}
