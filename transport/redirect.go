package transport

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

const maxRedirects = 10

func isRedirect(resp *http.Response) bool {
	return resp.StatusCode/100 == 3 && resp.Header.Get("Location") != ""
}

// follow points hr at the target of a redirect. earlier are the requests so far.
func (e *endpoint) follow(hr *httpRequest, resp *http.Response, earlier []*http.Request) error {
	target, err := hr.url.Parse(resp.Header.Get("Location"))
	keepsMethod := resp.StatusCode == http.StatusTemporaryRedirect || resp.StatusCode == http.StatusPermanentRedirect
	switch {
	case err != nil || (hr.method != http.MethodGet && !keepsMethod):
		return unfollowed(hr, resp, &StatusError{Code: resp.StatusCode})
	case !e.owns(target):
		return otherOrigin(target)
	case len(earlier) >= maxRedirects:
		return fmt.Errorf("the server still redirects after %d requests, to %s", maxRedirects, printableURL(target))
	}
	hr.url = target
	if check := e.opts.HTTPClient.CheckRedirect; check != nil {
		if err := check(e.newRequest(hr, hr), earlier); err != nil {
			return fmt.Errorf("the redirect to %s was refused: %w", printableURL(target), err)
		}
	}
	return nil
}

// unfollowed is the error for a redirect that would turn a POST into a GET.
func unfollowed(hr *httpRequest, resp *http.Response, status *StatusError) error {
	target, err := hr.url.Parse(resp.Header.Get("Location"))
	if err != nil {
		return status
	}
	return fmt.Errorf("%w, to %s", status, printableURL(target))
}

// owns reports whether u has the configured origin, or is its upgrade to https.
func (e *endpoint) owns(u *url.URL) bool {
	same := u.Scheme == e.url.Scheme && port(u) == port(e.url)
	upgraded := u.Scheme == "https" && port(e.url) == "80" && port(u) == "443"
	return strings.EqualFold(u.Hostname(), e.url.Hostname()) && (same || upgraded)
}

func port(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

func otherOrigin(target *url.URL) error {
	return fmt.Errorf("the server points to another origin, and nothing is sent there: %s", printableURL(target))
}

// printableURL leaves out a URL's user and query, which may be secrets.
func printableURL(u *url.URL) string {
	bare := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	return text.Line(text.Cut(bare.String(), 512))
}
