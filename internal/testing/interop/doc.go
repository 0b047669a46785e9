// Package interop tests mcpvisor against real servers: the official ones that
// npm/package.json pins, and a go-sdk server of protocol 2026-07-28. All are
// named in testdata/mcp.json.
//
// Run the tests with make interop, which installs the servers. By hand they need
// the build tag interop, and MCPVISOR_NPM_DIR set to the folder that holds
// node_modules.
package interop
