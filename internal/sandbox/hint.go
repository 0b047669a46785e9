package sandbox

import (
	"fmt"
	"slices"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

var (
	denial       = lazy.Regexp(`(?i)EACCES|EPERM|permission ?(denied|error)|operation not permitted`)
	networkError = lazy.Regexp(`(?i)EAI_AGAIN|ENOTFOUND|getaddrinfo|name resolution|resolve host|dns error|dial (tcp|udp)|fetch failed|(connect|listen) EACCES|socket: permission`)
	// absolutePath leaves out URLs, and the "file:line" of a stack frame.
	absolutePath = lazy.Regexp(`(?:^|[\s'"(])(/[^\s'":,()]+)(?:$|[\s'",)]|:\s|:$)`)
)

// Hint says what to allow, from the last things that a confined server said before it failed.
func Hint(lines []string, network bool) string {
	if !network && slices.ContainsFunc(lines, networkError().MatchString) {
		return `its sandbox has no network: if it needs one, set "sandbox": {"network": true}`
	}
	for _, line := range slices.Backward(lines) {
		if paths := absolutePath().FindAllStringSubmatch(line, -1); paths != nil && denial().MatchString(line) {
			path := text.Cut(paths[len(paths)-1][1], 200)
			return fmt.Sprintf(`its sandbox may have refused %q: if it needs that, add it to "read" or "write" in "sandbox"`, path)
		}
	}
	if network {
		return `it runs in a sandbox, and may need more folders in "read" or "write"`
	}
	return `it runs in a sandbox, and may need "network": true, or more folders in "read" or "write"`
}
