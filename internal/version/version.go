// Package version tells which build of mcpvisor is running.
package version

import (
	"runtime/debug"
	"sync"
)

const module = "github.com/mcpvisor/mcpvisor"

// release is set by the linker for the archives of make dist.
var release string

// String returns the release, else the module's version, else "devel".
var String = sync.OnceValue(func() string {
	info, ok := debug.ReadBuildInfo()
	if release != "" {
		return release
	} else if ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
})

// UserAgent is the User-Agent of our HTTP requests. Many firewalls refuse Go's stock one.
var UserAgent = sync.OnceValue(func() string { return "mcpvisor/" + String() })
