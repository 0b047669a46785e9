package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var unseparate = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes the spellings of a key equal: callTimeout, call_timeout, Call-Timeout.
func fold(name string) string { return unseparate.Replace(strings.ToLower(name)) }

type spelling struct{ written, folded string }

func spell(names ...string) []spelling {
	list := make([]spelling, len(names))
	for i, name := range names {
		list[i] = spelling{name, fold(name)}
	}
	return list
}

// nearest returns the candidate that name is at most limit edits away from, or
// two swapped letters, if there is one.
func nearest(name string, candidates []spelling, limit int) (best string) {
	name = fold(name)
	for _, c := range candidates {
		folded := c.folded
		if max(len(name)-len(folded), len(folded)-len(name)) > limit {
			continue
		}
		distance := levenshtein.ComputeDistance(name, folded)
		if distance == 2 && sortedLetters(name) == sortedLetters(folded) {
			distance = 1
		}
		if distance <= limit {
			best, limit = c.written, distance-1
		}
	}
	return best
}

func sortedLetters(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }
