package registry

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
)

// An encoded cursor is its version, three numbers of 8 bytes, and the last name.
const (
	cursorVersion = 1
	cursorHeader  = 1 + 3*8
)

// cursor is a place in a search. It holds no secret and grants nothing, since
// every page passes the policy, so any replica can continue from it.
type cursor struct {
	binding uint64 // of text, group and scope
	given   uint64 // how many hits came before
	digest  uint64 // of their names, in any order
	last    string
}

func hash(s string) uint64 {
	sum := sha256.Sum256([]byte(s))
	return binary.BigEndian.Uint64(sum[:])
}

// advance moves the cursor past one hit.
func (c *cursor) advance(name string) {
	c.given++
	c.digest += hash(name)
	c.last = name
}

func (c *cursor) String() string {
	b := []byte{cursorVersion}
	for _, n := range []uint64{c.binding, c.given, c.digest} {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return base64.RawURLEncoding.EncodeToString(append(b, c.last...))
}

func openCursor(q Query, scope string) (cursor, error) {
	binding := hash(fmt.Sprintf("%q%q%q", q.Text, q.Group, scope))
	if q.Cursor == "" {
		return cursor{binding: binding}, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || len(b) < cursorHeader || b[0] != cursorVersion || binary.BigEndian.Uint64(b[1:]) != binding {
		return cursor{}, fmt.Errorf("%w: it does not belong to this query, group and caller", ErrInvalidCursor)
	}
	return cursor{
		binding: binding,
		given:   binary.BigEndian.Uint64(b[9:]),
		digest:  binary.BigEndian.Uint64(b[17:]),
		last:    string(b[cursorHeader:]),
	}, nil
}
