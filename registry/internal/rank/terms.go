package rank

import (
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
)

// maxWord is longer than any word. What exceeds it is a hash or an encoding.
const maxWord = 40

var stopWords = set(`a am an and any are as at be been being but by can could did do does for from had has have how i if
	in into is it its me my of on or our please s should so some such t than that the their them then there these they this those
	to us was we were what when where which who why will with would you your
	about also another both each either here just more most much off only other out own same still two very want way`)

func set(list string) map[string]bool {
	members := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		members[word] = true
	}
	return members
}

// words yields the words of a text in lower case. One in camel case comes whole
// and then in parts, and a script without spaces comes a character at a time.
func words(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for run := range strings.FieldsFuncSeq(text, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r < utf8.RuneSelf || !unicode.IsMark(r))
		}) {
			if len(run) <= maxWord && !yield(strings.ToLower(run)) {
				return
			}
			start, previous := 0, rune(0)
			for i, r := range run {
				if i > 0 && startsPart(previous, r, run[i:]) {
					if !yield(strings.ToLower(run[start:i])) {
						return
					}
					start = i
				}
				previous = r
			}
			if start > 0 && !yield(strings.ToLower(run[start:])) {
				return
			}
		}
	}
}

// startsPart reports whether r, which begins rest, begins a part of a word.
func startsPart(previous, r rune, rest string) bool {
	if !unicode.IsUpper(r) {
		return unspaced(previous) || unspaced(r)
	}
	if !unicode.IsUpper(previous) {
		return true
	}
	// HTTPServer has two parts, and URLs has one.
	return len(rest) > 2 && unicode.IsLower(rune(rest[1])) && unicode.IsLower(rune(rest[2]))
}

func unspaced(r rune) bool {
	return r >= 0x3000 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
}

func stem(word string) string {
	if len(word) > maxWord {
		return word
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// stems remembers the stem of each word that it has seen.
type stems map[string]string

func (s stems) appendTerms(terms []string, text string) []string {
	for word := range words(text) {
		term, known := s[word]
		if !known {
			if !stopWords[word] {
				term = strings.Clone(stem(word))
			}
			s[word] = term
		}
		if term != "" {
			terms = append(terms, term)
		}
	}
	return terms
}

// Beside stems, an index has terms for whole names and for the beginnings of
// their words. No word holds the marks that set them apart.
func exactTerm(name string) string  { return "=" + strings.ToLower(name) }
func prefixTerm(word string) string { return word + "*" }
