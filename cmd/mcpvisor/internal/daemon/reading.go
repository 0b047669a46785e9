package daemon

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/control"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/gateway"
	"github.com/mcpvisor/mcpvisor/internal/bridge"
	"github.com/mcpvisor/mcpvisor/internal/filewatch"
	"github.com/mcpvisor/mcpvisor/internal/proc"
)

// reading is what a config says in one workspace, at one time.
type reading struct {
	workspace control.Workspace
	files     *filewatch.Files // those that it was read from
	servers   []config.Server
	remote    remoteAccess
	// gatewayErr matters only to editors, which are served by a gateway.
	gateway    gateway.Config
	gatewayErr error
}

// read takes the files of the workspace's last reading, or new ones.
func (o Options) read(ctx context.Context, w control.Workspace, files *filewatch.Files) (*reading, error) {
	r := &reading{workspace: w, files: files}
	sources := make([]any, len(w.Files))
	for i, path := range w.Files {
		sources[i] = path
	}
	lookup := proc.LookupIn(w.Environ)
	r.remote = o.remoteAccessIn(lookup)
	err := files.Read(ctx, func(onRead func(string)) (err error) {
		loader := config.Loader{Env: lookup, Project: w.Dir, OnRead: onRead}
		loader.Input = func(in config.Input) (string, error) { return o.Input(lookup, in) }
		r.gateway, r.gatewayErr = gateway.LoadConfig(loader, sources...)
		r.servers, err = loader.Load(sources...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", control.ErrConfig, err)
	}

	// Nothing may depend on the daemon's own folder or variables.
	for i := range r.servers {
		s := &r.servers[i]
		s.Required = false
		// All clients are one user, whose usual limit would have the ninth agent take the state of another.
		s.Limits.Instances = cmp.Or(s.Limits.Instances, s.WithDefaults().Limits.TotalInstances)
		if s.Command != "" {
			s.Cwd, s.Environ = cmp.Or(s.Cwd, w.Dir), append([]string{}, w.Environ...)
		}
	}
	if audit := r.gateway.Audit; audit != nil && audit.File != "" && !filepath.IsAbs(audit.File) {
		audit.File = filepath.Join(w.Dir, audit.File)
	}
	return r, nil
}

// fitsWith reports whether one runtime can serve both readings. It can if they differ only in how servers are reached.
func (r *reading) fitsWith(other *reading) bool {
	sameSettings := func(a, b config.Server) bool { return reflect.DeepEqual(settingsOf(a), settingsOf(b)) }
	hasRemote := slices.ContainsFunc(r.servers, func(s config.Server) bool { return s.URL != "" && !s.Disabled })
	return slices.EqualFunc(r.servers, other.servers, sameSettings) &&
		(!hasRemote || r.remote == other.remote) &&
		slices.Equal(r.workspace.Roots, other.workspace.Roots) &&
		reflect.DeepEqual(r.gateway.Authorization, other.gateway.Authorization) &&
		reflect.DeepEqual(r.gateway.Audit, other.gateway.Audit)
}

// withAddressOf returns s with the fields of other that say how to reach a server. Those
// include the variables and the problems of the session that has read the entry.
func withAddressOf(s, other config.Server) config.Server {
	s = bridge.WithAddressOf(s, other)
	s.Environ, s.Problems = other.Environ, other.Problems
	return s
}

// settingsOf leaves out an entry's address, and what is only said about the entry.
func settingsOf(s config.Server) config.Server {
	s = withAddressOf(s.WithDefaults(), config.Server{})
	s.Source, s.Dormant, s.Warnings = "", nil, nil
	return s
}

// addressOf keeps only an entry's address. Of the session's variables it keeps those that matter to a child.
func addressOf(s config.Server) config.Server {
	address := withAddressOf(config.Server{}, s)
	address.Environ = nil
	if s.Command != "" {
		address.Environ = proc.InheritedButForTerminal(proc.Spec{Inherit: s.InheritEnv, Environ: s.Environ})
	}
	return address
}

func isSameAddress(a, b config.Server) bool { return reflect.DeepEqual(addressOf(a), addressOf(b)) }

// only returns the named servers, or with no names all.
func (r *reading) only(names []string) []config.Server {
	return slices.DeleteFunc(slices.Clone(r.servers), func(s config.Server) bool {
		return len(names) > 0 && !slices.Contains(names, s.Name)
	})
}
