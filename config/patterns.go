package config

import (
	"slices"
	"strings"

	"github.com/mcpvisor/mcpvisor/internal/lazy"
	"github.com/mcpvisor/mcpvisor/internal/text"
)

var notInPlainName = lazy.Regexp(`[^A-Za-z0-9_-]`)

// plainName is a server's or tool's name as hosts show it to a model, and so as their rules spell it.
func plainName(name string) string { return notInPlainName().ReplaceAllLiteralString(name, "_") }

func (f *ToolFilter) deny(patterns ...string) { f.Deny = append(f.Deny, patterns...) }

// withoutRepeats keeps the first of equal patterns.
func withoutRepeats(patterns []string) []string {
	seen := make(map[string]bool, len(patterns))
	return slices.DeleteFunc(patterns, func(pattern string) bool {
		repeated := seen[pattern]
		seen[pattern] = true
		return repeated
	})
}

// And returns the filter that keeps only what both f and other keep.
func (f ToolFilter) And(other ToolFilter) ToolFilter {
	f.Deny = withoutRepeats(slices.Concat(f.Deny, other.Deny))
	if other.Allow != nil {
		f.narrow(other.Allow)
	}
	return f
}

// narrow keeps only the tools that both f and allowed keep. Of two patterns
// that merely overlap, neither is kept.
func (f *ToolFilter) narrow(allowed []string) {
	if f.Allow == nil {
		f.Allow = allowed
		return
	}
	both := []string{}
	for _, pattern := range slices.Concat(f.Allow, allowed) {
		if covers(f.Allow, pattern) && covers(allowed, pattern) {
			both = append(both, pattern)
		}
	}
	f.Allow = withoutRepeats(both)
}

// covers reports whether one of patterns surely fits every name that other fits.
func covers(patterns []string, other string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		takesStarForOne := strings.Contains(pattern, "?") && strings.Contains(other, "*")
		return pattern == other || !takesStarForOne && text.Match(pattern, other)
	})
}

// remainders returns the patterns that a name must fit for prefix+name to fit pattern.
func remainders(pattern, prefix string) []string {
	// at holds the offsets in pattern that the prefix so far can reach.
	at := []int{0}
	for _, c := range []byte(prefix) {
		var next []int
		for _, i := range at {
			for ; i < len(pattern) && pattern[i] == '*'; i++ {
				next = append(next, i)
			}
			if i < len(pattern) && (pattern[i] == c || pattern[i] == '?') {
				next = append(next, i+1)
			}
		}
		slices.Sort(next)
		at = slices.Compact(next)
	}
	var rests []string
	for _, i := range at {
		if i < len(pattern) {
			rests = append(rests, pattern[i:])
		}
	}
	return rests
}
