package bridge

import "github.com/mcpvisor/mcpvisor/config"

// WithAddressOf returns server with the fields of other that say how to reach a server.
//
// A host's hook may change these fields, and each session of the daemon has its own. The
// supervisor and the daemon must agree on them, or a session could get another's instance.
func WithAddressOf(server, other config.Server) config.Server {
	server.Command, server.Args, server.Cwd = other.Command, other.Args, other.Cwd
	server.Env, server.InheritEnv = other.Env, other.InheritEnv
	server.URL, server.Headers, server.OAuth = other.URL, other.Headers, other.OAuth
	server.Input, server.Sandbox = other.Input, other.Sandbox
	return server
}
