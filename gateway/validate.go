package gateway

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway/internal/access"
	"github.com/mcpvisor/mcpvisor/gateway/internal/cut"
	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

const minTokenLength = 16

// faults collects all that is wrong with a config, so that one run names it all.
type faults []error

func (f *faults) when(wrong bool, format string, args ...any) {
	if wrong {
		*f = append(*f, fmt.Errorf(format, args...))
	}
}

// Check returns what [NewServer] would refuse about c for these servers, as far
// as that is known without starting them. Whether a tool exists is not.
func (c Config) Check(servers []config.Server) error {
	invalid := c.validate()
	if c.Authorization == nil {
		return invalid
	}
	f := faults{invalid}
	names := make([]string, len(servers))
	for i, s := range servers {
		names[i] = s.Name
	}
	for _, name := range slices.Sorted(maps.Keys(c.Authorization.Profiles)) {
		grants := access.Grants(c.Authorization.Profiles[name])
		f = append(f, grants.CheckNames(name, names)...)
	}
	return errors.Join(f...)
}

// validate checks what can be checked without a runtime.
func (c Config) validate() error {
	var f faults
	if c.Auth != nil {
		f.when(c.Authorization == nil, `"auth" needs "authorization", which says what each caller may use`)
		c.Auth.validate(&f)
	}
	if c.Authorization != nil {
		c.Authorization.validate(&f, c.Auth)
	}
	if c.Audit != nil {
		f.when(c.Audit.File == "" && c.Audit.Writer == nil, `"audit" needs a "file"`)
		f.when(c.Audit.File != "" && c.Audit.Writer != nil, `"audit" has both a file and a writer`)
	}
	for _, origin := range c.AllowedOrigins {
		f.when(origin == "*" && c.Auth == nil, `"*" in "gateway.allowedOrigins" needs "auth", or any web page could use every tool`)
		f.when(origin != "*" && !isOrigin(origin), `%q in "gateway.allowedOrigins" must be SCHEME://HOST or SCHEME://HOST:PORT, with no path`, origin)
	}
	c.Settings.validate(&f)
	return errors.Join(f...)
}

func (s Settings) validate(f *faults) {
	shortest := min(s.StartWait, s.Drain, s.SessionIdle)
	smallest := min(s.MaxBodyBytes, s.MaxCallerBytes, s.MaxBytes, s.MaxConnections,
		s.MaxSessions, s.MaxCallerSessions, s.MaxQuestions, s.MaxConcurrent, s.RatePerMinute, s.RateBurst)
	f.when(shortest < 0 || smallest < 0, `no limit under "gateway" may be negative`)
	f.when(s.MaxResultBytes < -1 || (s.MaxResultBytes > 0 && s.MaxResultBytes < cut.MinLimit),
		`"gateway.maxResultBytes" must be %d or more, or -1 for no limit`, cut.MinLimit)
	f.when(s.RateBurst > 0 && s.RatePerMinute == 0, `"gateway.rateBurst" needs "ratePerMinute"`)
	s = s.withDefaults()
	f.when(s.MaxBodyBytes > min(s.MaxCallerBytes, s.MaxBytes),
		`a message of "gateway.maxBodyBytes" (%d) must fit in "maxCallerBytes" and "maxBytes"`, s.MaxBodyBytes)
}

func (a *Auth) validate(f *faults) {
	if a.Issuer == "" {
		f.when(len(a.Tokens) == 0, `"auth" needs an "issuer" or "tokens"`)
		f.when(a.Audience != "" || len(a.Scopes) > 0, `"auth.audience" and "auth.scopes" apply to JWTs, and need an "issuer"`)
	} else {
		f.when(!oauthspec.IsSecureAddress(a.Issuer), `"auth.issuer" must be an https URL, or an http one on loopback`)
		f.when(a.Resource == "", `"auth.issuer" needs "resource", the URL of /mcp as callers reach it`)
	}
	if a.Resource != "" {
		u, err := url.Parse(a.Resource)
		f.when(err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "",
			`"auth.resource" must be an http or https URL without user, query or fragment`)
	}
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(a.Tokens)) {
		token := a.Tokens[name]
		f.when(len(token) < minTokenLength, "the token of %q has fewer than %d characters", name, minTokenLength)
		f.when(strings.ContainsFunc(token, unicode.IsSpace), "the token of %q holds white space", name)
		other, taken := owners[token]
		f.when(taken, "%q and %q have the same token", other, name)
		owners[token] = name
	}
}

func (a *Authorization) validate(f *faults, auth *Auth) {
	if auth == nil {
		auth = &Auth{}
	}
	for _, name := range slices.Sorted(maps.Keys(a.Profiles)) {
		f.when(len(a.Profiles[name].Servers) == 0, `profile %q has no "servers"`, name)
	}
	f.when(len(a.Callers) == 0, `"authorization" has no "callers", so nobody could use anything`)
	for i, rule := range a.Callers {
		at := fmt.Sprintf(`"authorization.callers[%d]"`, i)
		tests := slices.DeleteFunc([]bool{rule.Token != "", rule.Subject != "", rule.Claim != "", rule.Local}, func(set bool) bool { return !set })
		f.when(len(tests) != 1, `%s needs exactly one of "token", "subject", "claim" and "local"`, at)
		f.when((rule.Claim == "") != (rule.Value == ""), `%s needs "claim" and "value" together`, at)
		f.when(rule.Subject+rule.Claim != "" && auth.Issuer == "", `%s is for JWTs, and needs "auth.issuer"`, at)
		_, known := auth.Tokens[rule.Token]
		f.when(rule.Token != "" && !known, `%s: its "token" is not one of the names in "auth.tokens"`, at)
		_, known = a.Profiles[rule.Profile]
		f.when(!known, "%s names the profile %q, which does not exist", at, rule.Profile)
	}
}
