package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

const localID = "local"

// digest stands for a token, so that none is kept and no comparison's time tells of one.
type digest = [sha256.Size]byte

// Caller is whoever showed one token, or needed none.
type Caller struct {
	// ID is "local", "token:NAME" or "jwt:SUBJECT". Limits and audit records go by it.
	ID string
	// User is who the caller is to the runtime, which keeps instances and logins by
	// it. Unlike ID, it tells apart equal names that two issuers have given, and a
	// client's id from a subject. It is "token:NAME", "jwt:ISSUER#SUBJECT",
	// "client:ISSUER#CLIENT_ID", or "" for the local caller.
	User string

	// Of a static token:
	name   string
	digest digest

	// Of a JWT:
	issuer  *issuer
	subject string
	claims  claims
	expires time.Time

	// assigned remembers the last answer of [Policy.ProfileOf].
	assigned atomic.Pointer[assignment]
}

// NewLocal returns the caller that stands for everyone who needs no token.
func NewLocal() *Caller { return &Caller{ID: localID} }

// nameAfterJWT sets the names of a caller whose issuer is set. The client's id counts only if there is no subject.
func (c *Caller) nameAfterJWT(subject, clientID string) {
	c.subject = cmp.Or(subject, clientID)
	c.ID = "jwt:" + c.subject
	if subject == "" {
		c.User = "client:" + c.issuer.url + "#" + clientID
	} else {
		c.User = "jwt:" + c.issuer.url + "#" + subject
	}
}

// IsLocal reports whether c needed no token.
func (c *Caller) IsLocal() bool { return c.ID == localID }

// WhileValid returns a context that also ends when c's token expires.
func (c *Caller) WhileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	if c.expires.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, c.expires)
}

type claims map[string]json.RawMessage

// values returns a claim's strings, and its numbers and booleans as they are written.
func (c claims) values(name string) []string {
	raw, found := c[name]
	outer, inner, dotted := strings.Cut(name, ".")
	if !found && dotted {
		return jsonx.Lenient[claims](c[outer]).values(inner)
	}
	var items []json.RawMessage
	if jsonx.Unmarshal(raw, &items) != nil {
		items = []json.RawMessage{raw}
	}
	var values []string
	for _, item := range items {
		if jsonx.IsNull(item) {
			continue
		}
		value, isText := jsonx.String(item)
		if !isText {
			value = string(item)
		}
		values = append(values, value)
	}
	return values
}

// scopes reads both usual claims, each of which may be a list or be separated by spaces.
func (c claims) scopes() []string {
	values := append(c.values("scope"), c.values("scp")...)
	return strings.Fields(strings.Join(values, " "))
}
