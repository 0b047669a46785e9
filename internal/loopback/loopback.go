// Package loopback tells which hosts and URLs stay on this machine. It judges a
// name as it is written, and resolves nothing.
package loopback

import (
	"net/netip"
	"net/url"
	"strings"
)

// IsHost reports whether a host, with or without a port, is localhost or a loopback address.
func IsHost(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	if strings.EqualFold(host, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback()
}

// IsHTTP reports whether u is a plain http URL on this machine.
func IsHTTP(u *url.URL) bool { return u.Scheme == "http" && IsHost(u.Host) }
