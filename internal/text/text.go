// Package text makes strings from servers and users safe to show, and matches
// them against patterns.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line spells out whatever a terminal would obey, line breaks included.
func Line(s string) string { return escape(s, "") }

// Block is Line for text that may keep its newlines and tabs.
func Block(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

func escape(s, keep string) string {
	unsafe := func(r rune) bool {
		if ' ' <= r && r <= '~' { // the usual case, without a look at any table
			return false
		}
		isLineBreak := r == '\u2028' || r == '\u2029'
		return (isLineBreak || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r)
	}
	s = strings.ToValidUTF8(s, "\uFFFD")
	if !strings.ContainsFunc(s, unsafe) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if unsafe(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Cut returns s, or at most its first n bytes, in whole characters, and an ellipsis.
func Cut(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + "…"
}

// Match reports whether name fits pattern, in which * is any run of characters
// and ? any one. Unlike in path.Match, no other character is special: tool
// names may hold slashes and brackets.
func Match(pattern, name string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return pattern == name
	}
	p, s := []rune(pattern), []rune(name)
	i, star, resume := 0, -1, 0
	for j := 0; j < len(s); {
		switch {
		case i < len(p) && p[i] == '*':
			star, resume = i, j
			i++
		case i < len(p) && (p[i] == '?' || p[i] == s[j]):
			i++
			j++
		case star >= 0:
			resume++
			i, j = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(string(p[i:]), "*") == ""
}
