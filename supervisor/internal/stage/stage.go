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

// Stage leaves all entries alone until [Stage.Add] is called.
// Its methods replace its maps and never change them, so a runtime can keep a copy.
type Stage struct {
	fakes   map[string]Fake // nil before Add
	allowed []string
}

// Fake is a server that stands in for the entry of its name.
type Fake struct {
	URL string
	// Client reaches that URL, and no real address.
	Client *http.Client
}

// Add fakes servers, by name. From then on every server that is neither faked nor allowed is stopped.
func (s *Stage) Add(fakes map[string]Fake) {
	all := map[string]Fake{}
	maps.Copy(all, s.fakes)
	maps.Copy(all, fakes)
	s.fakes = all
}

// Allow lets the real servers of these names run, unless they are faked.
func (s *Stage) Allow(names ...string) { s.allowed = slices.Concat(s.allowed, names) }

// Client returns the HTTP client for a server, or nil if it is not faked.
func (s *Stage) Client(server string) *http.Client { return s.fakes[server].Client }

// Stops reports whether a server must be neither started nor contacted.
func (s *Stage) Stops(server string) bool {
	_, isFaked := s.fakes[server]
	return s.fakes != nil && !isFaked && !slices.Contains(s.allowed, server)
}

// Unnamed returns an entry for each fake that is not among servers.
func (s *Stage) Unnamed(servers []config.Server) (entries []config.Server) {
	unnamed := maps.Clone(s.fakes)
	for _, server := range servers {
		delete(unnamed, server.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unnamed)) {
		entries = append(entries, config.Server{Name: name, URL: unnamed[name].URL})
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
