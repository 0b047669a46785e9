package oauth_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/testing/conformance/authtest"
)

// web stands in for the network, so nothing is dialled. It has the answers by
// URL: a body, a status such as "403", or "-> URL". Any other URL is a 404.
type web map[string]string

func (pages web) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	page, exists := pages[req.URL.String()]
	if target, redirects := strings.CutPrefix(page, "-> "); redirects {
		http.Redirect(w, req, target, http.StatusFound)
	} else if status, err := strconv.Atoi(page); err == nil {
		w.WriteHeader(status)
	} else if !exists {
		w.WriteHeader(http.StatusNotFound)
	} else {
		_, _ = io.WriteString(w, page)
	}
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

// loginPage returns the page that a login to entry would send a person to.
func (pages web) loginPage(t *testing.T, entry config.Server) (page string, err error) {
	shown := errors.New("shown")
	entry.OAuth.ClientID = "client"
	opts := oauth.Options{Server: entry, HTTPClient: &http.Client{Transport: pages}}
	err = oauth.New(opts).Login(t.Context(), commands.OAuthGrant{
		RedirectURL: "https://host.example/back",
		Fetch: func(_ context.Context, login commands.OAuthLogin) (url.Values, error) {
			page = login.URL
			return nil, shown
		},
	}, nil)
	if errors.Is(err, shown) {
		return page, nil
	}
	return "", err
}

func resourceJSON(resource string, issuers ...string) string {
	return `{"resource":"` + resource + `","authorization_servers":["` + strings.Join(issuers, `","`) + `"]}`
}

func issuerJSON(issuer string) string {
	return strings.ReplaceAll(`{"issuer":"@","authorization_endpoint":"@/login","token_endpoint":"@/token",
		"code_challenge_methods_supported":["S256"]}`, "@", issuer)
}

func TestDiscovery(t *testing.T) {
	const (
		host, id, other = "https://server.example", "https://id.example", "https://other.example"
		private         = "https://10.1.2.3"
		server          = host + "/v1/mcp"
		resourcePath    = "/.well-known/oauth-protected-resource"
		oauthPath       = "/.well-known/oauth-authorization-server"
		openIDPath      = "/.well-known/openid-configuration"
		resource        = host + resourcePath + "/v1/mcp"
		html            = "<html>Welcome</html>"
	)
	namesID := resourceJSON(server, id)
	for name, c := range map[string]struct {
		pages   web
		url     string
		oauth   config.OAuth
		page    string // a part of the login page
		failure string // or a part of the error
	}{
		"no metadata at all": {page: host + "/authorize?"},
		"no resource metadata behind a 401": {
			pages: web{resource: "401", host + oauthPath: issuerJSON(host)}, page: host + "/login?"},
		"resource metadata is out of order":  {pages: web{resource: "503"}, failure: "HTTP 503"},
		"the origin's metadata is forbidden": {pages: web{host + oauthPath: "403"}, failure: "HTTP 403"},
		"a named issuer has no metadata":     {pages: web{resource: namesID}, failure: "no metadata"},
		"a named issuer's metadata is forbidden": {
			pages: web{resource: namesID, id + oauthPath: "403"}, failure: "HTTP 403"},
		"pages at the first addresses": {
			pages: web{resource: html, host + resourcePath: namesID, id + oauthPath: html, id + openIDPath: issuerJSON(id)},
			page:  id + "/login?"},
		"an issuer with a path": {
			pages: web{resource: resourceJSON(server, id+"/t"), id + "/t" + openIDPath: issuerJSON(id + "/t")}, page: id + "/t/login?"},
		"the first issuer is down": {
			pages: web{resource: resourceJSON(server, other, id), other + oauthPath: "500", id + oauthPath: issuerJSON(id)},
			page:  id + "/login?"},
		"the first issuer has no PKCE": {
			pages: web{
				resource:          resourceJSON(server, other, id),
				other + oauthPath: strings.Replace(issuerJSON(other), "S256", "plain", 1),
				id + oauthPath:    issuerJSON(id),
			},
			page: id + "/login?"},
		"the resource is a parent path": {
			pages: web{resource: resourceJSON(host+"/v1", id), id + oauthPath: issuerJSON(id)},
			page:  "resource=" + url.QueryEscape(host+"/v1") + "&"},
		"another resource": {
			pages: web{resource: resourceJSON("api://app", id)}, failure: `"oauth": {"resource": "api://app"}`},
		"another resource, which the entry names": {
			pages: web{resource: resourceJSON("api://app", id), id + oauthPath: issuerJSON(id)},
			oauth: config.OAuth{Resource: "api://app"}, page: "resource=" + url.QueryEscape("api://app") + "&"},
		"metadata of another issuer": {
			pages: web{resource: namesID, id + oauthPath: issuerJSON(other)}, failure: `"oauth": {"issuer": "` + other + `"}`},
		"metadata of another issuer, which the entry names": {
			pages: web{resource: namesID, other + oauthPath: issuerJSON(other)},
			oauth: config.OAuth{Issuer: other}, page: other + "/login?"},
		"an issuer for many tenants": {
			pages:   web{resource: resourceJSON(server, id+"/common"), id + "/common" + openIDPath: issuerJSON(id + "/tenant")},
			failure: `"oauth": {"issuer": "` + id + `/common"}`},
		"an issuer for many tenants, which the entry names": {
			pages: web{id + "/common" + openIDPath: issuerJSON(id + "/tenant")},
			oauth: config.OAuth{Issuer: id + "/common"}, page: id + "/tenant/login?"},
		"an entry's issuer has no metadata": {oauth: config.OAuth{Issuer: host}, failure: "no metadata"},
		"a private server is its own issuer": {
			pages: web{private + resourcePath: resourceJSON(private, private), private + oauthPath: issuerJSON(private)},
			url:   private + "/mcp", page: private + "/login?"},
		"a private issuer": {
			pages:   web{resource: resourceJSON(server, private), private + oauthPath: issuerJSON(private)},
			failure: `"oauth": {"issuer": "` + private + `"}`},
		"a private issuer, which the entry names": {
			pages: web{resource: resourceJSON(server, private), private + oauthPath: issuerJSON(private)},
			oauth: config.OAuth{Issuer: private}, page: private + "/login?"},
		"a private token endpoint": {
			pages:   web{resource: namesID, id + oauthPath: strings.Replace(issuerJSON(id), id+"/token", private, 1)},
			failure: "private address"},
		"a redirect to a private address": {pages: web{resource: "-> " + private, private: namesID}, failure: "private address"},
		"a redirect to loopback": {
			pages: web{resource: "-> https://localhost/", "https://localhost/": namesID}, failure: "private address"},
		"an issuer without https": {pages: web{resource: resourceJSON(server, "http://id.example")}, failure: "https"},
		"a login page that is no web page": {
			pages: web{id + oauthPath: strings.Replace(issuerJSON(id), id+"/login", "file:///login", 1)},
			oauth: config.OAuth{Issuer: id}, failure: "must use https"},
	} {
		t.Run(name, func(t *testing.T) {
			page, err := c.pages.loginPage(t, config.Server{URL: cmp.Or(c.url, server), OAuth: c.oauth})
			if c.failure != "" {
				wantText(t, err, c.failure)
			} else if !strings.Contains(page, c.page) {
				t.Errorf("got the page %q and the error %v, want %q in the page", page, err, c.page)
			}
		})
	}
}

func TestALoginAtTheSecondIssuerStaysThere(t *testing.T) {
	w, first := newWorld(t), authtest.NewIssuer(t)
	w.Server.OAuth = knownClient
	w.server.AlsoName(first)
	first.InterceptPath(authtest.MetadataPath, answer(http.StatusServiceUnavailable, ""))
	first.InterceptPath("/.well-known/openid-configuration", answer(http.StatusServiceUnavailable, ""))
	a := w.loggedIn(t)

	first.InterceptPath(authtest.MetadataPath, nil)
	w.issuer.ExpireAccess()
	must(t, w.call(t.Context(), a, "hello"))
	must(t, w.call(t.Context(), w.loggedIn(t), "hello"))
	wantCount(t, first, "/authorize", 0)
}
