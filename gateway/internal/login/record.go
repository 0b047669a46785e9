package login

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const recordVersion = 1

// record is what the store keeps for one shard: the logins of the users in it.
type record struct {
	Version int      `json:"version"`
	Logins  []*entry `json:"logins"`
}

// entry is one login. A user has at most one for each server.
type entry struct {
	// ID is random, and is part of the state in the login's URL.
	ID string `json:"id"`
	// User is a digest of the user's id.
	User   string `json:"user"`
	Server string `json:"server"`
	// Replica runs the login, and moves Expires on for as long as it does.
	Replica string    `json:"replica"`
	Expires time.Time `json:"expires"`

	// URL is the issuer's page. It is empty while the issuer is being found.
	URL string `json:"url,omitempty"`
	// Redirect is what the issuer has sent the person back with.
	Redirect redirect `json:"redirect,omitzero"`
	// Code is what that person was shown.
	Code       string `json:"code,omitempty"`
	WrongCodes int    `json:"wrong_codes,omitempty"`
	Confirmed  bool   `json:"confirmed,omitempty"`
	// Done says that the token is stored. The entry then holds no secret, and stays only to tell other replicas.
	Done bool `json:"done,omitempty"`
}

// redirect holds the parameters of an issuer's redirect, but for the state.
type redirect struct {
	Code   string `json:"code,omitempty"`
	Issuer string `json:"iss,omitempty"`
	Error  string `json:"error,omitempty"`
}

func (e *entry) hasRedirect() bool { return e.Redirect != redirect{} }

// isOpen reports whether the login can still be completed. e may be nil.
func (e *entry) isOpen() bool { return e != nil && !e.Done && e.Redirect.Error == "" }

func userDigest(user string) string {
	sum := sha256.Sum256([]byte(user))
	return hex.EncodeToString(sum[:16])
}

// decode reads a record. A damaged one counts as empty, since a new login is the
// only cure. One of a newer version is an error, and so is left alone.
func decode(data []byte) (*record, error) {
	var r record
	err := json.Unmarshal(data, &r)
	switch {
	case r.Version > recordVersion:
		return nil, fmt.Errorf("the pending logins have format version %d, and this program reads version %d", r.Version, recordVersion)
	case err != nil || r.Version < 1:
		return &record{}, nil
	}
	now := time.Now()
	r.Logins = slices.DeleteFunc(r.Logins, func(e *entry) bool { return e == nil || now.After(e.Expires) })
	return &r, nil
}

// encode returns nil for a record with no logins, which removes it from the store.
func (r *record) encode() []byte {
	if len(r.Logins) == 0 {
		return nil
	}
	r.Version = recordVersion
	data, _ := json.Marshal(r) // Strings, numbers and times of this era always encode.
	return data
}

// find returns the first login that matches, or nil.
func (r *record) find(match func(*entry) bool) *entry {
	if i := slices.IndexFunc(r.Logins, match); i >= 0 {
		return r.Logins[i]
	}
	return nil
}

func (r *record) withID(id string) *entry {
	return r.find(func(e *entry) bool { return isSameSecret(e.ID, id) })
}

func (r *record) at(user, server string) *entry {
	digest := userDigest(user)
	return r.find(func(e *entry) bool { return e.User == digest && e.Server == server })
}

func (r *record) remove(gone *entry) {
	r.Logins = slices.DeleteFunc(r.Logins, func(e *entry) bool { return e == gone })
}

// add puts next in place of its user's last login at that server, if there is room.
func (r *record) add(next *entry) error {
	r.Logins = slices.DeleteFunc(r.Logins, func(e *entry) bool { return e.User == next.User && e.Server == next.Server })
	open := 0
	for _, e := range r.Logins {
		if e.User == next.User && e.isOpen() {
			open++
		}
	}
	if open >= MaxPerUser || len(r.Logins) >= maxPerShard {
		return ErrTooMany
	}
	r.Logins = append(r.Logins, next)
	return nil
}
