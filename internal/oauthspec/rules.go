// Package oauthspec has the parts of OAuth that the config, the client's login and
// the gateway's check of tokens must agree on.
package oauthspec

import (
	"net/url"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/loopback"
)

// OwnParams are the parameters of an authorization request that a login sets itself.
// An entry cannot set them: a login's safety rests on them, or another key sets them.
var OwnParams = []string{
	"client_id", "code_challenge", "code_challenge_method", "redirect_uri", "resource", "response_type", "scope", "state",
}

// IsSecure reports whether tokens and keys may travel to and from u: it is https, or http on this machine.
func IsSecure(u *url.URL) bool {
	isHTTPS := u.Scheme == "https" && u.Hostname() != ""
	return isHTTPS || loopback.IsHTTP(u)
}

// IsSecureAddress is [IsSecure] for a URL that has not been parsed.
func IsSecureAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && IsSecure(u)
}

// IssuerKey returns what an issuer is compared by. It drops the final slash,
// which operators and metadata are not consistent about.
func IssuerKey(issuer string) string { return strings.TrimSuffix(issuer, "/") }
