package main

import (
	"strconv"
	"strings"
	"unicode"
)

// printable spells out the characters of s that a terminal would obey, but for
// newlines and tabs. All text from a server or a model goes through it.
func printable(s string) string {
	var b strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// oneLine is printable for text that must stay on one line.
func oneLine(s string) string { return strings.Join(strings.Fields(printable(s)), " ") }
