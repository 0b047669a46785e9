package client

import (
	"maps"
	"slices"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

// applyToolTexts gives the tools the descriptions and examples that their entry
// has for them. listed holds the name of every tool of the server, filtered or not.
func (c *Catalogue) applyToolTexts(server config.Server, listed map[string]bool) {
	for i := range c.Tools {
		tool := &c.Tools[i]
		tool.Examples = server.ToolExamples[tool.OriginalName]
		if description, replaced := server.ToolDescriptions[tool.OriginalName]; replaced {
			setDescription(tool, description)
		}
	}
	c.warnOfUnlisted("toolDescriptions", slices.Sorted(maps.Keys(server.ToolDescriptions)), listed)
	c.warnOfUnlisted("toolExamples", slices.Sorted(maps.Keys(server.ToolExamples)), listed)
}

// setDescription changes Raw too, since the gateway and inspect_tool pass that on.
// It makes a new Raw: the old one is the listing's, which the cache stores.
func setDescription(tool *commands.Tool, description string) {
	tool.Description = description
	tool.Raw = jsonx.WithMember(tool.Raw, "description", jsonx.Quote(description))
}

func (c *Catalogue) warnOfUnlisted(key string, tools []string, listed map[string]bool) {
	for _, tool := range tools {
		if !listed[tool] {
			c.warn("%q names %q, but the server has no such tool: use its own name, without the prefix", key, text.Cut(tool, 128))
		}
	}
}
