package oauth

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/loopback"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

var (
	errPrivate = errors.New("it is a private address")

	// sharedAddresses are those of carriers and VPNs (RFC 6598).
	sharedAddresses = netip.MustParsePrefix("100.64.0.0/10")
)

// addressPolicy says which addresses a server may name. Without it, a server
// could aim the host at the host's own network.
type addressPolicy struct {
	// trusted are the origins that the entry names. They may be private.
	trusted []string
}

func newAddressPolicy(entry config.Server) addressPolicy {
	var p addressPolicy
	for _, address := range []string{entry.URL, entry.OAuth.Issuer, entry.OAuth.IDPIssuer} {
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			p.trusted = append(p.trusted, origin(u))
		}
	}
	return p
}

func (p addressPolicy) trusts(u *url.URL) bool { return slices.Contains(p.trusted, origin(u)) }

// check judges u as it is written. A host name's addresses are judged when they
// are dialled.
func (p addressPolicy) check(u *url.URL) error {
	if err := checkScheme(u); err != nil {
		return err
	}
	if ip, err := netip.ParseAddr(u.Hostname()); err == nil && isPrivate(ip) && !p.trusts(u) {
		return errPrivate
	}
	return nil
}

func checkScheme(u *url.URL) error {
	if oauthspec.IsSecure(u) {
		return nil
	}
	return errors.New("it must use https, except on loopback")
}

func isPrivate(ip netip.Addr) bool {
	ip = ip.Unmap()
	return ip.IsPrivate() || ip.IsLinkLocalUnicast() || ip.IsMulticast() || ip.IsUnspecified() || sharedAddresses.Contains(ip)
}

// policyTransport holds each request, and so each redirect, to a policy.
type policyTransport struct {
	policy addressPolicy
	next   http.RoundTripper
}

func (t policyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.policy.trusts(req.URL) {
		return t.next.RoundTrip(req)
	}
	if err := t.policy.check(req.URL); err != nil {
		return nil, err
	}
	// An issuer may be on loopback, but no other machine may redirect there.
	refuseLoopback := req.Response != nil && (req.Response.Request == nil || !loopback.IsHost(req.Response.Request.URL.Host))
	if refuseLoopback && loopback.IsHost(req.URL.Host) {
		return nil, errPrivate
	}
	direct, ok := t.next.(*http.Transport)
	if !ok || !dialsDirectly(direct, req) {
		return t.next.RoundTrip(req)
	}
	direct = direct.Clone()
	direct.DialContext = publicDialer(refuseLoopback).DialContext
	return direct.RoundTrip(req)
}

// dialsDirectly reports that neither a proxy nor the host's own dialer picks
// the address that req goes to.
func dialsDirectly(t *http.Transport, req *http.Request) bool {
	if t.DialContext != nil || t.DialTLSContext != nil {
		return false
	}
	if t.Proxy == nil {
		return true
	}
	proxy, err := t.Proxy(req)
	return err != nil || proxy == nil
}

// publicDialer refuses private addresses, whatever name led to them.
func publicDialer(refuseLoopback bool) *net.Dialer {
	return &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		if isPrivate(target.Addr()) || (refuseLoopback && target.Addr().IsLoopback()) {
			return errPrivate
		}
		return nil
	}}
}
