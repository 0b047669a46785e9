// Package supervisortest stages the faults of MCP servers in a host's own tests:
// a crash, lost state, a hang, a question and a missing login.
//
// A [Server] is a real go-sdk server that a real runtime reaches over streamable
// HTTP, so states and errors are those of production. But its requests never
// leave the process. It has no socket, and under testing/synctest the default
// timeouts pass in no time.
//
// Give [Connect] the builder that production uses. A fake takes the place of the entry
// of its name, and keeps that entry's settings. No other server runs, unless [Allow] names it.
//
// [NewServer] speaks protocol 2026-07-28 and keeps nothing between calls.
// [NewLegacyServer] speaks 2025-11-25 and has HTTP sessions, which a crash ends.
// Use it to see a write refused for lost state, or users kept apart.
package supervisortest
