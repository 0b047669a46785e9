package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/mcpvisor/mcpvisor/internal/version"
)

const requestTimeout = 30 * time.Second

// oauthClient derives the client for OAuth requests from the host's. They are
// rare, so it keeps no connection, and there is nothing to close.
func oauthClient(host *http.Client) *http.Client {
	client := *cmp.Or(host, &http.Client{})
	client.Timeout = cmp.Or(client.Timeout, requestTimeout)
	if client.Transport == nil {
		client.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment}
	}
	if t, ok := client.Transport.(*http.Transport); ok {
		t = t.Clone()
		t.DisableKeepAlives = true
		client.Transport = t
	}
	return &client
}

// userAgent names this program in each request.
type userAgent struct{ next http.RoundTripper }

func (t userAgent) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("User-Agent") == "" {
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", version.UserAgent())
	}
	return t.next.RoundTrip(req)
}

// metadataClient returns the client for addresses that a server has named.
func (a *Authorizer) metadataClient() *http.Client {
	client := *a.http
	client.Transport = userAgent{policyTransport{a.policy, client.Transport}}
	return &client
}

// confined returns the client for requests that carry secrets.
func (a *Authorizer) confined() *http.Client {
	client := *a.http
	client.Transport = userAgent{client.Transport}
	client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if first := via[0]; len(via) >= 10 || req.Method != first.Method || origin(req.URL) != origin(first.URL) {
			return fmt.Errorf("refused a redirect to %s", origin(req.URL))
		}
		return nil
	}
	return &client
}

// origin returns u's scheme and host, in lower case and without a default port.
func origin(u *url.URL) string {
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

func sameOrigin(a, b string) bool {
	first, err := url.Parse(a)
	if err != nil {
		return false
	}
	second, err := url.Parse(b)
	return err == nil && origin(first) == origin(second)
}

// withoutURL strips the URL, which may hold secrets, from an error of net/http.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// clientSecret returns the secret of l's client, if it has one.
func (a *Authorizer) clientSecret(l login) string {
	return cmp.Or(l.ClientSecret, a.opts.Server.OAuth.ClientSecret)
}

// exchange posts a grant to l's token endpoint. It serves every grant, because
// oauth2.Config cannot name the resource in a refresh.
func (a *Authorizer) exchange(ctx context.Context, l login, form url.Values) (*oauth2.Token, error) {
	if l.Resource != "" {
		form.Set("resource", l.Resource)
	}
	grant := clientcredentials.Config{ClientID: l.ClientID, TokenURL: l.TokenURL, EndpointParams: form, AuthStyle: oauth2.AuthStyleInParams}
	if secret := a.clientSecret(l); secret != "" && !form.Has("client_assertion") {
		grant.ClientSecret, grant.AuthStyle = secret, l.AuthStyle
	}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, a.confined()))
	return token, advise(err, errorCode(err))
}

// revoke asks l's issuer to end the login (RFC 7009), if it offers that.
func (a *Authorizer) revoke(ctx context.Context, l login) error {
	if l.RevocationURL == "" {
		return nil
	}
	form := url.Values{"token": {cmp.Or(l.RefreshToken, l.AccessToken)}, "client_id": {l.ClientID}}
	secret := a.clientSecret(l)
	if secret != "" && l.AuthStyle == oauth2.AuthStyleInParams {
		form.Set("client_secret", secret)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if secret != "" && !form.Has("client_secret") {
		req.SetBasicAuth(url.QueryEscape(l.ClientID), url.QueryEscape(secret))
	}
	resp, err := a.confined().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("HTTP %d", resp.StatusCode)
	}
	return nil
}
