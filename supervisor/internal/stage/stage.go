// Package stage is what supervisortest puts into a builder: which servers are
// faked, and which may run as they are. The runtime passes each entry through
// it, whenever and however the entry arrives, so the order of the builder's calls does not matter.
package stage

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/config"
)

// notFaked is the problem of an entry that must not run.
const notFaked = "no staged server has this name: fake it with supervisortest.Connect, or run the real one with supervisortest.Allow"

// Stage leaves all entries alone until [Stage.Enable] is called.
// Its methods replace its maps and never change them, so a runtime can keep a copy.
type Stage struct {
	enabled bool
	fakes   map[string]Fake
	allowed []string
}

// Fake is a server that stands in for the entry of its name.
type Fake struct {
	URL string
	// Client reaches that URL, and no real address.
	Client *http.Client
}

// Enable stops every server that is neither faked nor allowed.
func (s *Stage) Enable() { s.enabled = true }

// Add fakes the server of this name.
func (s *Stage) Add(name string, fake Fake) {
	fakes := map[string]Fake{}
	maps.Copy(fakes, s.fakes)
	fakes[name] = fake
	s.fakes = fakes
}

// Allow lets the real servers of these names run, unless they are faked.
func (s *Stage) Allow(names ...string) { s.allowed = slices.Concat(s.allowed, names) }

// Client returns the HTTP client for a server, or nil if it is not faked.
func (s *Stage) Client(server string) *http.Client { return s.fakes[server].Client }

// Stops reports whether a server must be neither started nor contacted.
func (s *Stage) Stops(server string) bool {
	_, isFaked := s.fakes[server]
	return s.enabled && !isFaked && !slices.Contains(s.allowed, server)
}

// Unnamed returns an entry for each fake that is not among servers.
func (s *Stage) Unnamed(servers []config.Server) (entries []config.Server) {
	for _, name := range slices.Sorted(maps.Keys(s.fakes)) {
		if !slices.ContainsFunc(servers, func(server config.Server) bool { return server.Name == name }) {
			entries = append(entries, config.Server{Name: name, URL: s.fakes[name].URL})
		}
	}
	return entries
}

// Apply returns an entry as it is to run. It can be repeated.
func (s *Stage) Apply(server config.Server) config.Server {
	if fake, isFaked := s.fakes[server.Name]; isFaked {
		return fake.standInFor(server)
	}
	if s.Stops(server.Name) {
		server.Problems, server.Dormant = []string{notFaked}, nil
	}
	return server
}

// standInFor changes how an entry reaches its server, and keeps all its other settings.
func (f Fake) standInFor(server config.Server) config.Server {
	// An entry that a test has written for the fake keeps its headers, login and protocol.
	if !strings.HasPrefix(server.URL, f.URL) {
		url := f.URL
		if server.PerUser() {
			url += "?user=${user.id}" // so each user still has their own instance
		}
		server.URL, server.Transport, server.Protocol = url, "", ""
		server.Headers, server.OAuth = nil, config.OAuth{}
		// A test rarely has production's secrets, and an unset variable is a problem.
		server.Warnings = slices.Concat(server.Warnings, server.Problems, server.Dormant)
		server.Problems, server.Dormant, server.Forbidden = nil, nil, false
	}
	server.Command, server.Args, server.Cwd, server.Input = "", nil, "", nil
	server.Env, server.InheritEnv, server.Environ, server.Sandbox = nil, nil, nil, nil
	server.Limits.Memory, server.Limits.Processes, server.Limits.OpenFiles = 0, 0, 0
	return server
}
