package proc

import (
	"context"

	"golang.org/x/sys/unix"
)

// detached finds nothing: what has left the process group is out of reach on macOS.
type detached struct{ spared []Spared }

func newDetached(mark, []string) *detached               { return &detached{} }
func (*detached) hasDisplay() bool                       { return false }
func (*detached) signal(context.Context, ...unix.Signal) {}
func (*detached) settle(context.Context, bool) bool      { return true }
func stampOf(int) mark                                   { return 0 }
