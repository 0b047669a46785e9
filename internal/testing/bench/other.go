//go:build !linux

// Command bench measures mcpvisor beside other MCP clients and gateways.
package main

import "log"

func main() { log.Fatal("the benchmarks read Linux's CPU clocks, and run only there") }
