package supervisor

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/proc"
	"github.com/mcpvisor/mcpvisor/internal/redact"
)

// withInherited returns server with the variables that it inherits by request
// in its Env, so that they are masked and key the cache like its own. Of "*" it
// takes those whose names suggest a secret, or every path would be masked.
func (s *settings) withInherited(server config.Server) config.Server {
	names, lookup := server.InheritEnv, s.env
	if len(names) == 0 {
		return server
	}
	environ := server.Environ
	if environ != nil {
		lookup = proc.LookupIn(environ)
	} else {
		environ = os.Environ()
	}
	if lookup == nil {
		lookup = os.LookupEnv
	}
	if slices.Contains(names, "*") {
		names = slices.Clone(names)
		for _, variable := range environ {
			name, _, _ := strings.Cut(variable, "=")
			if redact.SuggestsSecret(name) {
				names = append(names, name)
			}
		}
	}
	env := map[string]string{}
	for _, name := range names {
		env[name], _ = lookup(name)
	}
	maps.Copy(env, server.Env)
	server.Env = env
	return server
}
