package config

import (
	"slices"
	"testing"
)

func TestAnEntryThatServesItsOwnFileDoesNotRun(t *testing.T) {
	for entry, refused := range map[string]bool{
		`"command": "mcpvisor", "args": ["connect", "-c", "${workspaceFolder}/mcp.json"]`:        true,
		`"command": "/opt/mcpvisor", "args": ["-c", "other.json", "--config=mcp.json", "serve"]`: true,
		`"command": "mcpvisor serve -c mcp.json --server all"`:                                   true,
		`"command": "mcpvisor serve -c mcp.json --server git"`:                                   false,
		`"command": "mcpvisor connect -c other.json"`:                                            false,
		`"command": "mcpvisor serve -c"`:                                                         false,
		`"command": "another serve -c mcp.json"`:                                                 false,
	} {
		dir := t.TempDir()
		write(t, dir, "other.json", `{"mcpServers": {}}`)
		file := write(t, dir, "mcp.json", `{"mcpServers": {"all": {`+entry+`}}}`)
		if problems := load(t, testLoader, file)[0].Problems; slices.Contains(problems, selfServing) != refused {
			t.Errorf("%s has the problems %q", entry, problems)
		}
	}
}
