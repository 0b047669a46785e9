// Package signedjwt is the client credentials grant for a daemon that holds a
// private key in place of a secret (private_key_jwt, RFC 7523).
//
// It is apart from package oauth so that only its users link a JWT library. For
// a key that cannot leave a vault, set [commands.OAuthGrant.Assertion] instead.
package signedjwt
