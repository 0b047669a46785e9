package access

import (
	"net"
	"net/http"
	"net/url"

	"github.com/mcpvisor/mcpvisor/internal/loopback"
)

// FromThisMachine keeps out other machines, web pages of other sites, and names that were rebound to loopback.
// With anyPage, the page may be of another site. With anyHost, the name is known to be the gateway's own.
func FromThisMachine(r *http.Request, anyPage, anyHost bool) bool {
	if origin := r.Header.Get("Origin"); origin != "" && !anyPage {
		page, err := url.Parse(origin)
		if err != nil || !loopback.IsHost(page.Host) {
			return false
		}
	}
	_, unixSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return (anyHost || loopback.IsHost(r.Host)) && (unixSocket || loopback.IsHost(r.RemoteAddr))
}
