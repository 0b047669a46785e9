package signedjwt

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpvisor/mcpvisor/commands"
)

const lifetime = 5 * time.Minute

// New returns a handler that signs in as the client ID in each server's entry.
// The key decides the algorithm: RS256 for an *rsa.PrivateKey, ES256, ES384 or
// ES512 for an *ecdsa.PrivateKey, and EdDSA for an ed25519.PrivateKey. keyID
// names the key to the issuer, and may be empty.
func New(key crypto.PrivateKey, keyID string) (commands.OAuthGrant, error) {
	method := methodFor(key)
	if method == nil {
		return commands.OAuthGrant{}, fmt.Errorf("cannot sign a JWT with this %T: use an RSA, P-256, P-384, P-521 or Ed25519 private key", key)
	}
	return commands.OAuthGrant{Assertion: func(_ context.Context, clientID, issuer string) (string, error) {
		now := time.Now()
		token := jwt.NewWithClaims(method, jwt.MapClaims{
			"iss": clientID,
			"sub": clientID,
			"aud": issuer,
			"iat": now.Unix(),
			"exp": now.Add(lifetime).Unix(),
			"jti": rand.Text(),
		})
		if keyID != "" {
			token.Header["kid"] = keyID
		}
		return token.SignedString(key)
	}}, nil
}

func methodFor(key crypto.PrivateKey) jwt.SigningMethod {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return jwt.SigningMethodRS256
	case ed25519.PrivateKey:
		return jwt.SigningMethodEdDSA
	case *ecdsa.PrivateKey:
		return map[string]jwt.SigningMethod{
			"P-256": jwt.SigningMethodES256,
			"P-384": jwt.SigningMethodES384,
			"P-521": jwt.SigningMethodES512,
		}[key.Params().Name]
	}
	return nil
}
