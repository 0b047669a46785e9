package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An entry is what one document says under one server's name.
type entry struct {
	doc     *document
	name    string
	wrapper string
	project string
	value   any
	// userLevel marks an entry that follows the caller's folder, and not its project.
	userLevel bool
	// tentative marks a member that is no server by itself, but may amend one.
	tentative bool

	settings []setting
	warnings []string
	defines  bool // it says how to reach the server, or tries to
	foreign  bool // it has keys that we do not know
}

// A setting is one value of an entry, matched to its key.
type setting struct {
	key    *key
	entry  *entry
	path   string // as the file spells it
	member string // the variable or header, for a key that holds named values
	value  any
}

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
			e.defines = e.defines || k.target || k.sets("type") && value == string(InMemory)
		}
	}
}

func (e *entry) unknown(name, path string) {
	if e.foreign = true; len(e.warnings) >= maxMessages {
		return
	}
	if meant := nearest(name, spellings, min(2, 1+len(name)/6)); meant != "" {
		e.warnings = append(e.warnings, fmt.Sprintf("unknown key %q: did you mean %q?", path, meant))
		// A misspelt command must fail, and not leave an earlier file's command to run.
		e.defines = e.defines || keysByName[fold(meant)].target
	} else if isOurs(name) {
		e.warnings = append(e.warnings, fmt.Sprintf("unknown key %q: it has no effect", path))
	}
}

// isOurs reports whether a key lies where its writer counts on us to act on it.
// Elsewhere an unknown key is taken for another host's.
func isOurs(name string) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(fold(name), prefix) }
	_, member, _ := strings.Cut(name, ".")
	return !isComment(member) && slices.ContainsFunc([]string{"limits.", "restart.", "timeout.", "requestoptions.", "oauth"}, hasPrefix)
}

// launches reports whether value is an entry with a command or a URL.
func launches(value any) bool {
	members, _ := value.(object)
	transport, _ := members["transport"].(object)
	return hasTarget(members) || hasTarget(transport) || lookup(members, "command.path") != nil
}

// hasTarget reports whether one of members is itself a command or a URL.
func hasTarget(members object) bool {
	for name, value := range members {
		switch value.(type) {
		case string, []any:
			if k := keysByName[fold(name)]; k != nil && k.target {
				return true
			}
		}
	}
	return false
}

func (e *entry) hasArgs() bool {
	return slices.ContainsFunc(e.settings, func(at setting) bool {
		return at.key.sets("args") && at.value != "" && len(asList(at.value)) > 0
	})
}
