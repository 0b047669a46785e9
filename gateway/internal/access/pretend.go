package access

import (
	"encoding/json"
	"errors"
	"fmt"
)

// Static returns the caller of the static token with this name. a may be nil.
func (a *Authenticator) Static(name string) (*Caller, error) {
	if a != nil {
		for _, c := range a.static {
			if c.name == name {
				return c, nil
			}
		}
	}
	return nil, fmt.Errorf(`"auth.tokens" has no token named %q`, name)
}

// Pretend returns the caller that a good JWT with this subject and these claims would be. a may be nil.
func (a *Authenticator) Pretend(subject string, values map[string][]string) (*Caller, error) {
	if a == nil || a.issuer == nil {
		return nil, errors.New(`without "auth.issuer", no JWT is taken`)
	}
	c := &Caller{issuer: a.issuer, claims: claims{}}
	c.nameAfterJWT(subject, "")
	c.claims["sub"], _ = json.Marshal(subject) // strings always encode
	for name, list := range values {
		c.claims[name], _ = json.Marshal(list)
	}
	return c, nil
}
