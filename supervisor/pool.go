package supervisor

import (
	"net/http"
	"time"
)

// pool is the runtime's own HTTP transport: the default one keeps only two
// connections a host, and is not ours to close.
//
// A request that meets a server's closing of an idle connection has an unknown
// outcome, so idle connections are dropped first. Node and uvicorn close them
// after 5 s, and the proxies in front of https servers mostly after 60 s.
type pool struct{ plain, secure *http.Transport }

func newPool() *pool {
	keeping := func(idle time.Duration) *http.Transport {
		return &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 256, IdleConnTimeout: idle, ReadBufferSize: 32 << 10,
			TLSHandshakeTimeout: 10 * time.Second, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		}
	}
	return &pool{plain: keeping(4 * time.Second), secure: keeping(50 * time.Second)}
}

func (p *pool) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Scheme == "https" {
		return p.secure.RoundTrip(req)
	}
	return p.plain.RoundTrip(req)
}

func (p *pool) CloseIdleConnections() {
	p.plain.CloseIdleConnections()
	p.secure.CloseIdleConnections()
}
