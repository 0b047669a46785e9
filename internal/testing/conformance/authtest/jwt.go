package authtest

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
)

// The grant types of RFC 7523 and RFC 8693.
const (
	JWTBearer     = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	TokenExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
)

// JWT returns a new JWT that no issuer takes. audience is a string or a list.
func JWT(audience any) string {
	claims, _ := json.Marshal(map[string]any{"aud": audience, "jti": rand.Text()})
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"ES256"}`)) + "." + encode(claims) + "." + rand.Text()
}

// TrustedJWT returns a new JWT that i takes, in a JWT bearer grant or a token exchange.
func (i *Issuer) TrustedJWT(audience any) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	jwt := JWT(audience)
	i.trusted[jwt] = true
	return jwt
}

// VouchTo makes i an identity provider, which trades the JWTs that it trusts for
// ID-JAGs of issuer. Its policy refuses every other audience.
func (i *Issuer) VouchTo(issuer *Issuer) {
	i.Intercept(func(w http.ResponseWriter, req *http.Request) bool {
		i.mu.Lock()
		trusted := i.trusted[req.Form.Get("subject_token")]
		i.mu.Unlock()
		if !trusted || req.Form.Get("grant_type") != TokenExchange || req.Form.Get("audience") != issuer.URL {
			reply(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
			return true
		}
		reply(w, http.StatusOK, map[string]string{
			"access_token": issuer.TrustedJWT(issuer.URL), "token_type": "N_A", "issued_token_type": "urn:ietf:params:oauth:token-type:id-jag",
		})
		return true
	})
}
