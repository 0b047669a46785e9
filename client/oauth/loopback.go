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

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/loopback"
)

// redirect is where the issuer sends a person back to, at the end of one login.
type redirect struct {
	url string
	// anyPort says that neither the handler nor the entry chose the URL.
	anyPort bool
	// listener is nil if the handler takes the redirect itself.
	listener *listener
}

// openRedirect returns the handler's URL if it has one. Else it listens on
// loopback: at the entry's redirect URI, on its callback port, or on a free port.
func openRedirect(ctx context.Context, handlerURL string, entry config.OAuth) (*redirect, error) {
	if handlerURL != "" {
		return &redirect{url: handlerURL}, nil
	}
	fixed := entry.RedirectURI
	if fixed == "" && entry.CallbackPort != 0 {
		// This is the form that clients with a fixed port are registered with.
		fixed = fmt.Sprintf("http://localhost:%d/callback", entry.CallbackPort)
	}
	l, err := listen(ctx, cmp.Or(fixed, "http://127.0.0.1:0/callback"))
	if err != nil {
		return nil, err
	}
	return &redirect{url: cmp.Or(fixed, "http://"+l.address+"/callback"), anyPort: fixed == "", listener: l}, nil
}

// moveTo makes redirectURL the URL of r, and reports whether that was possible.
func (r *redirect) moveTo(ctx context.Context, redirectURL string) bool {
	if r.url == redirectURL || !r.anyPort {
		return r.url == redirectURL
	}
	l, err := listen(ctx, redirectURL)
	if err != nil {
		return false
	}
	r.close(ctx)
	r.url, r.listener = redirectURL, l
	return true
}

func (r *redirect) close(ctx context.Context) {
	if r.listener != nil {
		r.listener.release(ctx)
	}
}

// listener serves a Callback on one loopback port, for as long as a login needs it.
type listener struct {
	address  string
	callback *Callback
	server   *http.Server
	serving  sync.WaitGroup
	logins   int // guarded by the lock of listeners
}

// listeners are the open ones, by address. A port belongs to the whole process,
// so logins that need the same one share it, and their states tell them apart.
var listeners = struct {
	sync.Mutex
	open map[string]*listener
}{open: map[string]*listener{}}

// listen returns the listener for redirectURL, which the caller must release.
func listen(ctx context.Context, redirectURL string) (*listener, error) {
	u, err := url.Parse(redirectURL)
	if err != nil || !loopback.IsHTTP(u) {
		return nil, fmt.Errorf("oauth.redirectUri must be an http URL on loopback, and is %q", redirectURL)
	}
	host := strings.Replace(strings.ToLower(u.Hostname()), "localhost", "127.0.0.1", 1)
	address := net.JoinHostPort(host, cmp.Or(u.Port(), "80"))

	listeners.Lock()
	defer listeners.Unlock()
	if l := listeners.open[address]; l != nil {
		l.logins++
		return l, nil
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("opening the port for the login's redirect: %w", err)
	}
	l := &listener{address: socket.Addr().String(), callback: NewCallback(""), logins: 1}
	l.server = &http.Server{Handler: l.callback, ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	l.serving.Go(func() { _ = l.server.Serve(socket) })
	listeners.open[l.address] = l
	return l, nil
}

// release closes the port if no other login uses it. It holds the lock until
// the port is free, so that the next login can open it again.
func (l *listener) release(ctx context.Context) {
	listeners.Lock()
	defer listeners.Unlock()
	l.logins--
	if l.logins > 0 {
		return
	}
	delete(listeners.open, l.address)
	// Long enough to send the page; browsers also hold spare connections open.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
	defer cancel()
	_ = l.server.Shutdown(ctx)
	_ = l.server.Close()
	l.serving.Wait()
}
