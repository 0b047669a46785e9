// Package names gives tools and prompts their names in the catalogue.
//
// A name depends on nothing but its prefix and the server's own name for the
// thing, so it is the same whichever other servers run. It always matches
// ^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$, which every model provider accepts.
package names

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

const (
	separator = "__"
	maxLength = 64
	maxPrefix = 24 // in a name that had to be cleaned or cut
)

// Join returns "prefix__name" where that is legal and can be split in one way
// only. Otherwise it returns a cleaned and cut form with a hash of both parts.
func Join(prefix, name string) string {
	plain := name
	if prefix != "" {
		plain = prefix + separator + name
	}
	if legal(plain) && !strings.Contains(prefix+"_", separator) {
		return plain
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(prefix), prefix, name))
	hash := fmt.Sprintf("_%x", sum[:4])
	stem := startLegally(head(prefix) + clean(name))
	return stem[:min(len(stem), maxLength-len(hash))] + hash
}

// MayOwn reports whether Join could give full for this prefix.
func MayOwn(prefix, full string) bool {
	return strings.HasPrefix(full, prefix+separator) || strings.HasPrefix(full, head(prefix))
}

func head(prefix string) string {
	if prefix == "" {
		return ""
	}
	cleaned := startLegally(clean(prefix))
	return cleaned[:min(len(cleaned), maxPrefix)] + separator
}

// clean joins the legal runs of s with single underscores.
func clean(s string) string {
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == '_' || illegal(r) }), "_")
}

func startLegally(s string) string {
	if s == "" || s[0] == '-' || (s[0] >= '0' && s[0] <= '9') {
		return "_" + s
	}
	return s
}

func legal(s string) bool {
	return len(s) <= maxLength && startLegally(s) == s && !strings.ContainsFunc(s, illegal)
}

func illegal(r rune) bool {
	return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
