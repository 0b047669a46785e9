// Package redact keeps a server's secrets out of the text that is shown about it.
package redact

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/internal/text"
)

const (
	// Mask stands in for a secret.
	Mask = "***"
	// Shorter values would mask ordinary words.
	minLength = 8
	// Tokens rotate for months, and only the recent ones can still be used.
	maxTokens = 16
	// Headers from a hook can differ for each request in flight.
	maxHeaders = 512
)

// Masker masks one server's secrets. It is safe for concurrent use, and a nil
// Masker knows no secret.
type Masker struct {
	showing bool // secrets are known, but left in the text

	mu       sync.Mutex
	fixed    []secret
	previous []secret // of the entry before the last Renew, whose process may still be printing
	tokens   []secret
	headers  []secret
}

// For returns a Masker for the arguments, env values, headers and URL
// credentials of s. Option names, paths and package names are not masked.
func For(s Entry) *Masker { return &Masker{fixed: secretsOf(s)} }

// Showing returns a Masker that masks nothing. Its Finds still knows the secrets of s.
func Showing(s Entry) *Masker { return &Masker{fixed: secretsOf(s), showing: true} }

// Renew makes m mask the secrets of a changed entry.
func (m *Masker) Renew(s Entry) {
	fixed := secretsOf(s)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.EqualFunc(fixed, m.fixed, func(a, b secret) bool { return a.value == b.value }) {
		m.previous, m.fixed = m.fixed, fixed
	}
}

// Add makes m mask a token that was obtained at run time.
func (m *Masker) Add(token string) {
	if m != nil {
		m.remember(&m.tokens, maxTokens, token)
	}
}

// AddHeaders makes m mask the values that a hook gave for one request.
func (m *Masker) AddHeaders(header http.Header) {
	for _, values := range header {
		for _, value := range values {
			m.remember(&m.headers, maxHeaders, pieces(value)...)
		}
	}
}

// remember keeps the most recently seen values in list.
func (m *Masker) remember(list *[]secret, limit int, values ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		if len(value) < minLength {
			continue
		}
		var latest secret
		if i := slices.IndexFunc(*list, func(s secret) bool { return s.value == value }); i >= 0 {
			latest = (*list)[i]
			*list = slices.Delete(*list, i, i+1)
		} else {
			latest = newSecret(value)
		}
		*list = append((*list)[max(0, len(*list)-limit+1):], latest)
	}
}

// find returns the places of all secrets in s. They may overlap.
func (m *Masker) find(s string) (found []span) {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	secrets := slices.Concat(m.fixed, m.previous, m.tokens, m.headers)
	m.mu.Unlock()
	for _, secret := range secrets {
		found = secret.find(found, s)
	}
	return found
}

// Finds reports whether s holds a secret. Ask it of text that is to be stored.
func (m *Masker) Finds(s string) bool { return len(m.find(s)) > 0 }

// Hide returns s with every secret masked, also where it is escaped as in a
// string literal or a URL, or encoded in base64.
func (m *Masker) Hide(s string) string {
	found := m.find(s)
	if len(found) == 0 || m.showing {
		return s
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var hidden strings.Builder
	done := 0
	for _, place := range found {
		if place.start >= done {
			hidden.WriteString(s[done:place.start])
			hidden.WriteString(Mask)
		}
		done = max(done, place.end)
	}
	hidden.WriteString(s[done:])
	return hidden.String()
}

// Line returns s masked, as one printable line of bounded length.
func (m *Masker) Line(s string) string { return text.Line(text.Cut(m.Hide(s), 2048)) }

// Error returns an error that matches what err matches and prints as a masked Line.
func (m *Masker) Error(err error) error {
	if err == nil {
		return nil
	}
	return &masked{m.Line(err.Error()), err}
}

type masked struct {
	text  string
	cause error
}

func (e *masked) Error() string { return e.text }
func (e *masked) Unwrap() error { return e.cause }

// URL returns raw without its user, query and fragment.
func URL(raw string) string {
	u, err := url.Parse(raw)
	if err != nil {
		return Mask
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}
