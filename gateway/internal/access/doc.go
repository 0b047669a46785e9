// Package access decides who a caller is, what it may use, and how much.
//
// An [Authenticator] turns a bearer token into a [Caller]. A [Policy] gives each
// caller its [Profile], which says what servers and tools it sees. Its [Account]
// counts what it holds against the [Limits].
package access
