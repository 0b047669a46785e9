package transport

import (
	"fmt"
	"os/exec"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// ProcessOptions are what only the host knows about a child process.
type ProcessOptions struct {
	// OnExec may change the command, before the entry's sandbox and limits apply.
	OnExec func(*exec.Cmd) error
	// User keeps the package caches of one entry's sandboxes apart.
	User string
	// Private names more folders, such as a token store, that no sandbox may open.
	Private []string
}

func sandboxRules(s config.Server, opts ProcessOptions) *sandbox.Rules {
	b := s.Sandbox
	if b == nil {
		return nil
	}
	return &sandbox.Rules{
		Read: b.Read, Write: b.Write, Network: b.Network, DenyRead: b.DenyRead, DenyWrite: b.DenyWrite, Private: opts.Private,
		// A server of the same name in another project must not be able to plant packages for this one.
		Owner: fmt.Sprintf("%q", []string{opts.User, s.Name, s.Source, s.Cwd, s.Command}),
	}
}
