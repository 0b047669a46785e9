package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A setting is one value of an entry, matched to its key.
type setting struct {
	key    *key
	entry  *entry
	path   string // as the file spells it
	member string // the variable or header, for a key that holds named values
	value  any
}

var unseparate = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes the spellings of a key equal: callTimeout, call_timeout, Call-Timeout.
func fold(name string) string { return unseparate.Replace(strings.ToLower(name)) }

// flatten matches the members of e to keys, in the order of the key table.
func (e *entry) flatten() {
	members, ok := e.value.(object)
	if !ok {
		e.defines = true
		return
	}
	e.walk("", "", members)
	slices.SortStableFunc(e.settings, func(a, b setting) int { return cmp.Compare(a.key.rank, b.key.rank) })
}

func (e *entry) walk(group, written string, members object) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		id, path, value := group+fold(name), written+label(name), members[name]
		nested, isObject := value.(object)
		inner, isGroup := groups[id]
		switch k := keysByName[id]; {
		case isObject && isGroup && group == "" && (id != "transport" || written == ""):
			e.walk(inner, path+".", nested)
		case k == nil:
			e.unknown(group+name, path)
		case value == nil || k.set == nil || k.target && value == "":
		case k.named && isObject:
			for _, member := range slices.Sorted(maps.Keys(nested)) {
				e.settings = append(e.settings, setting{k, e, path + "." + label(member), member, nested[member]})
			}
		default:
			e.settings = append(e.settings, setting{k, e, path, "", value})
			e.defines = e.defines || k.target || k == keysByName["type"] && value == string(InMemory)
		}
	}
}

func (e *entry) unknown(name, path string) {
	e.foreign = true
	if meant := nearest(name, spellings); meant != "" {
		e.warnings = append(e.warnings, fmt.Sprintf("unknown key %q: did you mean %q?", path, meant))
		// A misspelt command must fail, and not leave an earlier file's command to run.
		e.defines = e.defines || keysByName[fold(meant)].target
	}
}

// nearest returns the candidate that name is a slip of the keyboard away from, if any.
func nearest(name string, candidates []string) (best string) {
	name = fold(name)
	limit := 1
	if len(name) >= 6 {
		limit = 2
	}
	for _, candidate := range candidates {
		if gap := len(name) - len(candidate); gap > limit || gap < -limit-3 {
			continue
		}
		folded := fold(candidate)
		if distance := levenshtein.ComputeDistance(name, folded); distance <= limit {
			best, limit = candidate, distance-1
		} else if best == "" && distance == 2 && len(name) == len(folded) && sortedLetters(name) == sortedLetters(folded) {
			best = candidate
		}
	}
	return best
}

func sortedLetters(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }

// launches reports whether value is an entry with a command or a URL.
func launches(value any) bool {
	members, _ := value.(object)
	for name, value := range members {
		id := fold(name)
		switch value := value.(type) {
		case string, []any:
			if k := keysByName[id]; k != nil && k.target {
				return true
			}
		case object:
			if id == "command" && value["path"] != nil || id == "transport" && launches(value) {
				return true
			}
		}
	}
	return false
}
