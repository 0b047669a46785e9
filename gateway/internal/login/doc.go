// Package login takes a user of the gateway through an OAuth login at a hosted
// server, in three steps that may each reach another replica:
//
//  1. [Logins.Begin] gives the URL of the issuer's page.
//  2. [Logins.ServeHTTP] takes the issuer's redirect, and shows a short code.
//  3. [Logins.Confirm] takes that code from the user who began. Only then does the
//     login count, so a forwarded link cannot attach someone else's account.
//
// Replicas meet only in the token store. The one that began a login runs it: it
// alone has the PKCE verifier and the unconfirmed token, and it reads the store
// for the other steps. It holds a lease on the login, so if it dies, the login
// ends when the lease does.
package login
