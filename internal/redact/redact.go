// Package redact keeps a server's secrets out of the text that is shown about it.
package redact

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpvisor/mcpvisor/config"
	"github.com/mcpvisor/mcpvisor/internal/jsonx"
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
	mu       sync.Mutex
	fixed    []string // sorted, longest first
	previous []string // of the entry before the last Renew, whose process may still be printing
	tokens   []string
	headers  []string
}

// For returns a Masker for the arguments, env values, headers and URL
// credentials of s.
func For(s config.Server) *Masker {
	values := append([]string{s.OAuth.ClientSecret}, s.Args...)
	for name, value := range s.Env {
		if !strings.EqualFold(name, "PATH") {
			values = append(values, value)
		}
	}
	for _, value := range s.Headers {
		values = append(values, value)
	}
	var secrets []string
	for _, value := range values {
		secrets = append(secrets, parts(value)...)
	}
	secrets = append(secrets, urlSecrets(s.URL)...)
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return len(s) < minLength })
	for _, secret := range secrets { // and as each would stand in JSON
		secrets = append(secrets, strings.Trim(string(jsonx.AppendString(nil, secret)), `"`))
	}
	return &Masker{fixed: slices.Compact(longestFirst(secrets))}
}

// longestFirst orders secrets so that masking a part never leaves the rest of one showing.
func longestFirst(secrets []string) []string {
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return secrets
}

// Renew makes m mask the secrets of a changed entry.
func (m *Masker) Renew(s config.Server) {
	fixed := For(s).fixed
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(fixed, m.fixed) {
		m.previous, m.fixed = m.fixed, fixed
	}
}

// Sealer returns two replacers: the first swaps each secret of s for a numbered
// mark, so that the text can be stored, and the second swaps them back.
func Sealer(s config.Server) (seal, unseal *strings.Replacer) {
	var there, back []string
	for i, secret := range For(s).fixed {
		mark := "\x00" + strconv.Itoa(i) + "\x01"
		there, back = append(there, secret, mark), append(back, mark, secret)
	}
	return strings.NewReplacer(there...), strings.NewReplacer(back...)
}

// parts returns value and the pieces of it that a server may print alone: the
// lines of a key, the token of "Bearer token", the value of "--flag=value" and
// the credentials of a URL.
func parts(value string) []string {
	found := []string{value}
	if strings.Contains(value, "\n") {
		found = append(found, strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' })...)
	}
	if _, after, ok := strings.Cut(value, "="); ok {
		found = append(found, after)
		found = append(found, urlSecrets(after)...)
	}
	if i := strings.LastIndexByte(value, ' '); i >= 0 {
		found = append(found, value[i+1:])
	}
	return append(found, urlSecrets(value)...)
}

func urlSecrets(raw string) []string {
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return nil
	}
	password, _ := u.User.Password()
	found := []string{u.User.String(), u.User.Username(), password, u.RawQuery}
	for _, values := range u.Query() {
		for _, value := range values {
			found = append(found, value, url.QueryEscape(value))
		}
	}
	return found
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
			m.remember(&m.headers, maxHeaders, parts(value)...)
		}
	}
}

// remember keeps the most recently seen secrets in list.
func (m *Masker) remember(list *[]string, limit int, secrets ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, secret := range secrets {
		if len(secret) >= minLength {
			others := slices.DeleteFunc(*list, func(s string) bool { return s == secret })
			*list = append(others[max(0, len(others)-limit+1):], secret)
		}
	}
}

// Hide returns s with every secret masked.
func (m *Masker) Hide(s string) string {
	if m == nil {
		return s
	}
	m.mu.Lock()
	secrets := slices.Concat(m.fixed, m.previous, m.tokens, m.headers)
	m.mu.Unlock()
	for _, secret := range longestFirst(secrets) {
		s = strings.ReplaceAll(s, secret, Mask)
	}
	return s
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
