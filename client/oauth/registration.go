package oauth

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"go.uber.org/zap"
	"golang.org/x/oauth2"
)

const (
	registrationVersion = 1
	// maxFailingTime is how long a client is kept while every login with it fails. It
	// ends the use of one that the issuer has dropped without saying so.
	maxFailingTime = time.Hour
)

// registration is the record of a client that all logins of a namespace share.
// Each login keeps its own copy of the ID and secret, so to replace or delete
// the record ends no login.
type registration struct {
	Version      int              `json:"version"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style,omitempty"`
	RedirectURL  string           `json:"redirect_uri"`
	// ReplaceAt is halfway through the life of a secret that expires, so that no
	// login starts with a client that is about to end.
	ReplaceAt time.Time `json:"replace_at,omitzero"`
	// FailingSince is the time of the first failed login since the last good one.
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// decodeRegistration returns the zero value for a record that is absent or
// damaged, and only the version of a newer one.
func decodeRegistration(data []byte) registration {
	var r registration
	err := json.Unmarshal(data, &r)
	switch {
	case r.Version > registrationVersion:
		return registration{Version: r.Version}
	case err != nil || r.Version < 1:
		return registration{}
	}
	return r
}

func (r registration) encode() []byte {
	r.Version = registrationVersion
	data, _ := json.Marshal(r) // Strings, numbers and times of this era always encode.
	return data
}

// isCurrent reports whether r is a client that is not yet due to be replaced.
func (r registration) isCurrent() bool {
	givenUp := !r.FailingSince.IsZero() && time.Since(r.FailingSince) > maxFailingTime
	return r.ClientID != "" && !passed(r.ReplaceAt) && !givenUp
}

// sharedClient is one login's access to the registration that fits it.
type sharedClient struct {
	auth  *Authorizer
	found *discovery
	back  *redirect
	key   Key
	// asked is what a new client is registered with, but for its redirect URL.
	asked oauthex.ClientRegistrationMetadata
}

func (a *Authorizer) sharedClient(found *discovery, back *redirect, scopes []string) *sharedClient {
	asked := a.clientMetadata(found, back.url, scopes)
	redirectURL := back.url
	if back.anyPort {
		redirectURL = ""
	}
	// The key has all that a registration binds. With the endpoints in it, no
	// server can have another issuer's secret sent to an address of its choice.
	name := digest("registration", found.issuer, found.metadata.RegistrationEndpoint, found.metadata.TokenEndpoint,
		redirectURL, asked.ClientName, asked.TokenEndpointAuthMethod, strings.Join(slices.Sorted(slices.Values(scopes)), " "))
	return &sharedClient{auth: a, found: found, back: back, key: Key{a.opts.Namespace, name}, asked: asked}
}

// obtain returns a login of the stored client, or else of a new one, which it
// stores. A store that fails costs only the sharing.
func (c *sharedClient) obtain(ctx context.Context) (login, error) {
	data, _ := c.auth.loadStore(ctx, c.key)
	seen := decodeRegistration(data)
	if seen.isCurrent() && c.back.moveTo(ctx, seen.RedirectURL) && !c.isForgotten(ctx, seen) {
		return c.login(seen), nil
	}

	var client registration
	var err error
	storeErr := c.auth.updateStore(ctx, c.key, func(data []byte) []byte {
		stored := decodeRegistration(data)
		if stored.Version > registrationVersion {
			return data
		}
		if stored.ClientID != seen.ClientID && stored.isCurrent() && c.back.moveTo(ctx, stored.RedirectURL) {
			client = stored // Another login has just registered it.
			return data
		}
		client, err = c.auth.register(ctx, c.found, c.asked, c.back.url)
		if err != nil {
			return data
		}
		return client.encode()
	})
	if storeErr != nil {
		c.auth.log.Debug("the registered client cannot be shared", zap.Error(c.auth.mask.Error(storeErr)))
	}
	if client.ClientID == "" && err == nil {
		client, err = c.auth.register(ctx, c.found, c.asked, c.back.url)
	}
	return c.login(client), err
}

// login returns a login of r that has no token yet.
func (c *sharedClient) login(r registration) login {
	c.auth.secret(r.ClientSecret)
	l := c.found.login(r.ClientID)
	l.ClientSecret, l.AuthStyle = r.ClientSecret, r.AuthStyle
	return l
}

// isForgotten reports whether the issuer says that it does not know r. That must
// be found out before a person is sent there: an issuer shows them an error page,
// and never redirects for an unknown client (RFC 6749, section 4.1.2.1).
func (c *sharedClient) isForgotten(ctx context.Context, r registration) bool {
	// An issuer checks the client first, and only then finds that it never gave this token.
	l := c.login(r)
	_, err := c.auth.exchange(ctx, l, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {rand.Text()}})
	if refusesClient(err) {
		return true
	}
	// Some do not check a client that has no secret. Their login page does.
	return !r.FailingSince.IsZero() && c.pageRefuses(ctx, l)
}

// pageRefuses reports whether the login page for l is an error page.
func (c *sharedClient) pageRefuses(ctx context.Context, l login) bool {
	l.Scopes = strings.Fields(c.asked.Scope)
	page, err := c.auth.loginPage(c.found, l, c.back.url, rand.Text(), oauth2.GenerateVerifier())
	if err != nil {
		return false
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, page, nil)
	if err != nil {
		return false
	}
	client := c.auth.metadataClient()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusNotFound}, resp.StatusCode)
}

// refusesClient reports whether err is a token endpoint's refusal of the client itself.
func refusesClient(err error) bool {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return false
	}
	if answer.ErrorCode == "" {
		return answer.Response.StatusCode == http.StatusUnauthorized
	}
	return answer.ErrorCode == "invalid_client" || answer.ErrorCode == "unauthorized_client"
}

// noteOutcome records how a login with the client ended, for the next one to go by.
func (c *sharedClient) noteOutcome(ctx context.Context, clientID string, outcome error) {
	// A person who is shown an error page ends the login by cancelling ctx.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveRetry)
	defer cancel()
	_ = c.auth.updateStore(ctx, c.key, func(data []byte) []byte { // If the note is lost, a later login makes it.
		stored := decodeRegistration(data)
		switch {
		case stored.ClientID != clientID:
			return data
		case refusesClient(outcome):
			return nil
		case outcome == nil:
			stored.FailingSince = time.Time{}
		case stored.FailingSince.IsZero():
			stored.FailingSince = time.Now()
		}
		return stored.encode()
	})
}
