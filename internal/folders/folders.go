// Package folders names the folders in which the CLI keeps a user's tokens, sockets
// and listings. Every sandbox keeps them from its child, also in a host that is not the CLI.
package folders

const (
	// Own lies in each of the user's config, cache and runtime folders.
	Own = "mcpvisor"
	// Tokens lies in Own, in the config folder.
	Tokens = "tokens"
	// InHome lies in the home folder.
	InHome = ".mcpvisor"
)
