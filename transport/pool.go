package transport

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

// How long an idle connection is kept if the server does not say. Node and uvicorn
// close theirs after 5 s, and the proxies in front of https servers mostly after 60 s.
const (
	plainIdle  = 4 * time.Second
	secureIdle = 50 * time.Second
)

// Pool is an http.RoundTripper for MCP servers. Go's default one keeps only two
// connections a host, and is not ours to close. The zero value is ready to use.
//
// A request that meets a server's closing of an idle connection has an unknown
// outcome, so the pool drops idle connections before the server does.
type Pool struct {
	// Proxy is as in an http.Transport, but nil means http.ProxyFromEnvironment.
	Proxy func(*http.Request) (*url.URL, error)

	origins sync.Map // of *http.Transport, by origin
}

type origin struct{ scheme, host string }

// RoundTrip sends a request on a connection to its origin.
func (p *Pool) RoundTrip(req *http.Request) (*http.Response, error) {
	key := origin{req.URL.Scheme, req.URL.Host}
	current := p.transport(key)
	resp, err := current.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// An http.Transport's settings are fixed once it is in use, so a shorter time needs a new one.
	if idle, ok := safeIdleTime(resp.Header.Get("Keep-Alive")); ok && idle < current.IdleConnTimeout {
		p.origins.CompareAndSwap(key, current, p.newTransport(key, idle))
	}
	if p.transport(key) != current {
		current.CloseIdleConnections() // also those that become idle later
	}
	return resp, nil
}

func (p *Pool) transport(key origin) *http.Transport {
	known, ok := p.origins.Load(key)
	if !ok {
		idle := plainIdle
		if key.scheme == "https" {
			idle = secureIdle
		}
		known, _ = p.origins.LoadOrStore(key, p.newTransport(key, idle))
	}
	t, _ := known.(*http.Transport)
	return t
}

// CloseIdleConnections closes the connections that are not in use.
func (p *Pool) CloseIdleConnections() {
	for _, known := range p.origins.Range {
		t, _ := known.(*http.Transport)
		t.CloseIdleConnections()
	}
}

func (p *Pool) newTransport(to origin, idle time.Duration) *http.Transport {
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 256, IdleConnTimeout: idle, ReadBufferSize: 32 << 10,
		TLSHandshakeTimeout: 10 * time.Second, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	if p.Proxy != nil {
		t.Proxy = p.Proxy
	}
	if to.scheme == "http" {
		t.DialContext = dialOneWrite
	}
	return t
}

// safeIdleTime reads a Keep-Alive header such as "timeout=5, max=100". It leaves
// a second for the way to the server, or half the time if that is all there is.
func safeIdleTime(keepAlive string) (idle time.Duration, ok bool) {
	for parameter := range strings.SplitSeq(keepAlive, ",") {
		name, value, _ := strings.Cut(parameter, "=")
		if !strings.EqualFold(strings.TrimSpace(name), "timeout") {
			continue
		}
		seconds, err := strconv.ParseUint(strings.TrimSpace(value), 10, 16)
		timeout := time.Duration(seconds) * time.Second
		return max(timeout-time.Second, timeout/2), err == nil && seconds > 0
	}
	return 0, false
}
