package commands

import (
	"context"

	"github.com/mcpvisor/mcpvisor/config"
)

// Add starts one more server. The reply comes after its first attempt, with an
// error if that failed; the server then stays, and is retried like any other.
type Add struct {
	Future[Status]
	Server config.Server
}

// NewAdd returns a command that adds a server.
func NewAdd(ctx context.Context, server config.Server) *Add {
	return &Add{newFuture[Status](ctx), server}
}

// Remove stops a server and drops it and its tools. The reply comes when its
// processes are gone.
type Remove struct {
	Future[Status]
	Server string
}

// NewRemove returns a command that removes a server.
func NewRemove(ctx context.Context, server string) *Remove {
	return &Remove{newFuture[Status](ctx), server}
}

// Restart stops a server and starts it again. The reply comes after the attempt.
// With an [Owner] it restarts that session's instance, and else all instances.
type Restart struct {
	Future[Status]
	Server string
}

// NewRestart returns a command that restarts a server.
func NewRestart(ctx context.Context, server string) *Restart {
	return &Restart{newFuture[Status](ctx), server}
}

// Enable starts a disabled server. The reply comes after the attempt.
type Enable struct {
	Future[Status]
	Server string
}

// NewEnable returns a command that enables a server.
func NewEnable(ctx context.Context, server string) *Enable {
	return &Enable{newFuture[Status](ctx), server}
}

// Disable stops a server and withdraws its tools, but keeps its entry. The
// reply comes when its processes are gone.
type Disable struct {
	Future[Status]
	Server string
}

// NewDisable returns a command that disables a server.
func NewDisable(ctx context.Context, server string) *Disable {
	return &Disable{newFuture[Status](ctx), server}
}

// EndOwner ends the session that its context names, or with no session all of
// that user's. The reply comes when the instances that only they used are gone.
type EndOwner struct {
	Future[struct{}]
}

// NewEndOwner returns a command that ends a session or a user. See [WithOwner].
func NewEndOwner(ctx context.Context) *EndOwner {
	return &EndOwner{newFuture[struct{}](ctx)}
}

// Changes names the servers that a reload touched, in order.
type Changes struct {
	Added   []string `json:"added,omitzero"`
	Changed []string `json:"changed,omitzero"`
	Removed []string `json:"removed,omitzero"`
}

// Reload reads the runtime's config files again, after any save that is in
// progress. Settings that a server never sees, such as time limits and tool
// filters, hold at once. Any other change restarts that server, once its calls
// in flight have ended. The reply comes after the attempts; a file that cannot
// be read is an error and changes nothing.
type Reload struct {
	Future[Changes]
}

// NewReload returns a command that reloads the config files.
func NewReload(ctx context.Context) *Reload {
	return &Reload{newFuture[Changes](ctx)}
}

// SetServers is [Reload] from Go values: afterwards the runtime has exactly
// these servers, beside its registered in-memory ones.
type SetServers struct {
	Future[Changes]
	Servers []config.Server
}

// NewSetServers returns a command that replaces the set of servers.
func NewSetServers(ctx context.Context, servers ...config.Server) *SetServers {
	return &SetServers{newFuture[Changes](ctx), servers}
}

// SetRoots replaces the roots that servers are offered, and tells them. With an
// [Owner] it sets that session's own roots. Other sessions follow the runtime's.
type SetRoots struct {
	Future[struct{}]
	// Roots are folders or file URLs.
	Roots []string
}

// NewSetRoots returns a command that changes the roots.
func NewSetRoots(ctx context.Context, roots ...string) *SetRoots {
	return &SetRoots{newFuture[struct{}](ctx), roots}
}
