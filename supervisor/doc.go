// Package supervisor keeps a program's MCP servers alive.
//
// [MCP] starts a builder chain, and [Builder.Spawn] ends it with a [Runtime]:
// one supervised goroutine for each server, which owns its connection and
// restarts it, and a manager that routes commands to them. Call tools with
// [View.Call] or through [Runtime.Commands], and follow what happens on the
// channels of [View.Elicitations] and the Watch methods.
//
// A host with many people or conversations gives each a [View], from
// [Runtime.User] and [View.Session]. Views have their own instances and logins.
//
// A runtime guarantees that:
//
//   - no server, however broken, delays or fails another or the host;
//   - every command that it takes gets exactly one reply;
//   - a call that may have run is not sent again, unless config asks for that;
//   - after Close, or the host's sudden death, no server process remains;
//   - every queue is bounded, including those of channels that nobody reads;
//   - every question ends, and never reaches another caller's handler;
//   - the same servers give the same tool names in the same order;
//   - children get no more of the environment than they need, and secrets are
//     masked in errors, statuses and logs;
//   - no write runs on a restarted, blank server until its session has been told;
//   - users share no instance, login, cookie or question, unless config asks for that.
//
// In return the host calls [Runtime.Close] or [Runtime.Shutdown], leaves a
// call's arguments alone until its reply, and returns from its callbacks and
// in-memory handlers when their context ends.
package supervisor
