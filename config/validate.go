package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/lazy"
	"github.com/mcpvisor/mcpvisor/internal/wire"
)

var (
	protocols  = slices.Sorted(slices.Values(wire.Versions()))
	headerName = lazy.Regexp("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$") // a token of RFC 9110
)

// Validate returns why s cannot run, Problems included, or nil. The message
// names keys as a file spells them, and holds no value.
//
// A disabled server needs nothing, so it is valid: to enable one, clear
// Disabled and validate it again.
func (s Server) Validate() error {
	if s.Disabled && s.Name != "" {
		return nil
	}
	found := slices.Concat(s.Problems, s.Dormant)
	if len(found) == 0 {
		found = s.faults()
	}
	if len(found) == 0 {
		return nil
	}
	return errors.New(strings.Join(found, "; "))
}

type faults []string

func (f *faults) when(broken bool, format string, args ...any) {
	if broken && len(*f) < maxMessages {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (s Server) faults() []string {
	var f faults
	f.when(strings.TrimSpace(s.Name) == "", "the server has no name")
	f.checkUser(s)
	s = s.forAnyUser()
	f.checkTarget(s)
	f.checkProcess(s)
	f.checkSandbox(s)
	f.checkHeaders(s.Headers)
	f.checkRanges(s)
	f.checkTreeLimits(s)
	f.when(len(s.Input) > 0 && !jsonx.Valid(s.Input), `"input" is not valid JSON`)
	f.checkOAuth(s.OAuth)
	f.when(s.Protocol != "" && !slices.Contains(protocols, s.Protocol), `"protocol" must be one of %s`, strings.Join(protocols, ", "))
	f.when(!slices.Contains([]RestartPolicy{"", RestartAlways, RestartOnFailure, RestartNever}, s.Restart.Policy),
		`"restart.policy" must be always, on-failure or never`)
	return f
}

func (f *faults) checkTarget(s Server) {
	hasCommand, hasURL := strings.TrimSpace(s.Command) != "", s.URL != ""
	switch s.Transport {
	case "":
		f.when(!hasCommand && !hasURL, `the entry needs a "command" or a "url"`)
	case Stdio:
		f.when(!hasCommand, `"type" stdio needs a "command"`)
	case HTTP, SSE:
		f.when(!hasURL, `"type" %s needs a "url"`, s.Transport)
	case InMemory:
		return
	default:
		f.when(true, `"type" must be stdio, http, sse or in-memory`)
	}
	f.when(s.Command != "" && hasURL, `the entry has both a "command" and a "url": keep one`)
	if !hasURL {
		return
	}
	switch u, err := url.Parse(s.URL); { // err would quote the URL
	case !strings.HasPrefix(strings.ToLower(s.URL), "http://") && !strings.HasPrefix(strings.ToLower(s.URL), "https://"):
		f.when(true, `"url" must start with http:// or https://`)
	case err != nil:
		f.when(true, `"url" is not a valid URL`)
	default:
		f.when(u.Hostname() == "", `"url" has no host`)
		_, err := strconv.ParseUint(u.Port(), 10, 16)
		f.when(u.Port() != "" && err != nil, `"url" has a port above 65535`)
	}
}

func (f *faults) checkProcess(s Server) {
	hasNUL := func(s string) bool { return strings.Contains(s, "\x00") }
	badName := func(name string) bool { return name == "" || strings.ContainsAny(name, "=\x00") }
	f.when(hasNUL(s.Command), `"command" holds a NUL character`)
	f.when(hasNUL(s.Cwd), `"cwd" holds a NUL character`)
	f.when(slices.ContainsFunc(s.Args, hasNUL), `"args" holds a NUL character`)
	f.when(slices.ContainsFunc(s.InheritEnv, badName), `"inheritEnv" has a name that is empty or holds "=" or NUL`)
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		f.when(badName(name), `"env" has a name that is empty or holds "=" or NUL: %q`, label(name))
		if hasNUL(s.Env[name]) {
			f.when(true, `%q holds a NUL character`, "env."+label(name))
		}
	}
}

func (f *faults) checkHeaders(headers map[string]string) {
	seen := make(map[string]bool, len(headers))
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		key := "headers." + label(name)
		f.when(!headerName().MatchString(name), `%q is not a valid header name`, key)
		f.when(seen[strings.ToLower(name)], `%q is given twice, in different case`, key)
		f.when(strings.ContainsFunc(headers[name], func(r rune) bool { return r != '\t' && unicode.IsControl(r) }),
			`%q holds a line break or control character`, key)
		seen[strings.ToLower(name)] = true
	}
}

func (f *faults) checkRanges(s Server) {
	t, r := s.Timeouts, s.Restart
	for _, n := range []struct {
		key      string
		negative bool
	}{
		{"startTimeout", t.Start < 0}, {"callTimeout", t.Call < 0}, {"totalTimeout", t.Total < 0},
		{"idleTimeout", t.Idle < 0}, {"probeTimeout", t.Probe < 0}, {"stopTimeout", t.Stop < 0},
		{"restart.limit", r.Limit < 0}, {"restart.minDelay", r.MinDelay < 0}, {"restart.maxDelay", r.MaxDelay < 0},
		{"restart.stableAfter", r.StableAfter < 0},
		{"limits.concurrent", s.Limits.Concurrent < 0}, {"limits.messageBytes", s.Limits.MessageBytes < 0},
		{"limits.openFiles", s.Limits.OpenFiles < 0},
		{"limits.instances", s.Limits.Instances < 0}, {"limits.totalInstances", s.Limits.TotalInstances < 0},
	} {
		if n.negative {
			f.when(true, "%q must not be negative", n.key)
		}
	}
	f.when(r.MaxDelay > 0 && r.MinDelay > r.MaxDelay, `"restart.minDelay" is above "restart.maxDelay"`)
}

// label is a name as a message may show it. People put whole lines such as
// "TOKEN=secret" where a name belongs, so it ends at the first separator.
func label(name string) string {
	if i := strings.IndexAny(name, "=: "); i >= 0 && i < len(name)-1 {
		return name[:i+1] + "…"
	}
	return name
}
