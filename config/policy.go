package config

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

// serverPolicy is Claude Code's deniedMcpServers and allowedMcpServers. The lists of all sources add up.
type serverPolicy struct {
	denied, allowed []serverRule
	hasAllowlist    bool
	// unenforced names a key that rejects servers by rules that we cannot apply.
	unenforced string
}

// A serverRule picks servers by one of its fields.
type serverRule struct {
	name, url string
	command   []string
}

func (p *serverPolicy) read(s *session, d *document) error {
	denied, err := s.serverRules(d, "deniedMcpServers")
	if err != nil {
		return err
	}
	allowed, err := s.serverRules(d, "allowedMcpServers")
	if err != nil {
		return err
	}
	p.denied, p.allowed = append(p.denied, denied...), append(p.allowed, allowed...)
	p.hasAllowlist = p.hasAllowlist || d.root["allowedMcpServers"] != nil

	const ampRules = "amp.mcpPermissions"
	for _, item := range asList(lookup(d.root, ampRules)) {
		if rule, _ := item.(object); rule["action"] != "allow" {
			p.unenforced = ampRules
		}
	}
	return nil
}

func (s *session) serverRules(d *document, key string) ([]serverRule, error) {
	var rules []serverRule
	r := s.topLevelReader(d, key)
	for _, item := range asList(d.root[key]) {
		fields, _ := item.(object)
		var rule serverRule
		switch name, isName := item.(string); {
		case isName:
			rule.name = name
		case fields["serverName"] != nil:
			rule.name, _ = scalar(fields["serverName"])
		case fields["serverUrl"] != nil:
			r.at.value = fields["serverUrl"]
			rule.url = r.text()
		case fields["serverCommand"] != nil:
			r.at.value = fields["serverCommand"]
			rule.command = r.list()
		default:
			return nil, fmt.Errorf(`each item of %q needs a "serverName", a "serverUrl" or a "serverCommand"`, key)
		}
		rules = append(rules, rule)
	}
	return rules, r.err()
}

// enforcePolicy keeps a server from running if the policy says so. It needs
// the command or URL, so it comes after the entry is read.
func (r *reader) enforcePolicy(fromFile bool) {
	p := &r.switches.policy
	switch {
	case slices.ContainsFunc(p.denied, r.fits):
		r.block(`"deniedMcpServers" forbids this server`)
	case fromFile && p.hasAllowlist && !r.isAllowed(p.allowed):
		r.block(`"allowedMcpServers" does not allow this server`)
	case fromFile && p.unenforced != "":
		r.Forbidden = true
		r.Problems = append(r.Problems, fmt.Sprintf("%q may forbid this server, and only its own host can tell", p.unenforced))
	}
}

// block disables the server for a reason that also stops it from being enabled.
func (r *reader) block(reason string) {
	r.Disabled = true
	r.Problems = append(r.Problems, reason)
}

// isAllowed lets a name count only if no rule is about the server's kind of
// target, since anyone can give a server any name.
func (r *reader) isAllowed(rules []serverRule) bool {
	isAboutTarget := func(rule serverRule) bool {
		return r.URL != "" && rule.url != "" || r.Command != "" && rule.command != nil
	}
	byTarget := slices.ContainsFunc(rules, isAboutTarget)
	return slices.ContainsFunc(rules, func(rule serverRule) bool { return isAboutTarget(rule) == byTarget && r.fits(rule) })
}

func (r *reader) fits(rule serverRule) bool {
	switch {
	case len(rule.command) > 0:
		program := rule.command[0]
		return r.Command != "" && (program == r.Command || program == r.writtenCommand) && slices.Equal(rule.command[1:], r.Args)
	case rule.url != "":
		return r.URL != "" && matchURL(rule.url, r.forAnyUser().URL)
	}
	return rule.name == r.Name
}

// matchURL matches part by part, so that a wildcard in the host cannot reach
// into the path. A pattern without a path fits any.
func matchURL(pattern, address string) bool {
	scheme, rest, hasScheme := strings.Cut(pattern, "://")
	u, err := url.Parse(address)
	if !hasScheme || err != nil {
		return text.Match(pattern, address)
	}
	host, path, hasPath := strings.Cut(rest, "/")
	hostname := strings.TrimSuffix(strings.TrimSuffix(u.Host, ":"+u.Port()), ".")
	port, usualPort := u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]
	hosts := []string{hostname + ":" + port}
	if port == "" || port == usualPort {
		hosts = []string{hostname, hostname + ":" + usualPort}
	}
	fitsHost := func(spelling string) bool {
		return text.Match(strings.ToLower(strings.TrimSuffix(host, ".")), strings.ToLower(spelling))
	}
	fitsPath := !hasPath || text.Match("/"+path, u.RequestURI()) || text.Match("/"+path, u.Path)
	return text.Match(strings.ToLower(scheme), u.Scheme) && slices.ContainsFunc(hosts, fitsHost) && fitsPath
}
