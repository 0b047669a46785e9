//go:build interop

package registry_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpvisor/mcpvisor/commands"
	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/supervisor"
)

// realTools starts the servers of internal/testing/interop/npm/package.json, with their
// telemetry and update checks off, and returns what they list. It calls no tool.
func realTools(t testing.TB) []commands.Tool {
	dir := os.Getenv("MCPVISOR_NPM_DIR")
	if dir == "" {
		t.Fatal("set MCPVISOR_NPM_DIR to the folder that holds node_modules, or run make interop")
	}
	home := t.TempDir()
	env := map[string]string{"HOME": home, "CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS": "1", "CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1"}
	server := func(name, program string, args ...string) config.Server {
		return config.Server{Name: name, Command: filepath.Join(dir, "node_modules", ".bin", program), Args: args, Env: env, Cwd: home}
	}
	rt, err := supervisor.MCP().WithServers(
		server("everything", "mcp-server-everything"),
		server("filesystem", "mcp-server-filesystem", home),
		server("memory", "mcp-server-memory"),
		server("thinking", "mcp-server-sequential-thinking"),
		server("playwright", "playwright-mcp"),
		server("devtools", "chrome-devtools-mcp", "--no-usage-statistics", "--no-performance-crux"),
		server("notion", "notion-mcp-server"),
	).WithoutElicitation().RequireAll().Spawn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close()
	return rt.Tools()
}
