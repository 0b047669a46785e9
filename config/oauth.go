package config

import (
	"net/url"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/loopback"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

func (r *reader) scopes() { r.OAuth.Scopes = strings.Fields(strings.Join(r.list(), " ")) }

// grant also takes the name that the JWT bearer grant has in RFC 7523.
func (r *reader) grant() {
	r.OAuth.Grant = r.text()
	if r.OAuth.Grant == "urn:ietf:params:oauth:grant-type:jwt-bearer" {
		r.OAuth.Grant = GrantJWTBearer
	}
}

// resource reads a URL, or false for none.
func (r *reader) resource() {
	r.at.value = r.flagOrValue()
	r.OAuth.Resource, r.OAuth.NoResource = r.text(), false
	if r.OAuth.Resource == "false" {
		r.OAuth.Resource, r.OAuth.NoResource = "", true
	}
}

// redirectURI passes over the address of a host that is a web service, where no login of ours could end.
func (r *reader) redirectURI() {
	address := r.text()
	if isAbsoluteURL(address) && !isLoopbackURL(address) {
		r.warn("has no effect: it must be an http URL on this machine, such as http://127.0.0.1:8123/callback")
		return
	}
	r.OAuth.RedirectURI = address
}

func (r *reader) authorizationParam() { r.setMember(&r.OAuth.AuthorizationParams) }

func (f *faults) checkOAuth(o OAuth) {
	f.when(o.ClientSecret != "" && o.ClientID == "", `"oauth.clientSecret" needs "oauth.clientId"`)
	f.when(o.CallbackPort < 0 || o.CallbackPort > 65535, `"oauth.callbackPort" must be a port number`)
	f.when(o.RedirectURI != "" && !isLoopbackURL(o.RedirectURI), `"oauth.redirectUri" must be an http URL on this machine`)
	f.when(o.Issuer != "" && !oauthspec.IsSecureAddress(o.Issuer), `"oauth.issuer" must be an https URL, or an http one on this machine`)
	f.when(o.Resource == "true", `"oauth.resource" must be a URL or false`)
	f.when(o.Resource != "" && o.NoResource, `"oauth.resource" is both given and switched off`)
	f.when(o.ClientMetadataURL != "" && !isHTTPSURL(o.ClientMetadataURL), `"oauth.clientMetadataUrl" must be an https URL`)
	f.checkGrant(o)
	for _, name := range oauthspec.OwnParams {
		_, set := o.AuthorizationParams[name]
		f.when(set, `"oauth.authorizationParams" cannot set %s, which the login sets itself`, name)
	}
}

func (f *faults) checkGrant(o OAuth) {
	grants := []string{GrantAuthorizationCode, GrantClientCredentials, GrantJWTBearer, GrantEnterprise}
	f.when(o.Grant != "" && !slices.Contains(grants, o.Grant), `"oauth.grant" must be one of %s`, strings.Join(grants, ", "))

	enterprise := o.Grant == GrantEnterprise
	f.when((o.Grant == GrantClientCredentials || enterprise) && o.ClientID == "", `"oauth.grant" %s needs "oauth.clientId"`, o.Grant)
	f.when(o.AssertionFile != "" && o.Grant != GrantJWTBearer && !enterprise,
		`"oauth.assertionFile" needs "oauth.grant" %s or %s`, GrantJWTBearer, GrantEnterprise)
	f.when(enterprise && (o.IDPIssuer == "" || o.IDPClientID == ""), `"oauth.grant" %s needs "oauth.idpIssuer" and "oauth.idpClientId"`, o.Grant)
	f.when(!enterprise && o.IDPIssuer+o.IDPClientID+o.IDPClientSecret != "",
		`"oauth.idpIssuer", "oauth.idpClientId" and "oauth.idpClientSecret" need "oauth.grant" %s`, GrantEnterprise)
	f.when(o.IDPIssuer != "" && !oauthspec.IsSecureAddress(o.IDPIssuer), `"oauth.idpIssuer" must be an https URL, or an http one on this machine`)
}

func isAbsoluteURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme != "" && u.Host != ""
}

func isHTTPSURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "https" && u.Hostname() != ""
}

func isLoopbackURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && loopback.IsHTTP(u)
}
