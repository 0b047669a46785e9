package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const localID = "local"

// digest stands for a token, so that none is kept and no comparison's time tells of one.
type digest = [sha256.Size]byte

// caller is whoever showed one token, or needed none.
type caller struct {
	// id is "local", "token:NAME" or "jwt:SUBJECT". Limits, sessions and audit records go by it.
	id string

	name   string // of a static token
	digest digest

	issuer  *issuer // of a JWT
	subject string
	claims  claims
	expires time.Time

	grant atomic.Pointer[grant]
}

type grant struct {
	rules   *rules
	profile *profile
}

func (c *caller) fits(rule Rule) bool {
	switch {
	case rule.Local:
		return c.id == localID
	case rule.Token != "":
		return c.name == rule.Token
	case rule.Subject != "":
		return c.issuer != nil && (rule.Subject == "*" || rule.Subject == c.subject)
	}
	return slices.Contains(c.claims.values(rule.Claim), rule.Value)
}

// whileValid ends a stream when its token expires.
func (c *caller) whileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.expires.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, c.expires)
}

type claims map[string]json.RawMessage

// values returns a claim's strings, and its numbers and booleans as they are written.
func (c claims) values(name string) []string {
	raw, ok := c[name]
	if outer, inner, dotted := strings.Cut(name, "."); !ok && dotted {
		var nested claims
		_ = jsonx.Unmarshal(c[outer], &nested) // what is no object has no claims
		return nested.values(inner)
	}
	var items []json.RawMessage
	if jsonx.Unmarshal(raw, &items) != nil {
		items = []json.RawMessage{raw}
	}
	var values []string
	for _, item := range items {
		value := string(item)
		if !jsonx.IsNull(item) && (item[0] != '"' || jsonx.Unmarshal(item, &value) == nil) {
			values = append(values, value)
		}
	}
	return values
}

// scopes reads both usual claims, each of which may be a list or be separated by spaces.
func (c claims) scopes() []string {
	return strings.Fields(strings.Join(append(c.values("scope"), c.values("scp")...), " "))
}
