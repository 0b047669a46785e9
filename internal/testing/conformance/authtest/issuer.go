// Package authtest is a strict OAuth issuer and an MCP server that it guards,
// on loopback, for tests.
package authtest

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"
)

// The client that every Issuer knows beforehand, and the one assertion that it accepts.
const (
	ClientID     = "known-client"
	ClientSecret = "known-client-secret"
	Assertion    = "a-signed-assertion"
)

// MetadataPath is the first well-known address of an Issuer.
const MetadataPath = "/.well-known/oauth-authorization-server"

// Issuer is an authorization server whose person consents at once. It insists
// on PKCE and on the resource parameter, holds a registered client to the scopes
// that it registered with, and its refresh tokens work once.
type Issuer struct {
	URL string

	mu         sync.Mutex
	lifetime   int
	intercepts map[string]Interceptor // by path
	edit       func(metadata map[string]any)
	noResource bool
	requests   map[string]Request    // the last, by path
	scopes     map[string]string     // those that a client registered with, by client ID
	secrets    map[string]string     // by client ID
	codes      map[string]url.Values // the authorization request
	access     map[string]grant
	refresh    map[string]grant
	counts     map[string]int
	trusted    map[string]bool // JWTs
}

// Interceptor sees a request first, and may answer it.
type Interceptor func(w http.ResponseWriter, req *http.Request) (handled bool)

// Request is a request that an Issuer got.
type Request struct {
	Header http.Header
	Form   url.Values
	// Body is empty if it was a form.
	Body []byte
}

type grant struct{ client, resource, scope string }

// NewIssuer starts an issuer whose tokens last an hour.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{
		lifetime:   3600,
		intercepts: map[string]Interceptor{},
		requests:   map[string]Request{},
		scopes:     map[string]string{},
		secrets:    map[string]string{ClientID: ClientSecret},
		codes:      map[string]url.Values{},
		access:     map[string]grant{},
		refresh:    map[string]grant{},
		counts:     map[string]int{},
		trusted:    map[string]bool{},
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	i.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return i
}

// Count returns how many requests there were for a path, such as "/register",
// or of a grant type, such as "refresh_token".
func (i *Issuer) Count(what string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.counts[what]
}

// SetLifetime sets the expires_in of later tokens. With a negative one a client
// takes them as expired.
func (i *Issuer) SetLifetime(seconds int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.lifetime = seconds
}

// Intercept shows later token requests to f first.
func (i *Issuer) Intercept(f Interceptor) { i.InterceptPath("/token", f) }

// InterceptPath shows later requests for path to f first.
func (i *Issuer) InterceptPath(path string, f Interceptor) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.intercepts[path] = f
}

// EditMetadata has edit change the metadata whenever it is served.
func (i *Issuer) EditMetadata(edit func(metadata map[string]any)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.edit = edit
}

// RefuseResource makes the issuer refuse the resource parameter. Its tokens are
// then good for any resource.
func (i *Issuer) RefuseResource() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.noResource = true
}

// Last returns the last request for path.
func (i *Issuer) Last(path string) Request {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.requests[path]
}

// ExpireAccess ends all access tokens.
func (i *Issuer) ExpireAccess() {
	i.mu.Lock()
	defer i.mu.Unlock()
	clear(i.access)
}

// RevokeAll ends all tokens.
func (i *Issuer) RevokeAll() {
	i.mu.Lock()
	defer i.mu.Unlock()
	clear(i.access)
	clear(i.refresh)
}

// Mint returns a token of the known client for resource.
func (i *Issuer) Mint(resource, scope string) *oauth2.Token {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.mint(grant{ClientID, resource, scope}, true)
}

// Scopes returns the scopes of an access token, and whether it is good for resource.
func (i *Issuer) Scopes(token, resource string) ([]string, bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	g, ok := i.access[token]
	return slices.Sorted(strings.FieldsSeq(g.scope)), ok && (g.resource == resource || i.noResource)
}

func (i *Issuer) mint(g grant, refreshable bool) *oauth2.Token {
	token := &oauth2.Token{AccessToken: "access-" + rand.Text(), TokenType: "Bearer", ExpiresIn: int64(i.lifetime)}
	i.access[token.AccessToken] = g
	if refreshable {
		token.RefreshToken = "refresh-" + rand.Text()
		i.refresh[token.RefreshToken] = g
	}
	return token
}

func (i *Issuer) serve(w http.ResponseWriter, req *http.Request) {
	_ = req.ParseForm()
	body, _ := io.ReadAll(req.Body)
	i.mu.Lock()
	i.requests[req.URL.Path] = Request{req.Header, req.Form, body}
	i.counts[req.URL.Path]++
	i.counts[req.Form.Get("grant_type")]++
	intercept := i.intercepts[req.URL.Path]
	i.mu.Unlock()
	if intercept != nil && intercept(w, req) {
		return
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	switch req.URL.Path {
	case MetadataPath, "/.well-known/openid-configuration":
		metadata := map[string]any{
			"issuer":                                i.URL,
			"authorization_endpoint":                i.URL + "/authorize",
			"token_endpoint":                        i.URL + "/token",
			"registration_endpoint":                 i.URL + "/register",
			"revocation_endpoint":                   i.URL + "/revoke",
			"code_challenge_methods_supported":      []string{"S256"},
			"token_endpoint_auth_methods_supported": []string{"client_secret_basic"},
		}
		if i.edit != nil {
			i.edit(metadata)
		}
		reply(w, http.StatusOK, metadata)
	case "/register":
		id, secret := "client-"+rand.Text(), "secret-"+rand.Text()
		var client struct {
			Scope string `json:"scope"`
		}
		_ = json.Unmarshal(body, &client)
		i.secrets[id], i.scopes[id] = secret, client.Scope
		reply(w, http.StatusCreated, map[string]string{"client_id": id, "client_secret": secret})
	case "/authorize":
		back := url.Values{"state": {req.Form.Get("state")}, "iss": {i.URL}}
		if refusal := i.refusal(req.Form); refusal != "" {
			back.Set("error", refusal)
		} else {
			back.Set("code", rand.Text())
			i.codes[back.Get("code")] = req.Form
		}
		http.Redirect(w, req, req.Form.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	case "/token":
		i.token(w, req)
	case "/revoke":
		if g, ok := i.refresh[req.Form.Get("token")]; ok && g.client == i.client(req) {
			maps.DeleteFunc(i.access, func(_ string, other grant) bool { return other == g })
			delete(i.refresh, req.Form.Get("token"))
		}
	default:
		http.NotFound(w, req)
	}
}

// refusal returns the error code for an authorization request, or "".
func (i *Issuer) refusal(form url.Values) string {
	if form.Has("resource") == i.noResource {
		return "invalid_target"
	}
	allowed, registered := i.scopes[form.Get("client_id")]
	for scope := range strings.FieldsSeq(form.Get("scope")) {
		if registered && !slices.Contains(strings.Fields(allowed), scope) {
			return "invalid_scope"
		}
	}
	return ""
}

// client returns the client that req proves to be, or "".
func (i *Issuer) client(req *http.Request) string {
	if req.Form.Get("client_assertion") == Assertion {
		return req.Form.Get("client_id")
	}
	if id, secret, ok := req.BasicAuth(); ok && secret != "" && i.secrets[id] == secret {
		return id
	}
	return ""
}

func (i *Issuer) token(w http.ResponseWriter, req *http.Request) {
	form, client := req.Form, i.client(req)
	var g grant
	switch form.Get("grant_type") {
	case "authorization_code":
		asked := i.codes[form.Get("code")]
		delete(i.codes, form.Get("code"))
		if asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(form.Get("code_verifier")) {
			g = grant{asked.Get("client_id"), asked.Get("resource"), asked.Get("scope")}
		}
	case "refresh_token":
		g = i.refresh[form.Get("refresh_token")]
		delete(i.refresh, form.Get("refresh_token"))
	case JWTBearer:
		if !form.Has("client_id") && req.Header.Get("Authorization") == "" {
			client = "no client" // RFC 7523 needs none
		}
		if i.trusted[form.Get("assertion")] {
			g = grant{client, form.Get("resource"), form.Get("scope")}
		}
	case "client_credentials":
		g = grant{client, form.Get("resource"), form.Get("scope")}
	}
	switch {
	case client == "":
		reply(w, http.StatusUnauthorized, map[string]string{"error": "invalid_client"})
	case form.Has("resource") == i.noResource:
		reply(w, http.StatusBadRequest, map[string]string{"error": "invalid_target"})
	case g.client != client || g.resource != form.Get("resource"):
		reply(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
	default:
		reply(w, http.StatusOK, i.mint(g, form.Get("grant_type") != "client_credentials"))
	}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
