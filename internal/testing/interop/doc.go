// Package interop tests mcpvisor against real servers: the published ones that
// npm/package.json pins, and a go-sdk server of protocol 2026-07-28. Most tests
// run those of testdata/mcp.json. The tests of state and owners run one server
// each, through the library and through mcpvisor serve, and need PostgreSQL
// and Chromium. The differential test runs the TypeScript SDKs' clients directly
// and through the gateway, with the scripts in testdata/differential.
//
// Run the tests with make interop, which installs the npm servers. By hand they
// need the build tag interop, MCPVISOR_NPM_DIR set to the folder that holds
// node_modules, and initdb, postgres, psql and chromium on PATH. The test of the
// sandbox needs MCPVISOR_PYTHON_DIR set to a Python environment with the package mcp.
package interop
