// Package oauth logs in to hosted MCP servers and keeps their tokens fresh.
//
// A host picks a handler for the builder: [Browser] for a program on the
// person's own machine, [Elicit] or a [Callback] for a chat UI, and
// [ClientCredentials], [WorkloadIdentity] or package signedjwt for a daemon.
// With a [Store], such as a [FileStore], logins outlast the process. The
// runtime does the rest through one [Authorizer] for each entry.
//
// # Guarantees
//
//   - A request never waits for a person. Only a login does.
//   - However many calls and processes share a store, a token is refreshed
//     once, and a newer token is never replaced or erased by an older one.
//   - An access token goes only to the entry and URL that it was obtained for,
//     and a refresh token only to the issuer that gave it.
//   - A workload's JWT goes only to an issuer that it or the entry names, and
//     an ID token only to the entry's identity provider. Neither is stored.
//   - A refresh token is dropped only if its issuer answers invalid_grant.
//   - No goroutine, connection or port is held between calls.
package oauth
