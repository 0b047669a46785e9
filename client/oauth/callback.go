package oauth

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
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

// listen serves a Callback on loopback: at the entry's redirect URI, else on its
// callback port, else on a port that the system picks.
func listen(ctx context.Context, entry config.OAuth) (_ *Callback, stop func(), _ error) {
	redirectURL, address := entry.RedirectURI, "127.0.0.1:0"
	if redirectURL == "" && entry.CallbackPort != 0 {
		// This is the form that clients with a fixed port are registered with.
		redirectURL = fmt.Sprintf("http://localhost:%d/callback", entry.CallbackPort)
	}
	if redirectURL != "" {
		u, err := url.Parse(redirectURL)
		if err != nil || u.Scheme != "http" || !isLoopback(u) {
			return nil, nil, fmt.Errorf("oauth.redirectUri must be an http URL on loopback, and is %q", redirectURL)
		}
		host := strings.Replace(strings.ToLower(u.Hostname()), "localhost", "127.0.0.1", 1)
		address = net.JoinHostPort(host, cmp.Or(u.Port(), "80"))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("opening the port for the login's redirect: %w", err)
	}
	callback := NewCallback(cmp.Or(redirectURL, fmt.Sprintf("http://%s/callback", listener.Addr())))
	server := &http.Server{Handler: callback, ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	return callback, func() {
		// Long enough to send the page; browsers also hold spare connections open.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		_ = server.Shutdown(ctx)
		_ = server.Close()
		serving.Wait()
	}, nil
}
