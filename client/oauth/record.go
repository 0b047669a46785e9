package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/internal/guard"
)

const recordVersion = 1

var errNotSaved = errors.New("the token could not be saved")

// record is what a Store keeps under one Key.
type record struct {
	Version int `json:"version"`
	// Issuer is the one that the server named last. Only its token is used.
	Issuer string `json:"issuer"`
	// Logins are keyed by issuer. A ready token may have the issuer "".
	Logins map[string]login `json:"logins"`
}

// login is a token, with all that is needed to renew and revoke it.
type login struct {
	AccessToken  string    `json:"access_token,omitempty"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`
	RenewAt      time.Time `json:"renew_at,omitzero"`
	// Personal marks a token from a person or the host. Client credentials never
	// replace it, in any process, since they act as someone else.
	Personal bool `json:"personal,omitempty"`
	// Scopes are those that were asked for.
	Scopes []string `json:"scopes,omitempty"`
	// Issuer is spelt as in its metadata.
	Issuer        string           `json:"issuer,omitempty"`
	Resource      string           `json:"resource,omitempty"`
	TokenURL      string           `json:"token_endpoint,omitempty"`
	RevocationURL string           `json:"revocation_endpoint,omitempty"`
	AuthStyle     oauth2.AuthStyle `json:"auth_style,omitempty"`
	ClientID      string           `json:"client_id,omitempty"`
	// ClientSecret is that of a client registered at login. A configured secret
	// is never stored, so that it can be rotated.
	ClientSecret string `json:"client_secret,omitempty"`
}

func (r *record) current() login { return r.Logins[r.Issuer] }

func (r *record) put(issuer string, l login) {
	if r.Logins == nil {
		r.Logins = map[string]login{}
	}
	r.Issuer, r.Logins[issuer] = issuer, l
}

// with returns l holding t, to be renewed shortly before it expires.
func (l login) with(t *oauth2.Token) login {
	l.AccessToken, l.RefreshToken = t.AccessToken, cmp.Or(t.RefreshToken, l.RefreshToken)
	// Without its monotonic reading, which stands still while a machine sleeps.
	l.Expiry, l.RenewAt = t.Expiry.Round(0), time.Time{}
	if !t.Expiry.IsZero() {
		l.RenewAt = l.Expiry.Add(-min(30*time.Second, time.Until(t.Expiry)/10))
	}
	return l
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

// decode reads a record. A damaged one counts as none, since a login is the
// only cure. One of another version is an error, and so is left alone.
func (a *Authorizer) decode(data []byte) (record, error) {
	var r record
	if data == nil {
		return r, nil
	}
	err := json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return record{}, fmt.Errorf("the stored tokens have format version %d, and this program reads version %d: upgrade it, or log out", r.Version, recordVersion)
	}
	if err != nil || r.Version != recordVersion {
		a.log.Warn("the stored tokens are damaged and are ignored")
		return record{}, nil
	}
	l := r.current()
	a.secret(l.AccessToken, l.RefreshToken, l.ClientSecret)
	return r, nil
}

func (r *record) encode() []byte {
	if len(r.Logins) == 0 {
		return nil
	}
	r.Version = recordVersion
	data, _ := json.Marshal(r) // Strings, numbers and times of this era always encode.
	return data
}

// unsaved is a record that the store refused. It stands in for the stored one
// for as long as that stays the same, whose refresh token may be spent.
type unsaved struct{ stored, newer []byte }

// update runs change on the latest record under the store's lock, then keeps
// and uses the result, whatever change returns. The caller holds a.turn.
func (a *Authorizer) update(ctx context.Context, change func(*record) error) (err error) {
	var result *unsaved
	storeErr := a.updateStore(ctx, func(stored []byte) []byte {
		latest := stored
		if a.unsaved != nil && bytes.Equal(stored, a.unsaved.stored) {
			latest = a.unsaved.newer
		}
		var r record
		if r, err = a.decode(latest); err != nil {
			return stored
		}
		err = change(&r)
		a.use(r.current())
		result = &unsaved{stored, r.encode()}
		return result.newer
	})
	switch {
	case result == nil && storeErr != nil:
		return fmt.Errorf("token store: %w", storeErr)
	case storeErr != nil:
		a.unsaved = result
		a.log.Warn("the token is kept in memory only", zap.Error(a.mask.Error(storeErr)))
		return cmp.Or(err, fmt.Errorf("%w: %w", errNotSaved, storeErr))
	case result != nil:
		a.unsaved = nil
	}
	return err
}

// load reads the record without the store's lock. The caller holds a.turn.
func (a *Authorizer) load(ctx context.Context) (record, error) {
	data, err := guard.Call(ctx, a.log, "the token store", func() ([]byte, error) { return a.store.Load(ctx, a.key) })
	if err != nil {
		return record{}, fmt.Errorf("token store: %w", err)
	}
	return a.decode(data)
}

// updateStore is the store's Update, with a panic as an error.
func (a *Authorizer) updateStore(ctx context.Context, change func([]byte) []byte) (err error) {
	panicked := guard.Run(a.log, "the token store or OAuth handler", func() { err = a.store.Update(ctx, a.key, change) })
	return cmp.Or(panicked, err)
}
