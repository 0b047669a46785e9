package oauth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/mcpvisor/mcpvisor/internal/oauthspec"
)

// recordVersion is the version that is written. A version 1 record has the same
// form, under another key and without the IDs of its logins.
const recordVersion = 2

// record is what a Store keeps under one Key.
type record struct {
	Version int `json:"version"`
	// Issuer is the one that the entry names, or else that the server named last.
	// Only its token is used.
	Issuer string `json:"issuer"`
	// Logins are keyed by issuer. A ready token may have the issuer "".
	Logins map[string]login `json:"logins"`
	// LoggedOut keeps an empty record in the store, so that the entry does not
	// take a version 1 login after a logout.
	LoggedOut bool `json:"logged_out,omitempty"`
	// ClaimedBy is the Key.Server that a version 1 record is being moved to.
	ClaimedBy string `json:"claimed_by,omitempty"`
}

// login is a token, with all that is needed to renew and revoke it.
type login struct {
	// ID is random, and outlasts renewals. A login from version 1 has none.
	ID           string    `json:"id,omitempty"`
	AccessToken  string    `json:"access_token,omitempty"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`
	RenewAt      time.Time `json:"renew_at,omitzero"`
	// Personal marks a token from a person or the host. Client credentials never
	// replace it, in any process, since they act as someone else.
	Personal bool `json:"personal,omitempty"`
	// NoRefresh marks a person's login that came without a refresh token.
	NoRefresh bool `json:"no_refresh,omitempty"`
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
	r.LoggedOut = false
}

// maxIssuers bounds the requests that one server's metadata can cause.
const maxIssuers = 8

// rank orders a server's issuers: the current one, then others that gave a
// login, then the rest.
func (r *record) rank(issuers []string) []string {
	var current, known, others []string
	for _, issuer := range issuers {
		switch _, hasLogin := r.Logins[oauthspec.IssuerKey(issuer)]; {
		case hasLogin && oauthspec.IssuerKey(issuer) == r.Issuer:
			current = append(current, issuer)
		case hasLogin:
			known = append(known, issuer)
		default:
			others = append(others, issuer)
		}
	}
	return slices.Concat(current, known, others)[:min(len(issuers), maxIssuers)]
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
// only cure. One of a newer version is an error, and so is left alone.
func (a *Authorizer) decode(data []byte) (record, error) {
	var r record
	if data == nil {
		return r, nil
	}
	err := json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return record{}, fmt.Errorf("the stored tokens have format version %d, and this program reads version %d: upgrade it, or log out", r.Version, recordVersion)
	}
	if err != nil || r.Version < 1 {
		a.log.Warn("the stored tokens are damaged and are ignored")
		return record{}, nil
	}
	// Another issuer's login is another account. A token of the host's own has no issuer.
	if named := a.opts.Server.OAuth.Issuer; named != "" && r.Issuer != "" {
		r.Issuer = oauthspec.IssuerKey(named)
	}
	l := r.current()
	a.secret(l.AccessToken, l.RefreshToken, l.ClientSecret)
	return r, nil
}

func (r *record) encode() []byte {
	if len(r.Logins) == 0 && !r.LoggedOut {
		return nil
	}
	r.Version = recordVersion
	data, _ := json.Marshal(r) // Strings, numbers and times of this era always encode.
	return data
}
