package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/sandbox"
)

// checkSandbox returns why a start would refuse the entry's sandbox, as far as that is the same for all users.
func checkSandbox(s config.Server) error {
	b := s.Sandbox
	if b == nil || s.Disabled || s.Validate() != nil {
		return nil
	}
	common := func(paths []string) []string {
		return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
			if !filepath.IsAbs(path) {
				path = filepath.Join(s.Cwd, path)
			}
			return strings.Contains(path, "${user.id}")
		})
	}
	rules := sandbox.Rules{Read: common(b.Read), Write: common(b.Write), DenyRead: common(b.DenyRead), DenyWrite: common(b.DenyWrite)}
	return sandbox.Check(rules, s.Cwd)
}

// describeSandbox puts a sandbox on one line, which is empty for none.
func describeSandbox(b *config.Sandbox) string {
	if b == nil {
		return ""
	}
	parts := []string{"no network"}
	if b.Network {
		parts = []string{"network"}
	}
	add := func(verb string, paths []string) {
		if len(paths) > 0 {
			parts = append(parts, verb+" "+strings.Join(paths, ", "))
		}
	}
	add("reads", b.Read)
	add("writes", b.Write)
	add("never reads", b.DenyRead)
	add("never writes", b.DenyWrite)
	return strings.Join(parts, "; ")
}
