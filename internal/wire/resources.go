package wire

import "strings"

// IsPartOf reports whether uri is whole, or names something in it. To a client
// that has subscribed to whole, a server may report an update of either.
func IsPartOf(uri, whole string) bool {
	rest, ok := strings.CutPrefix(uri, whole)
	return ok && (rest == "" || strings.HasSuffix(whole, "/") || strings.ContainsAny(rest[:1], "/?#"))
}
