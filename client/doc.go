// Package client is one MCP session with one server, in either protocol era:
// negotiation, listing, calls with their time limits and cancellation, the
// server's questions, and the detection of a server that hangs.
//
// Most programs want package supervisor instead. A [Session] never restarts
// anything: once it is lost, calls fail as not sent, and its owner closes it
// and connects again.
package client
