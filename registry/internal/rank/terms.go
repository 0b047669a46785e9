package rank

import (
	"strings"
	"unicode"
)

// stemmer remembers the term of each word that it has seen.
type stemmer map[string]string

func (s stemmer) appendTerms(terms []string, text string) []string {
	return append(terms, strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })...)
}
