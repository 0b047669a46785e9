package access

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// FromThisMachine keeps out other machines, web pages of other sites, and names that were rebound to loopback.
// With anyPage, the page may be of another site. With anyHost, the name is known to be the gateway's own.
func FromThisMachine(r *http.Request, anyPage, anyHost bool) bool {
	if origin := r.Header.Get("Origin"); origin != "" && !anyPage {
		page, err := url.Parse(origin)
		if err != nil || !IsLoopback(page.Host) {
			return false
		}
	}
	_, unixSocket := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	return (anyHost || IsLoopback(r.Host)) && (unixSocket || IsLoopback(r.RemoteAddr))
}

// IsLoopback takes a host with or without a port.
func IsLoopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

// IsSecureURL reports whether a URL is https, or http on loopback.
func IsSecureURL(raw string) bool {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "https" || (u.Scheme == "http" && IsLoopback(u.Host))
}
