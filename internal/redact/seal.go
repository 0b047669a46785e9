package redact

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/jsonx"
)

// This file is part of format 1 of the listing cache. A stored mark is an index
// into sealedValues, so any change to what these functions return, or to its
// order, makes stored listings open with the wrong text.

// Sealer returns two replacers: the first swaps each value of s that may be a
// secret for a numbered mark, so that the text can be stored, and the second
// swaps them back.
func Sealer(s Entry) (seal, unseal *strings.Replacer) {
	var there, back []string
	for i, value := range sealedValues(s) {
		mark := "\x00" + strconv.Itoa(i) + "\x01"
		there, back = append(there, value, mark), append(back, mark, value)
	}
	return strings.NewReplacer(there...), strings.NewReplacer(back...)
}

// sealedValues comes longest first, so that sealing a part never leaves the rest of a value showing.
func sealedValues(s Entry) []string {
	const shortest = 8
	given := append([]string{s.ClientSecret, s.IDPClientSecret}, s.Args...)
	for name, value := range s.Env {
		if !strings.EqualFold(name, "PATH") {
			given = append(given, value)
		}
	}
	for _, value := range s.Headers {
		given = append(given, value)
	}
	var values []string
	for _, value := range given {
		values = append(values, parts(value)...)
	}
	values = append(values, urlSecrets(s.URL)...)
	values = slices.DeleteFunc(values, func(s string) bool { return len(s) < shortest })
	for _, value := range values { // and as each would stand in JSON
		values = append(values, strings.Trim(string(jsonx.Quote(value)), `"`))
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) })
	return slices.Compact(values)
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
