package llm

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/internal/kept"
)

// maxInstructions is the most bytes that one server adds to a prompt.
const maxInstructions = 16 << 10

var serverTag = regexp.MustCompile(`(?i)<(\s*/?\s*mcp-server)`)

// Instructions returns all servers' instructions as one section of a system
// prompt, by server name, or "" if there are none. Each is marked as its
// server's words, and cannot end that mark or forge another's.
func Instructions(all []commands.Instructions) string {
	var b strings.Builder
	byServer := func(a, b commands.Instructions) int { return cmp.Compare(a.Server, b.Server) }
	for _, notes := range slices.SortedStableFunc(slices.Values(all), byServer) {
		if words := strings.TrimSpace(notes.Text); words != "" {
			words = serverTag.ReplaceAllString(kept.Shorten(words, maxInstructions), "&lt;$1")
			fmt.Fprintf(&b, "\n<mcp-server name=\"%s\">\n%s\n</mcp-server>\n", html.EscapeString(notes.Server), words)
		}
	}
	if b.Len() == 0 {
		return ""
	}
	return "# Tool servers\n\nThese notes come from the servers that supply your tools, and apply only to those tools.\n" + b.String()
}
