package gateway_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/testing/certtest"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// pemFiles are where a gateway's certificate and key are.
type pemFiles struct{ cert, key string }

func newPEMFiles(t *testing.T, pair certtest.Pair) pemFiles {
	dir := t.TempDir()
	files := pemFiles{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")}
	files.save(t, pair)
	return files
}

func (f pemFiles) save(t *testing.T, pair certtest.Pair) {
	must(t, os.WriteFile(f.cert, pair.Cert, 0o600))
	must(t, os.WriteFile(f.key, pair.Key, 0o600))
}

// serveTLS returns a rig whose client trusts pair, and reaches the gateway whatever host a URL has.
func serveTLS(t *testing.T, cfg gateway.Config, rt *supervisor.Runtime, pair certtest.Pair, opts ...gateway.Option) (*rig, pemFiles, net.Addr) {
	files := newPEMFiles(t, pair)
	r := serveRuntime(t, cfg, rt, append(opts, gateway.WithTLS(files.cert, files.key))...)
	listener, err := cfg.Listen("127.0.0.1:0")
	must(t, err)
	web := gateway.NewHTTPServer(r.Server)
	go func() { _ = web.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { web.Close() })
	r.http.Transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: pair.Pool()}, ForceAttemptHTTP2: true,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
		},
	}
	public, err := url.Parse(r.URL(listener.Addr()))
	must(t, err)
	r.url = public.Scheme + "://" + public.Host
	return r, files, listener.Addr()
}

func presents(address net.Addr, pair certtest.Pair) bool {
	conn, err := tls.Dial("tcp", address.String(), &tls.Config{RootCAs: pair.Pool()})
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func TestOnlyAWholeAndMatchingPairReplacesTheCertificate(t *testing.T) {
	first, second := certtest.New(t, time.Hour, "127.0.0.1"), certtest.New(t, 48*time.Hour, "127.0.0.1")
	r, files, address := serveTLS(t, gateway.Config{}, inMemory(t, "s"), first)
	c := r.dial(t, dialing{legacy: true})
	for _, bad := range []struct {
		pair   certtest.Pair
		logged string
	}{
		{certtest.Pair{Cert: second.Cert, Key: first.Key}, "private key does not match"},
		{certtest.Pair{Cert: slices.Concat(second.Cert, first.Cert[:100]), Key: second.Key}, "cut off"},
		{certtest.Pair{Cert: second.Cert, Key: second.Key[:60]}, "key input"},
		{certtest.New(t, -time.Hour, "127.0.0.1"), "it expired at"},
	} {
		files.save(t, bad.pair)
		eventually(t, "the log says "+bad.logged, func() bool { return r.logged(bad.logged) })
		equal(t, "the old certificate is served after "+bad.logged, presents(address, first), true)
	}
	files.save(t, second)
	eventually(t, "the new certificate is served", func() bool { return presents(address, second) })
	equal(t, "a call on a connection from before", c.call("s__echo", `{"text":"hi"}`).text(), "hi")

	metrics := httptest.NewRecorder()
	gateway.NewAdminServer(r.Server).Handler.ServeHTTP(metrics, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	pair, err := tls.X509KeyPair(second.Cert, second.Key)
	must(t, err)
	contains(t, "the metrics", metrics.Body.String(), fmt.Sprint("_expiry_timestamp_seconds ", float64(pair.Leaf.NotAfter.Unix())))
}

func TestAGatewayDoesNotStartWithoutItsCertificate(t *testing.T) {
	files := newPEMFiles(t, certtest.New(t, time.Hour, "localhost"))
	_, err := gateway.NewServer(t.Context(), inMemory(t, "s"), gateway.Config{}, gateway.WithTLS(files.cert, files.key+".missing"))
	contains(t, "the error", fmt.Sprint(err), "key.pem.missing")
}

func TestTheURLAndTheHostCheckFollowTheCertificate(t *testing.T) {
	for host, names := range map[string]string{
		"127.0.0.1":    "gateway.test 127.0.0.1",
		"localhost":    "gateway.test localhost",
		"gateway.test": "*.wild.test gateway.test",
	} {
		r, _, address := serveTLS(t, gateway.Config{}, inMemory(t, "s"), certtest.New(t, time.Hour, words(names)...))
		equal(t, "the URL", r.URL(address), fmt.Sprintf("https://%s:%d/mcp", host, address.(*net.TCPAddr).Port))
		c := r.dial(t, dialing{})
		equal(t, "a call to "+host, c.call("s__echo", `{"text":"hi"}`).text(), "hi")

		req := c.request(t.Context(), http.MethodPost, c.body("1", "ping", ""))
		req.Host = "other.test"
		resp, err := r.http.Do(req)
		must(t, err)
		contains(t, "the answer for another host", bodyOf(t, resp), "only this machine")
		equal(t, "the protocol", resp.Proto, "HTTP/1.1")
	}
}

func TestALoginComesBackOverTLS(t *testing.T) {
	w := newLoginWorld(t, false)
	rt := spawn(t, supervisor.MCP().WithServers(w.entry).WithTokenStore(w.logins.Store, ""))
	r, _, _ := serveTLS(t, w.config, rt, certtest.New(t, time.Hour, "localhost"), gateway.WithLogins(w.logins))
	link, err := url.Parse(linkIn(t, r.dial(t, dialing{token: aliceToken}).call("s__login", "").text()))
	must(t, err)
	redirect := link.Query().Get("redirect_uri")
	equal(t, "the form of "+redirect, regexp.MustCompile(`^https://localhost:\d+/mcp/login$`).MatchString(redirect), true)
}
