package oauth

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/mcpvisor/mcpvisor/commands"
)

// Callback is the handler for a chat UI whose people are on other machines. It
// sends the login URL down the elicitation channel like [Elicit], and takes the
// redirect on the host's own web server, where it is an [http.Handler]. One
// Callback serves any number of runtimes.
type Callback struct {
	url string

	mu      sync.Mutex
	waiting map[string]chan url.Values // by state
}

// NewCallback returns a Callback that the host serves at redirectURL.
func NewCallback(redirectURL string) *Callback {
	return &Callback{url: redirectURL, waiting: map[string]chan url.Values{}}
}

// Grant implements [commands.OAuthHandler].
func (c *Callback) Grant(string) commands.OAuthGrant {
	return commands.OAuthGrant{
		RedirectURL: c.url,
		Fetch: func(ctx context.Context, login commands.OAuthLogin) (url.Values, error) {
			redirected, done := c.expect(login.URL)
			defer done()
			login.Redirected = redirected
			return elicit(ctx, login)
		},
	}
}

// ServeHTTP hands a redirect to the login that has its state. Any other request
// is refused, and disturbs no login.
func (c *Callback) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	query := req.URL.Query()
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	redirected := c.claim(query.Get("state"))
	if redirected == nil {
		http.Error(w, "No login is waiting for this page. Start the login again.", http.StatusBadRequest)
		return
	}
	redirected <- query
	if query.Get("code") == "" {
		http.Error(w, "The login was refused. You can close this page.", http.StatusForbidden)
		return
	}
	_, _ = io.WriteString(w, "The login was received. You can close this page.\n")
}

// expect awaits the one redirect that ends a visit to page, until done is called.
func (c *Callback) expect(page string) (_ <-chan url.Values, done func()) {
	u, err := url.Parse(page)
	if err != nil {
		return nil, func() {}
	}
	state, redirected := u.Query().Get("state"), make(chan url.Values, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting[state] = redirected
	return redirected, func() { c.claim(state) }
}

func (c *Callback) claim(state string) chan<- url.Values {
	c.mu.Lock()
	defer c.mu.Unlock()
	redirected := c.waiting[state]
	delete(c.waiting, state)
	return redirected
}
