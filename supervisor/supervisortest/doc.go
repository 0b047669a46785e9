// Package supervisortest stages the faults of MCP servers in a host's own tests:
// a crash, a hang, a question and a missing login.
//
// A [Server] is a real go-sdk server that a real runtime reaches over streamable
// HTTP, so states and errors are those of production. But its requests never
// leave the process. It has no socket and needs no closing, and under
// testing/synctest the default timeouts pass in no time.
package supervisortest
