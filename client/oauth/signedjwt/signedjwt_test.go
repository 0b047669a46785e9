package signedjwt_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpvisor/mcpvisor/client/oauth/signedjwt"
)

func TestAssertionsVerifyAndAreSingleUse(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(nil, 2048)
	p256, _ := ecdsa.GenerateKey(elliptic.P256(), nil)
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), nil)
	p521, _ := ecdsa.GenerateKey(elliptic.P521(), nil)
	_, ed, _ := ed25519.GenerateKey(nil)
	ids := map[string]bool{}
	for algorithm, key := range map[string]crypto.Signer{"RS256": rsaKey, "ES256": p256, "ES384": p384, "ES512": p521, "EdDSA": ed} {
		grant, err := signedjwt.New(key, "key-1")
		if err != nil {
			t.Fatal(err)
		}
		assertion, err := grant.Assertion(t.Context(), "daemon", "https://issuer.example/")
		if err != nil {
			t.Fatal(err)
		}
		var claims jwt.RegisteredClaims
		token, err := jwt.ParseWithClaims(assertion, &claims, func(*jwt.Token) (any, error) { return key.Public(), nil },
			jwt.WithValidMethods([]string{algorithm}), jwt.WithIssuer("daemon"), jwt.WithSubject("daemon"),
			jwt.WithAudience("https://issuer.example/"), jwt.WithExpirationRequired())
		if err != nil || token.Header["kid"] != "key-1" || ids[claims.ID] {
			t.Errorf("%s: error %v, token %+v", algorithm, err, token)
		}
		ids[claims.ID] = true
	}
}

func TestUnusableKeysAreRefused(t *testing.T) {
	p224, _ := ecdsa.GenerateKey(elliptic.P224(), nil)
	for _, key := range []crypto.PrivateKey{nil, []byte("a shared secret"), p224, &p224.PublicKey} {
		if _, err := signedjwt.New(key, ""); err == nil {
			t.Errorf("a %T was accepted", key)
		}
	}
}
