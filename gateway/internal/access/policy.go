package access

import (
	"slices"

	"go.uber.org/zap"
)

// Rule has the fields of gateway.Rule, which explains them.
type Rule struct {
	Token, Subject, Claim, Value string
	Local                        bool
	Profile                      string
}

func (r Rule) fits(c *Caller) bool {
	switch {
	case r.Local:
		return c.IsLocal()
	case r.Token != "":
		return c.name == r.Token
	case r.Subject != "":
		return c.issuer != nil && (r.Subject == "*" || r.Subject == c.subject)
	}
	return slices.Contains(c.claims.values(r.Claim), r.Value)
}

// Policy gives each caller its profile. It must not change once it is in use.
type Policy struct {
	Auth     *Authenticator // nil if no token is needed
	Rules    []Rule
	Profiles map[string]*Profile
	// Fallback is for callers that no rule fits.
	Fallback *Profile
	Log      *zap.Logger
}

type assignment struct {
	policy  *Policy
	profile *Profile
}

// ProfileOf returns what c may use. It is decided once for each token and policy.
func (p *Policy) ProfileOf(c *Caller) *Profile {
	if last := c.assigned.Load(); last != nil && last.policy == p {
		return last.profile
	}
	profile := p.Fallback
	first := slices.IndexFunc(p.Rules, func(r Rule) bool { return r.fits(c) })
	if first >= 0 && p.Auth.stillAccepts(c) {
		profile = p.Profiles[p.Rules[first].Profile]
	} else if p.Rules != nil {
		p.Log.Warn("a caller has no profile, and so gets nothing", zap.String("caller", c.ID))
	}
	c.assigned.Store(&assignment{p, profile})
	return profile
}
