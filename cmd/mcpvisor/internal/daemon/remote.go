package daemon

import (
	"cmp"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"

	"github.com/mcpvisor/mcpvisor/client/oauth"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// remoteAccess is what a workspace's variables say about reaching remote servers. A runtime has only one.
type remoteAccess struct {
	proxies  httpproxy.Config
	tokenDir string
}

func (o Options) remoteAccessIn(lookup func(string) (string, bool)) remoteAccess {
	either := func(name, otherSpelling string) string {
		value, _ := lookup(name)
		other, _ := lookup(otherSpelling)
		return cmp.Or(value, other)
	}
	proxies := httpproxy.Config{
		HTTPProxy:  either("HTTP_PROXY", "http_proxy"),
		HTTPSProxy: either("HTTPS_PROXY", "https_proxy"),
		NoProxy:    either("NO_PROXY", "no_proxy"),
	}
	if proxies.HTTPProxy == "" && proxies.HTTPSProxy == "" {
		proxies.NoProxy = "" // it means nothing, and must not keep clients apart
	}
	return remoteAccess{proxies, o.TokenDir(lookup)}
}

func (a remoteAccess) applyTo(b *supervisor.Builder) {
	proxyFor := a.proxies.ProxyFunc()
	b.WithProxy(func(req *http.Request) (*url.URL, error) { return proxyFor(req.URL) })
	if a.tokenDir != "" {
		b.WithTokenStore(oauth.NewFileStore(a.tokenDir), "")
	}
}
