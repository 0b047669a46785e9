// Command mcpvisor checks, runs, calls and serves the MCP servers of a config file.
package main

import (
	"os"

	"github.com/mcpvisor/mcpvisor/cmd/mcpvisor/internal/cli"
)

func main() { os.Exit(cli.Main()) }
