package config

import (
	"maps"
	"slices"
)

func (r *reader) allow(names []string) {
	switch {
	case len(names) > 0:
		r.Tools.Allow = names
	case !r.at.entry.doc.dialect.emptyIsAll:
		r.Tools.Allow = []string{}
		r.warn("is empty, so the server gives no tools")
	}
}

// tools reads a list of names or an object. A list of objects only describes tools.
func (r *reader) tools() {
	isObject := func(item any) bool { _, is := item.(object); return is }
	switch value := r.at.value.(type) {
	case object:
		r.toolMap(value)
	case string, []any:
		if !slices.ContainsFunc(asList(value), isObject) {
			r.allow(r.names())
		}
	}
}

// toolMap reads lists under "allow" and "deny", or a boolean for each name, of
// which any true makes an allowlist. Other values only describe a tool.
func (r *reader) toolMap(members object) {
	var allowed []string
	doc := r.at.entry.doc
	for _, name := range slices.Sorted(maps.Keys(members)) {
		r.at.value = doc.asFlag(members[name])
		_, isList := r.at.value.([]any)
		fields, _ := r.at.value.(object)
		switch flag, _ := scalar(r.at.value); {
		case flag == "true":
			allowed = append(allowed, name)
		case flag == "false" || doc.asFlag(fields["enabled"]) == false:
			r.Tools.Deny = append(r.Tools.Deny, name)
		case isList && (name == "allow" || name == "include"):
			r.allow(r.list())
		case isList && (name == "deny" || name == "exclude"):
			r.Tools.Deny = append(r.Tools.Deny, r.list()...)
		case isList:
			r.fail("must map names to true or false")
		}
	}
	if allowed != nil {
		r.allow(allowed)
	}
}
