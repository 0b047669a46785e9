package redact

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
)

// secret finds one value in text, however a program has spelt it.
type secret struct {
	value string
	// label is how many of the value's first bytes are no secret, as in "--pin=1234".
	label int
	// exact holds the value, and what it becomes inside base64.
	exact []string
	// anchor is the longest piece of the value that every spelling keeps.
	anchor string
	// escaped is nil if no character of the value has another spelling.
	escaped func() (*regexp.Regexp, error)
}

// span is a range of bytes to mask.
type span struct{ start, end int }

func newSecret(value string) secret {
	s := secret{value: value, exact: append(inBase64(value), value)}
	for piece := range strings.FieldsFuncSeq(value, mayBeEscaped) {
		if len(piece) > len(s.anchor) {
			s.anchor = piece
		}
	}
	if s.anchor != value {
		s.escaped = sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(anySpelling(value)) })
	}
	return s
}

// find appends the places where text has the secret.
func (s secret) find(found []span, text string) []span {
	for _, form := range s.exact {
		label := 0
		if form == s.value {
			label = s.label
		}
		for from := 0; ; {
			i := strings.Index(text[from:], form)
			if i < 0 {
				break
			}
			found = append(found, span{from + i + label, from + i + len(form)})
			from += i + len(form)
		}
	}
	if s.escaped == nil || !strings.Contains(text, s.anchor) || !strings.ContainsAny(text, `\%+`) {
		return found
	}
	pattern, err := s.escaped()
	if err != nil { // a value of megabytes
		return found
	}
	for _, match := range pattern.FindAllStringIndex(text, -1) {
		if text[match[0]:match[1]] != s.value {
			found = append(found, span{match[0], match[1]})
		}
	}
	return found
}

// mayBeEscaped is false for the characters that all quoting leaves alone.
func mayBeEscaped(r rune) bool {
	plain := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("-_.", r)
	return !plain
}

// anySpelling returns a pattern for value in which each character may be escaped
// or not, since no two languages agree on which ones need it.
func anySpelling(value string) string {
	var pattern strings.Builder
	for _, r := range value {
		if mayBeEscaped(r) {
			pattern.WriteString("(?:" + strings.Join(spellings(r), "|") + ")")
		} else {
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return pattern.String()
}

// spellings returns patterns for r in string literals and URLs. They allow for
// quoting that is quoted again, as when JSON is logged inside JSON.
func spellings(r rune) []string {
	var percent, bytes, units string
	for _, b := range []byte(string(r)) {
		percent += fmt.Sprintf(`%%(?:25)*(?i:%02x)`, b)
		bytes += fmt.Sprintf(`\\+x(?i:%02x)`, b)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		units += fmt.Sprintf(`\\+u(?i:%04x)`, unit)
	}
	codePoint := fmt.Sprintf(`\\+[xU]0*(?i:%x)`, r)
	found := []string{percent, bytes, units, codePoint}
	if i := strings.IndexRune("\a\b\f\n\r\t\v", r); i >= 0 {
		found = append(found, `\\+`+string("abfnrtv"[i]))
	}
	if r == ' ' {
		found = append(found, `\+`)
	}
	return append(found, `\\*`+regexp.QuoteMeta(string(r)))
}

// inBase64 returns the characters that value alone decides when it is encoded
// as part of a longer text, such as "user:value". Base64 takes three bytes at a
// time, so there are three ways.
func inBase64(value string) (forms []string) {
	for before := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(slices.Concat(make([]byte, before), []byte(value)))
		first, end := (before*8+5)/6, (before+len(value))*8/6
		forms = append(forms, encoded[first:end])
	}
	return forms
}
