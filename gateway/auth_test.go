package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/testserver"
)

const resource = "https://gateway.example/team/mcp"

// issuer is an OpenID provider on loopback that publishes one key.
type issuer struct {
	url      string
	requests atomic.Int64
	down     atomic.Bool
	key      atomic.Pointer[jose.JSONWebKey]
}

func newIssuer(t *testing.T) *issuer {
	i := &issuer{}
	web := httptest.NewServer(i)
	t.Cleanup(web.Close)
	i.url = web.URL
	i.rotate()
	return i
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch i.requests.Add(1); {
	case i.down.Load():
		w.WriteHeader(http.StatusBadGateway)
	case r.URL.Path == "/keys":
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}})
	default:
		fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, i.url, i.url+"/keys")
	}
}

// RoundTrip reaches the issuer without a socket.
func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	i.ServeHTTP(w, r)
	return w.Result(), nil
}

func newKey() *ecdsa.PrivateKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return key
}

func (i *issuer) rotate() {
	i.key.Store(&jose.JSONWebKey{Key: newKey(), KeyID: rand.Text(), Algorithm: "ES256"})
}

// sign returns a good token of alice's, but for the changes. A nil claim is left out.
func (i *issuer) sign(method jwt.SigningMethod, key any, changes jwt.MapClaims) string {
	claims := jwt.MapClaims{"iss": i.url, "aud": resource, "sub": "alice", "scope": "other mcp", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(method, claims)
	token.Header["kid"] = i.key.Load().KeyID
	signed, _ := token.SignedString(key)
	return signed
}

func (i *issuer) mint(changes jwt.MapClaims) string {
	return i.sign(jwt.SigningMethodES256, i.key.Load().Key, changes)
}

func (i *issuer) config(rules ...gateway.Rule) gateway.Config {
	if rules == nil {
		rules = []gateway.Rule{{Subject: "*", Profile: "all"}}
	}
	return gateway.Config{
		Auth: &gateway.Auth{Issuer: i.url, Resource: resource, Scopes: []string{"mcp"}, Tokens: map[string]string{"alice": aliceToken}},
		Authorization: &gateway.Authorization{Callers: rules, Profiles: map[string]gateway.Profile{
			"all": everything, "reader": {Servers: []string{"*"}},
		}},
	}
}

// try returns the response to a listing with this token.
func (r *rig) try(t *testing.T, token string) (status int, challenge, body string) {
	t.Helper()
	c := r.connect(t, dialing{token: token})
	resp, err := r.http.Do(c.request(t.Context(), http.MethodPost, c.body("1", "tools/list", "")))
	must(t, err)
	return resp.StatusCode, resp.Header.Get("WWW-Authenticate"), bodyOf(t, resp)
}

func TestBadTokensAreRejectedAndOnlyTheLogSaysWhy(t *testing.T) {
	i := newIssuer(t)
	r := serve(t, i.config())
	const hints = `Bearer realm="mcp", resource_metadata="https://gateway.example/.well-known/oauth-protected-resource/team/mcp", scope="mcp"`
	for _, test := range []struct{ name, token, reason string }{
		{"expired", i.mint(jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()}), "expired"},
		{"endless", i.mint(jwt.MapClaims{"exp": nil}), "expired"},
		{"early", i.mint(jwt.MapClaims{"nbf": time.Now().Add(time.Hour).Unix()}), "nbf"},
		{"wrong audience", i.mint(jwt.MapClaims{"aud": "https://other.example"}), "audience"},
		{"no audience", i.mint(jwt.MapClaims{"aud": nil}), "audience"},
		{"wrong issuer", i.mint(jwt.MapClaims{"iss": "https://other.example"}), "different provider"},
		{"nobody's", i.mint(jwt.MapClaims{"sub": nil}), "neither sub nor client_id"},
		{"unsigned", i.sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil), `"none"`},
		{"symmetric", i.sign(jwt.SigningMethodHS256, []byte("a shared secret"), nil), "HS256"},
		{"another key", i.sign(jwt.SigningMethodES256, newKey(), nil), "signature"},
		{"nearly static", aliceToken + "x", "malformed"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r.log.TakeAll()
			status, challenge, body := r.try(t, test.token)
			equal(t, "the response", fmt.Sprint(status, " ", challenge, " ", body), "401 "+hints+`, error="invalid_token" Unauthorized`+"\n")
			equal(t, "the log has "+test.reason, r.logged(test.reason), true)
			equal(t, "the log has the token", r.logged(test.token), false)
		})
	}

	status, challenge, _ := r.try(t, "")
	equal(t, "with no token", fmt.Sprint(status, " ", challenge), "401 "+hints)
	status, challenge, _ = r.try(t, i.mint(jwt.MapClaims{"scope": "mcp:other"}))
	equal(t, "with too few scopes", fmt.Sprint(status, " ", challenge), "403 "+hints+`, error="insufficient_scope"`)
	for _, good := range []jwt.MapClaims{nil, {"scope": nil, "scp": []string{"mcp"}}, {"aud": []string{"x", resource}}, {"sub": nil, "client_id": "job"}} {
		status, _, _ = r.try(t, i.mint(good))
		equal(t, fmt.Sprint("the status for ", good), status, http.StatusOK)
	}
	_, metadata := r.get(t, "/.well-known/oauth-protected-resource/team/mcp")
	contains(t, "the metadata", metadata, `"resource":"`+resource+`","authorization_servers":["`+i.url+`"]`)
}

func TestKeysRotateAndAnIssuerMayBeDown(t *testing.T) {
	i := newIssuer(t)
	i.down.Store(true)
	r := serve(t, i.config())
	status := func(token string) int {
		status, _, _ := r.try(t, token)
		return status
	}
	first := i.mint(nil)
	equal(t, "before discovery", status(first), http.StatusServiceUnavailable)
	equal(t, "a static token meanwhile", status(aliceToken), http.StatusOK)
	i.down.Store(false)
	equal(t, "once the issuer is up", status(first), http.StatusOK)

	i.rotate()
	i.down.Store(true)
	eventually(t, "the new key cannot be checked", func() bool { return status(i.mint(nil)) == http.StatusServiceUnavailable })
	i.down.Store(false)
	eventually(t, "the new key is taken", func() bool { return status(i.mint(nil)) == http.StatusOK })
	i.down.Store(true)
	must(t, r.Reconfigure(i.config()))
	equal(t, "a token that was verified before", status(first), http.StatusOK)
}

// publishedAt starts an issuer with this path, whose good metadata is at one
// address only. others answers at the rest.
func publishedAt(t *testing.T, path, address string, others func(*issuer, http.ResponseWriter)) *issuer {
	i := &issuer{}
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case address:
			fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":"http://%s/keys"}`, i.url, r.Host)
		case "/keys":
			i.ServeHTTP(w, r)
		default:
			others(i, w)
		}
	}))
	i.url = "http://" + web.Listener.Addr().String() + path
	i.rotate()
	web.Start()
	t.Cleanup(web.Close)
	return i
}

func TestAnIssuersMetadataIsFoundAtAnyWellKnownAddress(t *testing.T) {
	const openID, oauth = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
	missing := func(_ *issuer, w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) }
	for _, test := range []struct {
		name, path, address string
		others              func(*issuer, http.ResponseWriter)
	}{
		{"RFC 8414", "", oauth, missing},
		{"RFC 8414 with a slash", "/", oauth, missing},
		{"RFC 8414 with a path", "/t/a/", oauth + "/t/a", missing},
		{"RFC 8414 after the path", "/t/a", "/t/a" + oauth, missing},
		{"OpenID with a path", "/t/a", "/t/a" + openID, missing},
		{"OpenID before the path", "/t/a", openID + "/t/a", missing},
		{"after a page", "", oauth, func(_ *issuer, w http.ResponseWriter) { fmt.Fprint(w, "<html>") }},
		{"after a failure", "", oauth, func(_ *issuer, w http.ResponseWriter) { w.WriteHeader(http.StatusInternalServerError) }},
		{"after no keys", "", oauth, func(i *issuer, w http.ResponseWriter) { fmt.Fprintf(w, `{"issuer":%q}`, i.url) }},
		{"after another issuer", "", oauth, func(i *issuer, w http.ResponseWriter) {
			fmt.Fprintf(w, `{"issuer":"%s/other","jwks_uri":"%[1]s/keys"}`, i.url)
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			i := publishedAt(t, test.path, test.address, test.others)
			r := serve(t, i.config())
			status, _, _ := r.try(t, i.mint(nil))
			equal(t, "a good token", status, http.StatusOK)
			status, _, _ = r.try(t, i.mint(jwt.MapClaims{"iss": i.url + "/other"}))
			equal(t, "another issuer's", status, http.StatusUnauthorized)
		})
	}
}

func TestOnlyAFinalSlashMayDifferInAnIssuersName(t *testing.T) {
	for _, test := range []struct {
		named, configured string
		status            int
	}{{"/", "", http.StatusOK}, {"", "/", http.StatusOK}, {"/other", "", http.StatusServiceUnavailable}} {
		i := publishedAt(t, test.named, "/.well-known/oauth-authorization-server", func(*issuer, http.ResponseWriter) {})
		cfg := i.config()
		cfg.Auth.Issuer = strings.TrimSuffix(i.url, test.named) + test.configured
		r := serve(t, cfg)
		status, _, _ := r.try(t, i.mint(nil))
		equal(t, fmt.Sprint("the status for ", test), status, test.status)
		equal(t, "the log names the mismatch", r.logged("the metadata names the issuer"), status != http.StatusOK)
	}
}

func TestRulesMapCallersToProfiles(t *testing.T) {
	i := newIssuer(t)
	r := serve(t, i.config(
		gateway.Rule{Subject: "alice", Profile: "reader"},
		gateway.Rule{Claim: "realm.roles", Value: "admin", Profile: "all"},
		gateway.Rule{Claim: "https://example.com/team", Value: "9007199254740993", Profile: "reader"},
	), scripted("s"))
	admin := map[string]any{"roles": []string{"user", "admin"}}
	for name, test := range map[string]struct {
		token       string
		read, write bool
	}{
		"the first rule that fits":       {i.mint(jwt.MapClaims{"realm": admin}), true, false},
		"a nested list":                  {i.mint(jwt.MapClaims{"sub": "bob", "realm": admin}), true, true},
		"a number under a dotted name":   {i.mint(jwt.MapClaims{"sub": "bob", "https://example.com/team": 9007199254740993}), true, false},
		"the next number":                {i.mint(jwt.MapClaims{"sub": "bob", "https://example.com/team": 9007199254740992}), false, false},
		"a static token of a like name":  {aliceToken, false, false},
		"a claim that has another shape": {i.mint(jwt.MapClaims{"sub": "bob", "realm": "admin"}), false, false},
	} {
		tools := r.dial(t, dialing{token: test.token}).tools()
		equal(t, name, [2]bool{slices.Contains(tools, "s__echo"), slices.Contains(tools, "s__write")}, [2]bool{test.read, test.write})
	}
}

func TestASessionIsItsCallersAndFollowsTheLatestToken(t *testing.T) {
	i := newIssuer(t)
	r := serve(t, i.config(gateway.Rule{Claim: "role", Value: "admin", Profile: "all"}, gateway.Rule{Subject: "*", Profile: "reader"}), scripted("s"))
	c := r.dial(t, dialing{legacy: true, token: i.mint(jwt.MapClaims{"role": "admin"})})
	equal(t, "as an admin", c.call("s__write", `{"key":"k"}`).text(), "k")
	c.token = i.mint(nil)
	equal(t, "no longer", c.call("s__write", "").String(), `error -32602: unknown tool "s__write"`)
	c.token = i.mint(jwt.MapClaims{"sub": "bob"})
	equal(t, "another caller", c.call("s__echo", "").status, http.StatusNotFound)
}

func TestACallersTokenNeverGoesUpstream(t *testing.T) {
	var mu sync.Mutex
	var seen strings.Builder
	upstream := &testserver.HTTP{}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		fmt.Fprint(&seen, r.URL, r.Header)
		mu.Unlock()
		upstream.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	c := serve(t, guarded(everything), config.Server{Name: "s", URL: web.URL}).dial(t, dialing{token: aliceToken})
	lacks(t, "the server's _meta", c.call("s__meta", "").text(), "alice")
	mu.Lock()
	defer mu.Unlock()
	contains(t, "the server's headers", seen.String(), "tools/call")
	lacks(t, "the server's headers", seen.String(), "alice")
}

func TestASessionsNotificationsFollowTheLatestToken(t *testing.T) {
	r := serve(t, guarded(everything), onSDK("s"))
	c := r.dial(t, dialing{legacy: true, token: aliceToken})
	c.listen(testserver.NoteURI)
	rotated := guarded(everything)
	c.token = "alice-new-0123456789abcdef"
	rotated.Auth.Tokens["alice"] = c.token
	must(t, r.Reconfigure(rotated))
	c.call("s__touch", "")
	c.expect("notifications/resources/updated")
}
